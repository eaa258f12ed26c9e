"""Simulated retrains, with small LightGBM models, for the tests of the gate."""

from dataclasses import dataclass, replace

import lightgbm as lgb
import numpy as np
import pyarrow as pa
from scipy.special import expit

from regrow.datasets.dataset import Dataset
from regrow.evaluate.gate import Candidate, References, decide
from regrow.evaluate.label_checks.new_labels import check_new_labels
from regrow.evaluate.metrics import get_metric
from regrow.evaluate.verdicts import GateSettings, Reason

USUAL = (1.0, 0.7, 0.0)
DRIFTED = (0.6, 0.3, 1.1)


@dataclass(frozen=True)
class World:
    task: str
    rows: int
    base: float = 0

    def draw(self, rng, effects=USUAL, shift=0, rows=None):
        features = rng.normal(size=(rows or self.rows, 3))
        truth = self.base + shift + features @ effects
        noise = rng.logistic(size=len(truth)) if self.task == "binary" else rng.normal(size=len(truth))
        target = (truth + noise > 0).astype(float) if self.task == "binary" else truth + noise
        columns = pa.table(dict(zip("abc", features.T, strict=True)))
        return Dataset(self.task, columns, target, 2 * (self.task == "binary"))

    def ideal(self, dataset, strength=1.0):
        truth = self.base + strength * matrix(dataset) @ USUAL
        return expit(truth) if self.task == "binary" else truth

    def flipped(self, dataset):
        middle = 0.5 if self.task == "binary" else self.base
        return replace(dataset, target=2 * middle - dataset.target)


PRICES = World("regression", 4000, base=10)
FRAUD = World("binary", 80_000, base=-6)  # 0.5% positives
CHURN = World("binary", 6000, base=-1)


def matrix(dataset):
    return np.column_stack(dataset.columns.columns)


def joined(*parts):
    columns = pa.concat_tables(part.columns for part in parts)
    return replace(parts[0], columns=columns, target=np.concatenate([part.target for part in parts]))


def fit(dataset, rounds=25):
    params = {"objective": dataset.task, "num_leaves": 6, "learning_rate": 0.2, "max_bin": 31}
    params |= {"lambda_l2": 5, "max_delta_step": 2, "min_data_in_leaf": 5, "num_threads": 1, "verbose": -1}
    booster = lgb.train(params, lgb.Dataset(matrix(dataset), dataset.target), rounds)
    return lambda rows: booster.predict(matrix(rows), num_threads=1)


def retrain(known, fresh, *, champion=None, rounds=25, timed=True, metric=None, check_labels=True):
    """The verdict on a challenger that learned from the known rows and half of the fresh ones."""
    champion = champion or fit(known)
    order = np.arange(len(fresh)) if timed else np.random.default_rng(0).permutation(len(fresh))
    if timed:
        fresh = replace(fresh, times=1.7e9 + order * 60 * 86400 / len(fresh))
    earlier, holdout = map(fresh.take, np.array_split(order, 2))
    learn = joined(known, earlier)
    held = np.array_split(order, 2)[1]
    problem = check_labels and check_new_labels(known.target, fresh, held, ("v1", champion(fresh)))
    return decide(
        get_metric(metric, known.task),
        holdout,
        Candidate("v2", fit(learn, rounds)(holdout)),
        References(
            Candidate("constant", np.full(len(holdout), learn.target.mean())),
            [Candidate("v1", champion(holdout))],
        ),
        GateSettings(),
        Reason("broken_labels", problem) if problem else None,
    )
