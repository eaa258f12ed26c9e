"""The best guess that is the same for every row."""

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.evaluate.metrics import Metric

_TRIED_ROWS, _TRIED_LEVELS = 20_000, np.linspace(0, 1, 41)


def best_constant(metric: Metric, dataset: Dataset) -> np.ndarray:
    target, weights = dataset.target, dataset.weights
    if as_quantile := metric.as_quantile(target, weights):
        return np.quantile(target, as_quantile[0], weights=as_quantile[1], method="inverted_cdf")
    if dataset.classes:
        shares = class_shares(target, weights, dataset.classes)
        mean = shares if dataset.task == "multiclass" else shares[1]
    else:
        mean = np.average(target, weights=weights)
    if metric.family not in ("f1", "custom"):
        return mean
    rows = sample(dataset.without_columns(), _TRIED_ROWS, 0)
    if dataset.task == "multiclass":
        others = np.eye(dataset.classes)[np.argsort(-mean)[: len(_TRIED_LEVELS)]]
    else:
        others = _TRIED_LEVELS if dataset.classes else np.unique(np.quantile(rows.target, _TRIED_LEVELS))
    # A custom metric may fail on a probability of exactly 0 or 1.
    values = [mean, *(0.999 * others + 0.001 * mean if dataset.classes else others)]
    scores = [metric(rows.target, np.full((len(rows), *np.shape(v)), v), rows.weights) for v in values]
    return values[np.nan_to_num([metric.loss(score) for score in scores], nan=np.inf).argmin()]


def class_shares(target: np.ndarray, weights: np.ndarray | None, classes: int) -> np.ndarray:
    """A class with no rows counts as half a row."""
    weights = None if weights is None else weights / weights.mean()
    counts = np.bincount(target.astype(np.intp), weights, classes)
    counts = np.where(counts > 0, counts, 0.5)
    return counts / counts.sum()
