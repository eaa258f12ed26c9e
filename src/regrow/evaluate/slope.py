"""Whether labels rise and fall with a model's predictions, whatever their level."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.evaluate.bootstrap import blockings
from regrow.evaluate.signals import less_query_means

_RANKING_CORRELATION = 0.3  # ranking scores have no scale; this is a modest ranker's


@dataclass(frozen=True)
class Slope:
    value: float
    """How far labels move when predictions move by 1: near 1 if sound, 0 if unrelated, below 0 if flipped."""
    error: float
    """Its standard error; infinite if the predictions do not vary."""


def measure_slope(dataset: Dataset, predictions: np.ndarray, least_noise: float = 0) -> Slope:
    """`least_noise` is a floor on the labels' standard deviation, for rows whose labels hardly vary."""
    if len(dataset) < 3:
        return Slope(0, math.inf)
    predicted = predictions.reshape(len(dataset), -1)
    if predicted.shape[1] > 1:
        actual = (dataset.target[:, None] == np.arange(predicted.shape[1])).astype(float)
    else:
        actual = dataset.target[:, None]
    moves, responses = _centred(predicted, dataset), _centred(actual, dataset)
    variation = float(np.sum(moves**2))
    if variation <= 1e-20 * np.sum(predicted**2):
        return Slope(0, math.inf)
    slope = float(np.sum(moves * responses)) / variation

    # The largest of three estimates: each is too small somewhere (few rows, rare classes, blocks).
    variances = [variation * max(float(np.mean(responses**2)), least_noise**2)]
    if dataset.classes and least_noise:
        variances.append(float(np.sum(moves**2 * predicted * (1 - predicted))))
    pulls = np.sum(moves * (responses - slope * moves), axis=1)
    for blocks in blockings(dataset):
        sums = np.bincount(blocks, pulls)
        variances.append(float(sums @ sums) * len(sums) / max(len(sums) - 2, 1))
    scale = 1.0
    if dataset.task == "ranking":
        spread = max(float(responses.std()), least_noise) * _RANKING_CORRELATION
        scale = float(moves.std()) / spread if spread else 1.0
    return Slope(scale * slope, scale * math.sqrt(max(variances)) / variation)


def follows_order(dataset: Dataset, predictions: np.ndarray, errors: float) -> bool:
    """Whether labels rise with the predictions, by this many standard errors. Ranks tame long tails."""
    ranked = dataset if dataset.classes else replace(dataset, target=ranks(dataset.target))
    slope = measure_slope(ranked, predictions if predictions.ndim == 2 else ranks(predictions))
    return slope.value > errors * slope.error


def _centred(values: np.ndarray, dataset: Dataset) -> np.ndarray:
    if dataset.task != "ranking" or dataset.groups is None:
        return values - values.mean(axis=0)
    return less_query_means(values, dataset.groups)
