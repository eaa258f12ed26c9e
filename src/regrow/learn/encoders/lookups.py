"""Fitting the features that look up a statistic of similar training rows."""

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from regrow.datasets.dataset import Dataset
from regrow.evaluate.signals import bin_edges
from regrow.tables.schema.encoding_features import Matches, TargetEncoding, match_keys

MATCH_FOLDS = 20
"""A row has few matches, and it cannot see those in its own fold."""

_BINS, _MOST_KEYS = 32, 200_000
_MIN_SMOOTHING, _MAX_SMOOTHING = 1, 50


def fit_target_encoding(
    encoding: TargetEncoding, parts: list[np.ndarray], dataset: Dataset, folds: np.ndarray
) -> tuple[TargetEncoding, np.ndarray | None]:
    """Also the training rows' own values, where they depend on labels."""
    edges = tuple(
        () if part.reading == "category" else tuple(bin_edges(values, _BINS).tolist())
        for part, values in zip(encoding.parts, parts, strict=True)
    )
    encoding, others = replace(encoding, edges=edges), None
    cells, of_rows = _distinct(encoding.locate(*parts))
    if encoding.statistic == "frequency":
        values = np.bincount(of_rows) / len(dataset)
        prior = float(np.median(values[of_rows]))  # For a missing value, if these rows have none.
    else:
        target = dataset.target if encoding.label is None else dataset.target == encoding.label
        weights = dataset.row_weights / (dataset.row_weights.mean() or 1)
        prior = float((target * weights).mean())
        sums, other_sums = _totals(of_rows, folds, target * weights)
        counts, other_counts = _totals(of_rows, folds, weights)
        smoothing = _smoothing(sums, counts, ((target - prior) ** 2 * weights).mean())
        values = (sums + smoothing * prior) / (counts + smoothing)
        others = (other_sums + smoothing * prior) / (other_counts + smoothing)
    order = np.argsort(cells)
    table = {"cells": tuple(cells[order].tolist()), "values": tuple(values[order].tolist())}
    return replace(encoding, default=prior, **table), others


def fit_matches(
    matches: Matches, parts: list[np.ndarray], residuals: np.ndarray | None, folds: np.ndarray
) -> tuple[Matches, np.ndarray]:
    """Without `residuals`, it counts. If there are too many keys, the same share of them is kept for all rows."""
    keys, of_rows = _distinct(match_keys(*parts))
    values, others = _totals(of_rows, folds, np.ones(len(folds)))
    if residuals is not None:
        sums, other_sums = _totals(of_rows, folds, residuals)
        values, others = sums / (values + 1), other_sums / (others + 1)
    order = np.argsort(keys)[:_MOST_KEYS]
    others[keys[of_rows] > keys[order[-1]]] = 0
    stored = {"keys": keys[order].astype("<u4").tobytes(), "values": values[order].astype("<f4").tobytes()}
    return replace(matches, **stored), others


def _distinct(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    coded = pa.array(cells).dictionary_encode()
    return coded.dictionary.to_numpy(), coded.indices.to_numpy()


def _totals(cells: np.ndarray, folds: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The total of each cell, and for each row that of its cell without its own fold."""
    count = int(folds.max()) + 1
    slots = cells * count + folds
    by_fold = np.bincount(slots, amounts, (cells.max() + 1) * count).reshape(-1, count)
    totals = by_fold.sum(1)
    return totals, (totals[:, None] - by_fold).ravel()[slots]


def _smoothing(sums: np.ndarray, counts: np.ndarray, variance: float) -> float:
    """The smoothing: the overall mean counts as this many rows in each cell. It is variance within over between."""
    rows, cells = counts.sum(), np.count_nonzero(counts)
    if rows < cells + 1:
        return _MAX_SMOOTHING
    explained = ((sums - counts * sums.sum() / rows) ** 2 / np.maximum(counts, 1e-12)).sum()
    within = (variance * rows - explained) / (rows - cells)
    between = (explained - (cells - 1) * within) / rows
    return float(np.clip(within / between, _MIN_SMOOTHING, _MAX_SMOOTHING)) if between > 0 else _MAX_SMOOTHING
