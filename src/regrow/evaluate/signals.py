"""A quick test, with no model, of whether a column says anything about a response."""

import numpy as np
from scipy import sparse

from regrow.datasets.dataset import Dataset
from regrow.sampling import sample_rows

_MAX_CLASSES = 30


def bin_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Upper edges of bins of about equal size; a few distinct values get a bin each."""
    sample = values[sample_rows(len(values), 64 * bins)]
    sample = np.sort(sample[np.isfinite(sample)])
    distinct = np.unique(sample)
    if len(distinct) <= bins:
        return distinct[:-1]
    return np.unique(sample[np.arange(1, bins) * len(sample) // bins])


def bands_of(values: np.ndarray, bins: int, *, codes: bool = False) -> np.ndarray:
    """A small number for each row: 0 where missing, else its bin or its category."""
    index = np.minimum(values, 200) if codes else np.searchsorted(bin_edges(values, bins), values)
    return np.where(np.isnan(values), 0, index + 1).astype(np.int32)


def response(dataset: Dataset, predictions: np.ndarray | None = None) -> np.ndarray:
    """The target, or what the predictions miss of it, as standardised columns."""
    values = dataset.target[:, None]
    if dataset.task == "multiclass":
        common = np.argsort(-np.bincount(dataset.target.astype(np.intp)))[:_MAX_CLASSES]
        values = (values == common) - (0.0 if predictions is None else predictions[:, common])
    elif dataset.task == "ranking" and dataset.groups is not None:
        values = less_query_means(values, dataset.groups)
    elif predictions is not None:
        values = values - predictions[:, None]
    if dataset.task == "regression":  # A few huge values would pass for a signal.
        low, high = np.quantile(values, [0.005, 0.995])
        values = np.clip(values, low, high) if low < high else values
    values = values - values.mean(axis=0)
    spread = values.std(axis=0)
    return np.ascontiguousarray(values[:, spread > 0] / spread[spread > 0])


def less_query_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`values` is one column."""
    queries = np.unique(groups, return_inverse=True)[1]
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
