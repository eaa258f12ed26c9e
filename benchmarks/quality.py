"""regrow's loss at given budgets, against default LightGBM and FLAML, on a quarter that none of them sees.

    python benchmarks/quality.py DATA_FOLDER [--budgets 6,30] [--peers lightgbm,flaml] [--splits 3]

DATA_FOLDER holds sets.json, which gives each table's file, target, task and columns to drop. All run on one
thread. regrow works as in its flow: its budget covers the baselines, a fit without a holdout and the refit.
Peers' results are cached; delete the cache on another machine. FLAML needs `flaml[automl]`.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
from platformdirs import user_cache_path

from regrow.learn.examples import Examples
from regrow.learn.learner import Learner
from regrow.learn.metrics import get_metric
from regrow.learn.settings import LearnSettings
from regrow.learn.splits import cut_holdout


def load(folder: Path, entry: dict, noise: int) -> Examples:
    frame = pd.read_parquet(folder / entry["file"]).drop(columns=entry["drop"])
    target, classes = frame.pop(entry["target"]), 0
    if entry["task"] != "regression":
        target, labels = pd.factorize(target, sort=True)
        classes = len(labels)
    columns = {}
    for name, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            columns[name] = pa.array(column.astype(float), from_pandas=True)
        else:
            dated = pd.api.types.is_datetime64_any_dtype(column)
            columns[name] = pa.array(column, from_pandas=True).cast(
                pa.timestamp("us") if dated else pa.string()
            )
    random = np.random.default_rng(0)
    columns |= {f"noise {number}": random.normal(size=len(frame)) for number in range(noise)}
    return Examples(entry["task"], pa.table(columns), np.asarray(target, float), classes)


def as_frames(*parts: Examples) -> list[pd.DataFrame]:
    """With the same category codes in each part, and names that LightGBM accepts."""
    frame = pa.concat_tables(part.columns for part in parts).to_pandas(strings_to_categorical=True)
    frame.columns = [f"c{place}" for place in range(frame.shape[1])]
    for name in frame.select_dtypes("datetime"):
        frame[name] = frame[name].astype("int64")
    return [frame[: len(parts[0])], frame[len(parts[0]) :]]


def run_peer(peer: str, train: Examples, test: Examples, seconds: float) -> np.ndarray:
    known, unseen = as_frames(train, test)
    if peer == "flaml":
        from flaml import AutoML

        task, metric = ("classification", "log_loss") if train.classes else ("regression", "rmse")
        model = AutoML(
            task=task, metric=metric, time_budget=seconds, estimator_list=["lgbm"], n_jobs=1, verbose=0
        )
    else:
        model = (lgb.LGBMClassifier if train.classes else lgb.LGBMRegressor)(n_jobs=1, verbosity=-1)
    model.fit(known, train.target.astype(int) if train.classes else train.target)
    if not train.classes:
        return model.predict(unseen)
    shares = model.predict_proba(unseen)
    return shares[:, 1] if train.task == "binary" else shares


def run_regrow(
    train: Examples, test: Examples, budget: float, seed: int, clock: Callable[[], float]
) -> tuple[np.ndarray, Learner]:
    settings, rows = LearnSettings(budget=budget, threads=1, seed=seed), cut_holdout(train, 0.2, seed)[0]
    learner = Learner(
        train.take(rows), settings, get_metric(None, train.task), final_rows=len(train), clock=clock
    )
    learner.baselines()
    learner.tune()
    learner.select()
    learner.train()
    return learner.refit(train).predict(test.columns, threads=1), learner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budgets", default="6,30", help="regrow's, in seconds")
    parser.add_argument("--peers", default="lightgbm,flaml")
    parser.add_argument("--peer-budget", type=float, default=60)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--tables", help="names from sets.json (default: all)")
    parser.add_argument("--noise", type=int, default=0, help="noise columns to add to regrow's tables")
    parser.add_argument("--cpu-clock", action="store_true", help="count regrow's CPU time, on a busy machine")
    parser.add_argument("--cache", type=Path, default=user_cache_path("regrow") / "quality-peers.json")
    options = parser.parse_args()
    sets = json.loads((options.folder / "sets.json").read_text())
    cache = json.loads(options.cache.read_text()) if options.cache.exists() else {}
    options.cache.parent.mkdir(parents=True, exist_ok=True)
    clock = time.thread_time if options.cpu_clock else time.perf_counter
    peers, results = options.peers.split(","), []
    for name in options.tables.split(",") if options.tables else sets:
        clean, table = load(options.folder, sets[name], 0), load(options.folder, sets[name], options.noise)
        metric = get_metric(None, table.task)
        for seed in range(options.splits):
            train, test = cut_holdout(clean, 0.25, seed)
            keys = {peer: f"{name}/{seed}/{peer}/{options.peer_budget:g}" for peer in peers}
            for peer, key in keys.items():
                if key not in cache:
                    predictions = run_peer(peer, clean.take(train), clean.take(test), options.peer_budget)
                    cache[key] = metric(clean.target[test], predictions)
                    options.cache.write_text(json.dumps(cache, indent=1))
            for budget in map(float, options.budgets.split(",")):
                predictions, learner = run_regrow(table.take(train), table.take(test), budget, seed, clock)
                loss, summary = metric(clean.target[test], predictions), learner.summary()
                row = {"budget": budget, "table": name, "loss": loss, "seconds": learner.spent}
                row |= {"trials": len(learner.trials), "nodes": summary.nodes}
                if options.noise:
                    row["noise kept"] = sum(column.startswith("noise ") for column in summary.selection.kept)
                results.append(row | {f"vs {peer}": loss / cache[key] for peer, key in keys.items()})
    means = pd.DataFrame(results).groupby(["budget", "table"], sort=False).mean()
    print(means.to_string(float_format="{:.5g}".format))
    for (budget,), rows in means.groupby(["budget"]):
        for peer in peers:
            ratios = rows[f"vs {peer}"]
            print(
                f"{budget:g} s against {peer}: geometric mean {np.exp(np.log(ratios).mean()):.4f}, "
                f"median {ratios.median():.4f}, worst {ratios.max():.4f}, "
                f"better on {(ratios < 1).sum()} of {len(ratios)}"
            )


if __name__ == "__main__":
    main()
