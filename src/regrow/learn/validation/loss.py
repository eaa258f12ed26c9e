"""The loss on the validation rows of all folds, joined end to end."""

import math
from collections.abc import Sequence

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.evaluate.formulas import Weighted
from regrow.evaluate.metrics import Metric, get_metric

BLOCKS = 12
_STEADY_ROWS = 1000
_DIVERGED = 1e300


class ValidationLoss:
    def __init__(self, metric: Metric, dataset: Dataset, parts: Sequence[np.ndarray] = ()) -> None:
        """`parts` holds the positions of each fold's validation rows. By default, all rows are one fold."""
        parts = parts or [np.arange(len(dataset))]
        rows = np.concatenate(parts)
        self.ends = np.cumsum([len(part) for part in parts])
        self.metric, self._default = metric, get_metric(None, dataset.task)
        self.rows, self.target = rows, dataset.target[rows]
        self.weights = dataset.row_weights[rows]
        self._groups = None if dataset.groups is None else dataset.groups[rows]
        if not self.weights[: self.ends[0]].any():
            self.weights = np.ones(len(rows))

    def loss(self, predictions: np.ndarray) -> float:
        """By the user's metric, or the task's default where that is undefined.

        The predictions may cover only the first folds.
        """
        return self._loss(self.metric, predictions)

    def smooth_loss(self, predictions: np.ndarray) -> float:
        """For early stopping, which a metric that moves in jumps would trigger by chance."""
        jumpy = self.metric.family in ("accuracy", "f1", "recall", "custom") or (
            self.metric.family in ("auc", "average_precision") and len(predictions) < _STEADY_ROWS
        )
        return self._loss(self._default if jumpy else self.metric, predictions)

    def noise(self, predictions: np.ndarray, other: np.ndarray) -> float:
        """The standard error of the difference between two losses, estimated from blocks of whole groups."""
        units = np.arange(len(predictions)) if self._groups is None else self._groups[: len(predictions)]
        blocks, weights = units % BLOCKS, self.weights[: len(predictions)]
        first, second = (self._bound(self.metric, each) for each in (predictions, other))
        # A jackknife, since a metric such as AUC may be undefined on one block alone.
        without_block = (weights * (blocks != block) for block in np.unique(blocks))
        differences = [first(kept) - second(kept) for kept in without_block]
        spread = float(np.std(differences)) * math.sqrt(len(differences) - 1)
        return 0 if math.isnan(spread) else spread

    def _bound(self, metric: Metric, predictions: np.ndarray) -> Weighted:
        rows = slice(len(predictions))
        if metric.needs_threshold:
            threshold = metric.best_threshold(self.target[rows], predictions, self.weights[rows])
            predictions = metric.thresholded(predictions, threshold)
        groups = None if self._groups is None else self._groups[rows]
        return metric.bind(self.target[rows], predictions, groups)

    def _loss(self, metric: Metric, predictions: np.ndarray) -> float:
        score = self._bound(metric, predictions)(self.weights[: len(predictions)])
        if math.isnan(score) and metric != self._default:
            return self._loss(self._default, predictions)
        return max(metric.loss(score), 0) if math.isfinite(score) else _DIVERGED
