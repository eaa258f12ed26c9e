"""The arithmetic of the metrics that are not means of row losses.

Each function sorts or counts once and returns a function of the row weights, which a bootstrap can call
cheaply. Rows with tied predictions share their rank, so the order of a file never earns a score.
"""

import math
from collections.abc import Callable

import numpy as np

Weighted = Callable[[np.ndarray], float]


def ratio(top: float, bottom: float) -> float:
    return float(top / bottom) if bottom > 0 else math.nan


def decide(predictions: np.ndarray) -> np.ndarray:
    """The predicted class of each row."""
    return predictions.argmax(axis=1) if predictions.ndim == 2 else (predictions >= 0.5).astype(np.intp)


class Ranked:
    """The weight of positive and of negative rows at each distinct prediction, highest first."""

    def __init__(self, target: np.ndarray, predictions: np.ndarray) -> None:
        negated, ranks = np.unique(-predictions, return_inverse=True)
        self.levels = -negated
        self._cells = 2 * ranks + (target == 1)

    def __call__(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = np.bincount(self._cells, weights, minlength=2 * len(self.levels))
        return sums[1::2], sums[::2]

    def running_totals(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of the positives found, and of all rows flagged, as the threshold falls; both start at 0."""
        positive, negative = self(weights)
        return np.r_[0, positive.cumsum()], np.r_[0, (positive + negative).cumsum()]

    def auc(self, weights: np.ndarray) -> float:
        positive, negative = self(weights)
        above = positive.cumsum() - positive / 2
        return ratio((above * negative).sum(), positive.sum() * negative.sum())

    def average_precision(self, weights: np.ndarray) -> float:
        positive, negative = self(weights)
        precision = positive.cumsum() / np.maximum((positive + negative).cumsum(), 1e-300)
        return ratio((precision * positive).sum(), positive.sum())

    def recall_at(self, share: float, weights: np.ndarray) -> float:
        found, flagged = self.running_totals(weights)
        return ratio(np.interp(share * flagged[-1], flagged, found), found[-1])


def auc(target: np.ndarray, predictions: np.ndarray) -> Weighted:
    """For several classes, the mean of one against the rest, over the classes that are present."""
    if predictions.ndim == 1:
        return Ranked(target, predictions).auc
    by_class = [Ranked(target == label, predictions[:, int(label)]) for label in np.unique(target)]
    return lambda weights: _mean_of_defined([ranked.auc(weights) for ranked in by_class])


def f1(target: np.ndarray, predictions: np.ndarray) -> Weighted:
    """Of the positive class; for several classes, the mean over those that are present or predicted."""
    classes = predictions.shape[1] if predictions.ndim == 2 else 2
    actual, called = target.astype(np.intp), decide(predictions)
    right = actual == called

    def score(weights: np.ndarray) -> float:
        hits = np.bincount(actual, weights * right, classes)
        both = np.bincount(actual, weights, classes) + np.bincount(called, weights, classes)
        each = [ratio(2 * hit, total) for hit, total in zip(hits, both, strict=True)]
        return _mean_of_defined(each) if predictions.ndim == 2 else each[1]

    return score


def r2(target: np.ndarray, predictions: np.ndarray) -> Weighted:
    errors = (target - predictions) ** 2

    def score(weights: np.ndarray) -> float:
        counted = target[weights > 0]
        if not len(counted) or counted.min() == counted.max():
            return math.nan
        spread = (target - np.average(target, weights=weights)) ** 2
        return 1 - ratio((errors * weights).sum(), (spread * weights).sum())

    return score


def ndcg_at(depth: int, target: np.ndarray, predictions: np.ndarray, groups: np.ndarray) -> Weighted:
    """As LightGBM has it: gains are 2^grade - 1, and a query with nothing relevant scores 1."""
    _, queries, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    gains = 2.0**target - 1
    sorted_queries = np.repeat(np.arange(len(sizes)), sizes)
    positions = np.arange(len(target)) - (sizes.cumsum() - sizes)[sorted_queries]
    discounts = np.where(positions < depth, 1 / np.log2(positions + 2), 0)

    def gain_by_query(scores: np.ndarray) -> np.ndarray:
        order = np.lexsort((-scores, queries))
        ties = ((positions == 0) | (np.diff(scores[order], prepend=np.inf) != 0)).cumsum() - 1
        shared = np.bincount(ties, discounts) / np.bincount(ties)
        return np.bincount(sorted_queries, gains[order] * shared[ties])

    ideal = gain_by_query(target)
    by_query = np.divide(gain_by_query(predictions), ideal, out=np.ones(len(ideal)), where=ideal > 0)
    values, shares = by_query[queries], 1 / sizes[queries]
    return lambda weights: ratio((values * shares * weights).sum(), (shares * weights).sum())


def _mean_of_defined(values: list[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return ratio(sum(defined), len(defined))
