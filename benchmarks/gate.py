"""How the gate behaves: on a year of real flights, on first models, and how often intervals cover.

python benchmarks/gate.py DATA_FOLDER     # the folder that holds bench/nyc_flights.parquet
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from regrow.datasets.dataset import Dataset
from regrow.evaluate.bootstrap import score_with_interval
from regrow.evaluate.constant import best_constant
from regrow.evaluate.gate import Candidate, References, decide
from regrow.evaluate.label_checks.checker import DataChecks, EarlierModel
from regrow.evaluate.label_checks.earlier_rows import Past
from regrow.evaluate.metrics import NAMES, Metric, get_metric
from regrow.evaluate.verdicts import GateSettings, Reason
from regrow.learn.lgbm.parameters import Params, default_objective
from regrow.pipeline.retrain.screening import small_model
from regrow.tables.kinds import Task

FEATURES = ["weekday", "sched_dep_time", "sched_arr_time", "distance", "carrier", "origin", "dest"]
TOLERANCES = (0.01, 0.02, 0.05)
CLASSES, QUERY_ROWS = {"binary": 2, "multiclass": 3}, 4
Model = Callable[..., np.ndarray]


def dataset(task: Task, target: np.ndarray, times: np.ndarray | None = None) -> Dataset:
    queries = np.arange(len(target)) // QUERY_ROWS if task == "ranking" else None
    return Dataset(task, pa.table({"y": target}), target, CLASSES.get(task, 0), times, queries)


def candidate(
    name: str, metric: Metric, learned: Dataset, fitted: np.ndarray, unseen: np.ndarray
) -> Candidate:
    return Candidate(name, unseen, metric.best_threshold(learned.target, fitted, None))


def constant(metric: Metric, learned: Dataset, rows: int) -> Candidate:
    return Candidate("constant", np.repeat(np.array([best_constant(metric, learned)]), rows, axis=0))


def fit(task: Task, metric: Metric, features: np.ndarray, target: np.ndarray) -> Model:
    params: Params = {"objective": default_objective(task, metric), "alpha": metric.at or 0.5}
    params |= {"num_leaves": 8, "learning_rate": 0.05, "feature_fraction": 0.7}
    params |= {"min_data_in_leaf": max(5, len(target) // 100), "num_threads": 1, "verbose": -1, "seed": 0}
    params["num_class"] = CLASSES[task] if task == "multiclass" else 1
    sizes = np.full(len(target) // QUERY_ROWS, QUERY_ROWS) if task == "ranking" else None
    return lgb.train(params, lgb.Dataset(features, target, group=sizes), 50).predict


def replay_flights(path: Path) -> None:
    """Each month's challenger against a champion of the two months before."""
    flights = pd.read_parquet(path).dropna(subset="arr_delay").sort_values("time_hour")
    hours = pd.to_datetime(flights["time_hour"], utc=True)
    times = (hours - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    flights["weekday"] = hours.dt.day_of_week
    for name in ("carrier", "origin", "dest"):
        flights[name] = flights[name].astype("category").cat.codes
    features, month = flights[FEATURES].to_numpy(float), flights["month"].to_numpy()
    delay = flights["arr_delay"].to_numpy(float)
    late = (delay > 15).astype(float)
    cases: list[tuple[Task, np.ndarray, list[str]]] = [
        ("binary", late, ["logloss", "auc", "average_precision", "accuracy", "f1"]),
        ("regression", delay, ["rmse"]),
        ("regression", delay, ["mae"]),
    ]
    print("flights: months promoted out of 11, by tolerance", TOLERANCES)
    for task, target, names in cases:
        year = replace(dataset(task, target, times), columns=pa.table(list(features.T), FEATURES))
        metrics, promoted, alerts = [get_metric(name, task) for name in names], Counter[tuple](), 0
        for now in range(2, 13):
            rows = np.flatnonzero((month <= now) & (month >= now - 2))
            table, is_known = year.take(rows), month[rows] < now
            known, fresh = np.flatnonzero(is_known), np.flatnonzero(~is_known)
            earlier, holdout = np.array_split(fresh, 2)
            learn = np.r_[known, earlier]
            champion, challenger = (
                fit(task, metrics[0], features[rows[some]], table.target[some])(features[rows])
                for some in (known, learn)
            )
            checks = DataChecks(
                table, Past.unchanged(table, is_known), fresh, holdout, month[rows], small_model
            )
            fault = checks.leak() or checks.new_labels(EarlierModel("v1", champion.take))
            objection = Reason("broken_labels", fault) if fault else None
            alerts += fault is not None
            for metric in metrics:
                old, new = (
                    candidate(name, metric, table.take(some), said[some], said[holdout])
                    for name, some, said in (("v1", known, champion), ("v2", learn, challenger))
                )
                field = References(constant(metric, table.take(learn), len(holdout)), [old])
                for tolerance in TOLERANCES:
                    verdict = decide(
                        metric, table.take(holdout), new, field, GateSettings(tolerance=tolerance), objection
                    )
                    promoted[metric.name, tolerance] += verdict.decision == "promoted"
        for name in names:
            print(
                f"  {name:18}", [promoted[name, tolerance] for tolerance in TOLERANCES], f"alerts: {alerts}"
            )


def draw(task: Task, rng: np.random.Generator, truth: np.ndarray) -> np.ndarray:
    if task == "binary":
        return (rng.random(len(truth)) < expit(truth)).astype(float)
    values = truth + rng.normal(size=len(truth))
    return values if task == "regression" else np.digitize(values, [-0.5, 0.5]).astype(float)


def is_promoted(task: Task, metric: Metric, features: np.ndarray, target: np.ndarray) -> bool:
    cut = len(target) // 5
    learned, said = dataset(task, target[cut:]), fit(task, metric, features[cut:], target[cut:])(features)
    challenger = candidate("v1", metric, learned, said[cut:], said[:cut])
    field = References(constant(metric, learned, cut))
    return (
        decide(metric, dataset(task, target[:cut]), challenger, field, GateSettings()).decision == "promoted"
    )


def first_models(draws: int) -> None:
    print("first models promoted, with a fifth of the rows held out")
    for task in NAMES:
        cases = [(NAMES[task][0], 1.5 if task == "binary" else 1), *((name, 0) for name in NAMES[task])]
        for name, strength in cases:
            rng, shares, metric = np.random.default_rng(0), {}, get_metric(name, task)
            for rows in (100, 300, 2000):
                tables = (rng.normal(size=(rows, 5)) for _ in range(draws))
                promoted = sum(
                    is_promoted(task, metric, x, draw(task, rng, strength * x[:, 0])) for x in tables
                )
                shares[rows] = f"{promoted / draws:.0%}"
            print(f"  {task:10} {name:18} {'signal' if strength else 'noise':6}", shares)


def coverage(draws: int) -> None:
    print("intervals that hold the true score")
    rng = np.random.default_rng(0)
    cases: list[tuple[Task, str, int, float, int]] = [  # task, metric, rows, base, days
        ("regression", "rmse", 40, 0, 0),
        ("regression", "rmse", 1000, 0, 0),
        ("regression", "rmse", 1000, 0, 6),
        ("regression", "rmse", 1000, 0, 30),
        ("binary", "logloss", 60, 0, 0),
        ("binary", "logloss", 6000, -5.8, 0),
        ("binary", "auc", 200, 0, 0),
    ]
    for task, name, rows, base, days in cases:

        def sample(rows: int, days: int, task: Task = task, base: float = base) -> tuple[Dataset, np.ndarray]:
            known = base + rng.normal(size=rows)
            day = rng.integers(days, size=rows) if days else None
            target = draw(task, rng, known + (0 if day is None else rng.normal(0, 0.5, days)[day]))
            return dataset(task, target, day), expit(known) if task == "binary" else known

        metric = get_metric(name, task)
        population, predictions = sample(3_000_000, 100_000 * bool(days))
        truth = metric(population.target, predictions)
        scores = [score_with_interval(metric, *sample(rows, days)) for _ in range(draws)]
        covered = np.mean([(score.low or 0) <= truth <= (score.high or 0) for score in scores])
        notes = (", 0.5% positives" if base else "") + (f", {days} days that differ" if days else "")
        print(f"  {name}, {rows} rows{notes}: {covered:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    arguments = parser.parse_args()
    replay_flights(arguments.data / "bench" / "nyc_flights.parquet")
    first_models(arguments.draws // 2)
    coverage(arguments.draws)
