"""Tells corrections that mend rows from those that break them.

The champion is no witness here, since it has learned the very rows. Small models, each asked only about rows
that it has not seen, are.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import fold_numbers
from regrow.evaluate.metrics import get_metric
from regrow.learn.baselines import Predictor, untuned
from regrow.learn.features.encoding import plain_features
from regrow.learn.settings import LearnSettings

_ROUNDS, _PARAMS = 30, {"num_leaves": 8, "learning_rate": 0.15, "max_delta_step": 2, "lambda_l2": 5}
_ERRORS = 3.7  # a false alarm in 10,000


def small_model(dataset: Dataset, threads: int | None) -> Predictor:
    plan, metric = plain_features(dataset.columns), get_metric(None, dataset.task)
    return untuned(
        dataset, plan, LearnSettings(threads=threads), metric, _PARAMS, lambda done: done < _ROUNDS
    )[0]


def row_links(dataset: Dataset, threads: int | None) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """A function of labels for these rows, and of a choice of them: how far each follows its row's features."""
    rows = replace(dataset, times=None, weights=None)
    if not rows.classes:
        rows = replace(rows, task="regression", target=_as_columns(rows, rows.target)[:, 0])
    halves = fold_numbers(rows, 0, 2)
    predicted = np.zeros((len(rows), rows.classes if rows.task == "multiclass" else 1))
    for half in (0, 1):
        learning, asked = rows.take(np.flatnonzero(halves != half)), np.flatnonzero(halves == half)
        if len(asked) and len(learning) and np.ptp(learning.target):
            found = small_model(learning, threads)(rows.columns.take(asked)).reshape(len(asked), -1)
            predicted[asked] = found - found.mean(axis=0)

    def links(target: np.ndarray, among: np.ndarray) -> np.ndarray:
        actual, moves = _as_columns(rows, target)[among], predicted[among]
        return np.sum((actual - actual.mean(axis=0)) * (moves - moves.mean(axis=0)), axis=1)

    return links


def has_fallen(before: np.ndarray, after: np.ndarray, share: float) -> bool:
    """Whether the same rows' links were real, and are now surely below this share of what they were."""
    return is_positive(before) and is_positive(share * before - after)


def is_positive(links: np.ndarray) -> bool:
    return bool(links.sum() > _ERRORS * links.std() * np.sqrt(len(links)) and len(links) >= 20)


def _as_columns(rows: Dataset, target: np.ndarray) -> np.ndarray:
    """Numbers as ranks, so that a few labels in another unit cannot swamp the rest."""
    if rows.task == "multiclass":
        return (target[:, None] == np.arange(rows.classes)).astype(float)
    return (target if rows.classes else ranks(target) / len(target))[:, None]
