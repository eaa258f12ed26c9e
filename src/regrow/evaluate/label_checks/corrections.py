"""Tells corrections that fix rows from those that break them.

The champion cannot tell, since it was trained on these very rows. Out-of-fold predictions of small models can.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import fold_numbers

Fit = Callable[[Dataset], Callable[[pa.Table], np.ndarray]]
"""Trains a small model, and gives its predict function."""

_ERRORS = 3.7  # a false alarm in 10,000


def row_links(dataset: Dataset, fit: Fit) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """A function of labels for these rows, and of a choice of them: how far each follows its row's features."""
    rows = replace(dataset, times=None, weights=None)
    if not rows.classes:
        rows = replace(rows, task="regression", target=_as_columns(rows, rows.target)[:, 0])
    halves = fold_numbers(rows, 0, 2)
    predicted = np.zeros((len(rows), rows.classes if rows.task == "multiclass" else 1))
    for half in (0, 1):
        training, validation = rows.take(np.flatnonzero(halves != half)), np.flatnonzero(halves == half)
        if len(validation) and len(training) and np.ptp(training.target):
            found = fit(training)(rows.columns.take(validation)).reshape(len(validation), -1)
            predicted[validation] = found - found.mean(axis=0)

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
