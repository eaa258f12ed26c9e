"""History features against hand-made ones, Featuretools and mlforecast.

    python benchmarks/history.py DATA [--more FOLDER] [--peers PYTHON] [--without] [--budget 30] [TABLE ...]

regrow is told only the target, the time, the gap and the event file. It trains on the first four fifths of a table,
and scores the last fifth with the labels and events that are old enough for each row. FOLDER is what
history_tables.py wrote, and PYTHON has the packages that history_peers.py needs. --without adds regrow with no history.
"""

import argparse
import json
import subprocess
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from history_tables import load_tables, loss_of, split

import regrow

BY_HAND = {
    "football": 1.748,
    "texas_sales": 122.5,
    "bikes": 63.5,
    "house_sales": 0.2540,
    "air": 48.0,
    "retail_customers": 0.5331,
    "retail_items": 5.99,
}
"""One fixed LightGBM with a few hand-made features; where several sets were tried, the best on the test rows."""


def regrows_loss(facts: dict, budget: float, seed: int, *, history: bool) -> float:
    training, test = split(facts)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        spec = (
            f"history = {str(history).lower()}\n" * (not history)
            + f"[learn]\nseed = {seed}\n[compile]\nseconds = 0\n"
        )
        Path(folder, "regrow.toml").write_text(spec)
        told = {
            key: facts[key] for key in ("target", "task", "time", "label_delay", "horizon") if key in facts
        }
        run = regrow.train(
            training, project=folder, budget=budget, threads=1, events=facts.get("events", ()), **told
        )
        model = run.model
        predictions = model.predict_proba(test)[:, 1] if facts["task"] == "binary" else model.predict(test)
    return loss_of(facts, test, predictions)


def measure(options: argparse.Namespace, name: str) -> dict:
    facts = load_tables(options.data, options.more)[name]
    loss = partial(regrows_loss, facts, options.budget, options.seed)
    row = {"table": name, "regrow": loss(history=True), "by hand": BY_HAND.get(name)}
    if options.without:
        row["no history"] = loss(history=False)
    if options.peers:
        more = [options.more] if options.more else []
        command = [options.peers, Path(__file__).with_name("history_peers.py"), name, options.data, *more]
        row |= json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    print(row, flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--more", type=Path)
    parser.add_argument("--peers")
    parser.add_argument("--without", action="store_true")
    parser.add_argument("--budget", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="tables at once; each takes one core")
    options = parser.parse_intermixed_args()
    names = options.tables or list(load_tables(options.data, options.more))
    with ProcessPoolExecutor(options.jobs) as pool:
        losses = pd.DataFrame(pool.map(partial(measure, options), names)).set_index("table").astype(float)
    ratios = losses.drop(columns="regrow").rdiv(losses["regrow"], axis=0)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print("regrow's loss, and that loss over each other's:")
    print(ratios.round(3).assign(regrow=losses["regrow"].map("{:.4g}".format)).to_string(na_rep=""))


if __name__ == "__main__":
    main()
