"""Quick tests for a signal: whether labels depend on a column, or follow a model's predictions."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.evaluate.bootstrap import blockings
from regrow.sampling import sample_rows

_MAX_CLASSES = 30
_RANKING_CORRELATION = 0.3  # ranking scores have no scale; this is a modest ranker's


def bin_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Upper edges of bins of about equal size; a few distinct values get a bin each."""
    sample = values[sample_rows(len(values), 64 * bins)]
    sample = np.sort(sample[np.isfinite(sample)])
    distinct = np.unique(sample)
    if len(distinct) <= bins:
        return distinct[:-1]
    return np.unique(sample[np.arange(1, bins) * len(sample) // bins])


def bins_of(values: np.ndarray, bins: int, is_category: bool = False) -> np.ndarray:
    """A small number for each row: 0 where missing, else its bin or its category."""
    index = np.minimum(values, 200) if is_category else np.searchsorted(bin_edges(values, bins), values)
    return np.where(np.isnan(values), 0, index + 1).astype(np.int32)


def response(dataset: Dataset, predictions: np.ndarray | None = None) -> np.ndarray:
    """The target, or what the predictions miss of it, as standardised columns."""
    values = dataset.target[:, None]
    if dataset.task == "multiclass":
        common = np.argsort(-np.bincount(dataset.target.astype(np.intp)))[:_MAX_CLASSES]
        values = (values == common) - (0.0 if predictions is None else predictions[:, common])
    elif dataset.queries is not None:
        values = centred(values, dataset)
    elif predictions is not None:
        values = values - predictions[:, None]
    if dataset.task == "regression":  # A few huge values would pass for a signal.
        low, high = np.quantile(values, [0.005, 0.995])
        values = np.clip(values, low, high) if low < high else values
    values = values - values.mean(axis=0)
    spread = values.std(axis=0)
    return np.ascontiguousarray(values[:, spread > 0] / spread[spread > 0])


def centred(values: np.ndarray, dataset: Dataset) -> np.ndarray:
    """For ranking, `values` is one column, and it is centred within each query."""
    if dataset.queries is None:
        return values - values.mean(axis=0)
    queries = np.unique(dataset.queries, return_inverse=True)[1]
    return values - (np.bincount(queries, values[:, 0]) / np.bincount(queries))[queries, None]


def strength(bins: np.ndarray, responses: np.ndarray) -> float:
    """How far the bins' means lie apart, as a z-score: about 0 ± 1 for an unrelated column."""
    sums, counts = _sums(bins, responses)
    freedom = (np.count_nonzero(counts) - 1) * responses.shape[1]
    if freedom <= 0:
        return 0
    chi_square = (sums**2 / np.maximum(counts, 1)[:, None]).sum()
    variance = 2 / (9 * freedom)  # Wilson and Hilferty's approximation.
    return float(((chi_square / freedom) ** (1 / 3) - 1 + variance) / variance**0.5)


def unexplained(bins: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """The responses without the bins' means."""
    sums, counts = _sums(bins, responses)
    return responses - (sums / (counts + 1)[:, None])[bins]


def _sums(bins: np.ndarray, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(bins)
    if responses.shape[1] == 1:
        return np.bincount(bins, responses[:, 0])[:, None], counts
    members = (np.ones(len(bins)), bins, np.arange(len(bins) + 1))
    return sparse.csc_array(members, (len(counts), len(bins))) @ responses, counts


def measure_slope(dataset: Dataset, predictions: np.ndarray, least_noise: float = 0) -> tuple[float, float]:
    """How far labels move when predictions move by 1, and its standard error: near 1 if sound, below 0 if flipped.

    `least_noise` is a floor on the labels' standard deviation, for rows whose labels hardly vary.
    """
    if len(dataset) < 3:
        return 0, math.inf
    predicted = predictions.reshape(len(dataset), -1)
    actual = dataset.target[:, None]
    if predicted.shape[1] > 1:
        actual = (actual == np.arange(predicted.shape[1])).astype(float)
    moves, responses = centred(predicted, dataset), centred(actual, dataset)
    variation = float(np.sum(moves**2))
    if variation <= 1e-20 * np.sum(predicted**2):
        return 0, math.inf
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
    return scale * slope, scale * math.sqrt(max(variances)) / variation


def follows_order(dataset: Dataset, predictions: np.ndarray, errors: float) -> bool:
    """Whether labels rise with the predictions, by this many standard errors. Ranks tame long tails."""
    ranked = dataset if dataset.classes else replace(dataset, target=ranks(dataset.target))
    slope, error = measure_slope(ranked, predictions if predictions.ndim == 2 else ranks(predictions))
    return slope > errors * error
