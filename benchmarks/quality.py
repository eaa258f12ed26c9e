"""regrow's loss at given budgets, against other LightGBM tuners, on a quarter that none of them sees.

    python benchmarks/quality.py DATA_FOLDER [--budgets 6 30] [--peers lightgbm flaml optuna autogluon]

DATA_FOLDER holds sets.json, which gives each table's file, target, task and columns to drop. All run on one
thread. regrow works as in its flow: its budget covers the baselines, a fit without a holdout and the refit.
Peers' results are cached; delete the cache on another machine. AutoGluon (and tabprep) needs its own environment:

    uv venv peers && uv pip install -p peers 'flaml[automl]' 'optuna-integration[lightgbm]' catboost skrub pyarrow
    uv venv gluon && uv pip install -p gluon 'autogluon.tabular[lightgbm]' pyarrow
    python benchmarks/quality.py DATA_FOLDER --peer-python peers/bin/python --autogluon-python gluon/bin/python
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import quality_peers
from platformdirs import user_cache_path
from quality_tables import Table, learn

from regrow.learn.search.warm_start import WarmStart

_NEW_ROWS = 0.02
_ONE_SPLIT = ("optuna", "autogluon", "tabprep", "catboost")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budgets", nargs="*", type=float, default=[6, 30], help="regrow's, in seconds")
    parser.add_argument("--peers", nargs="*", choices=quality_peers.PEERS, default=list(quality_peers.PEERS))
    parser.add_argument("--peer-budget", type=float, default=60)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--autogluon-python", default=sys.executable)
    parser.add_argument(
        "--splits", nargs="+", type=int, default=[0, 1, 2], help="seeds; slow peers get the first"
    )
    parser.add_argument("--tables", nargs="+", help="names from sets.json (default: all)")
    parser.add_argument("--noise", type=int, default=0, help="noise columns to add to regrow's tables")
    parser.add_argument("--retrains", type=int, default=1, help="runs in a row, each after 2%% more rows")
    parser.add_argument("--cache", type=Path, default=user_cache_path("regrow") / "quality")
    return parser.parse_args()


def peer_result(peer: str, table: Table, split: int, options: argparse.Namespace) -> dict[str, float]:
    cached = options.cache / f"{table.name}-{split}-{peer}-{options.peer_budget:g}.json"
    if cached.exists():
        return json.loads(cached.read_text())
    known, unseen = table.split(split)
    request = {"peer": peer, "table": "table.parquet", "known": len(known), "classes": table.classes}
    python = options.autogluon_python if peer in ("autogluon", "tabprep") else options.peer_python
    command = [
        Path(python).absolute(),
        quality_peers.__file__,
        json.dumps(request | {"seconds": options.peer_budget}),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        table.for_peers(np.r_[known, unseen]).to_parquet(Path(scratch, "table.parquet"))
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, cwd=scratch, env=one_thread, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    result = json.loads(done.stdout.splitlines()[-1])
    result["loss"] = table.loss(unseen, np.array(result.pop("predictions")))
    cached.write_text(json.dumps(result))
    return result


def earlier_runs(table: Table, split: int, budget: float, options: argparse.Namespace) -> WarmStart:
    known, start = table.split(split)[0], WarmStart()
    for run in range(1, options.retrains):
        rows = known[: round(len(known) * (1 - _NEW_ROWS * (options.retrains - run)))]
        learner, scorer, _ = learn(table, rows, budget, split, start)
        start = WarmStart(learner.trials, scorer.preprocessing.encoder.features, run)
    return start


def compare(table: Table, split: int, options: argparse.Namespace) -> list[dict[str, Any]]:
    known, unseen = table.split(split)
    peers = [peer for peer in options.peers if split == options.splits[0] or peer not in _ONE_SPLIT]
    theirs, rows = {peer: peer_result(peer, table, split, options) for peer in peers}, []
    for budget in options.budgets:
        earlier = earlier_runs(table, split, budget, options)
        learner, _, predict = learn(table.with_noise(options.noise), known, budget, split, earlier)
        frame = table.with_noise(options.noise).frame.iloc[unseen].copy()
        loss, summary = table.loss(unseen, predict(frame)), learner.summary()
        row = {"budget": budget, "table": table.name, "loss": loss, "seconds": learner.spent}
        row |= {"trials": len(learner.trials), "nodes": summary.nodes}
        if options.noise:
            row["noise kept"] = sum(column.startswith("noise ") for column in summary.selection.kept)
        if "flaml" in theirs:
            row["scores faster"] = theirs["flaml"]["scoring"] / quality_peers.scoring_seconds(predict, frame)
        rows.append(row | {f"vs {peer}": loss / result["loss"] for peer, result in theirs.items()})
    return rows


def show(results: list[dict[str, Any]], peers: list[str]) -> None:
    means = pd.DataFrame(results).groupby(["budget", "table"], sort=False).mean().sort_index(level=0)
    print(means.to_string(float_format="{:.5g}".format))
    for (budget,), rows in means.groupby(["budget"]):
        for peer in peers:
            ratios = rows[f"vs {peer}"]
            print(
                f"{budget:g} s against {peer}: geometric mean {statistics.geometric_mean(ratios):.4f}, "
                f"median {ratios.median():.4f}, worst {ratios.max():.4f}, "
                f"better on {(ratios < 1).sum()} of {len(ratios)}"
            )
        if "flaml" in peers:
            faster = statistics.geometric_mean(rows["scores faster"])
            print(f"{budget:g} s: scores a frame {faster:.1f}x as fast as FLAML, in the geometric mean")


def main() -> None:
    options = parse_arguments()
    options.cache.mkdir(parents=True, exist_ok=True)
    results = [
        row
        for table in Table.all_in(options.folder, options.tables)
        for split in options.splits
        for row in compare(table, split, options)
    ]
    if results:
        show(results, options.peers)


if __name__ == "__main__":
    main()
