"""How the gate behaves: on a year of real flights, on first models, and how often intervals cover.

python benchmarks/gate.py DATA_FOLDER     # the folder that holds bench/nyc_flights.parquet
"""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from regrow.learn.examples import Examples
from regrow.learn.gate import GateSettings, LabelHistory, Rival, judge, judge_first
from regrow.learn.intervals import score_with_interval
from regrow.learn.metrics import get_metric
from regrow.tables.kinds import Task

FEATURES = ["weekday", "sched_dep_time", "sched_arr_time", "distance", "carrier", "origin", "dest"]
TOLERANCES = (0.005, 0.01, 0.02, 0.03, 0.05)


def examples(task: Task, target: np.ndarray, times: np.ndarray | None = None) -> Examples:
    return Examples(task, pa.table({"y": target}), target, 2 * (task == "binary"), times)


def fit(task: Task, features: np.ndarray, target: np.ndarray, seed: int = 0) -> Callable[..., np.ndarray]:
    params = {"objective": task, "num_leaves": 8, "learning_rate": 0.05, "feature_fraction": 0.7}
    params |= {"min_data_in_leaf": max(5, len(target) // 100), "num_threads": 1, "verbose": -1, "seed": seed}
    return lgb.train(params, lgb.Dataset(features, target), 50).predict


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
    cases: list[tuple[Task, str, np.ndarray]] = [
        ("binary", "logloss", late),
        ("binary", "auc", late),
        ("regression", "rmse", delay),
    ]
    print("flights: months promoted out of 11, by tolerance", TOLERANCES)
    for task, name, target in cases:
        table, metric = examples(task, target, times), get_metric(name, task)
        promoted, alerts = Counter[float](), 0
        for now in range(2, 13):
            known, fresh = np.flatnonzero((month < now) & (month >= now - 2)), np.flatnonzero(month == now)
            earlier, holdout = np.array_split(fresh, 2)
            learn = np.r_[known, earlier]
            champion = fit(task, features[known], target[known])
            challenger = fit(task, features[learn], target[learn])(features[holdout])
            history = LabelHistory(table.take(known), table.take(fresh), champion(features[fresh]))
            rival = Rival("v1", champion(features[holdout]))
            constant = np.full(len(holdout), target[learn].mean())
            for tolerance in TOLERANCES:
                settings = GateSettings(tolerance=tolerance)
                verdict = judge(
                    metric, table.take(holdout), challenger, constant, rival, None, history, settings
                )
                promoted[tolerance] += verdict.decision == "promoted"
            alerts += verdict.alert is not None
        print(f"  {name:8}", [promoted[tolerance] for tolerance in TOLERANCES], f"alerts: {alerts}")


def draw(task: Task, rng: np.random.Generator, truth: np.ndarray) -> np.ndarray:
    if task == "binary":
        return (rng.random(len(truth)) < expit(truth)).astype(float)
    return truth + rng.normal(size=len(truth))


def first_models(draws: int) -> None:
    print("first models promoted, with a fifth of the rows held out")
    rng = np.random.default_rng(0)
    tasks: list[Task] = ["binary", "regression"]
    for task in tasks:
        for name, strength in (("noise", 0), ("signal", 1.5 if task == "binary" else 1)):
            shares = {}
            for rows in (100, 300, 2000):
                promoted, cut = 0, rows // 5
                for _ in range(draws):
                    features = rng.normal(size=(rows, 5))
                    target = draw(task, rng, strength * features[:, 0])
                    model = fit(task, features[cut:], target[cut:])
                    holdout, constant = examples(task, target[:cut]), np.full(cut, target[cut:].mean())
                    metric, predictions = get_metric(None, task), model(features[:cut])
                    verdict = judge_first(metric, holdout, predictions, constant, None, GateSettings())
                    promoted += verdict.decision == "promoted"
                shares[rows] = f"{promoted / draws:.0%}"
            print(f"  {task:10} {name:6}", shares)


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

        def sample(
            rows: int, days: int, task: Task = task, base: float = base
        ) -> tuple[Examples, np.ndarray]:
            known = base + rng.normal(size=rows)
            day = rng.integers(days, size=rows) if days else None
            target = draw(task, rng, known + (0 if day is None else rng.normal(0, 0.5, days)[day]))
            return examples(task, target, day), expit(known) if task == "binary" else known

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
