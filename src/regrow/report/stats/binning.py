"""Summarising a column: in equal bins for a histogram, and in quantile bins for the mean of a quantity."""

import math
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.checks.values import HUGE, numbers
from regrow.evaluate.signals import bins_of
from regrow.report.stats.fact_types import Bin, ColumnFacts, Floats, Histogram, Kind
from regrow.tables.arrays import widen
from regrow.tables.kinds import ColumnType

LEAST_ROWS = 5
"""A category, bin or cell with fewer rows is left out: it would be noise, and might identify a person."""

_NAMED = ("category", "boolean")
_HISTOGRAM_BINS, _MOST_BINS, _QUANTILE_BINS, _CATEGORIES = 24, 32, 12, 8


class Column:
    """A parsed column as numbers: itself, seconds since 1970, or categories by their rank. NaN is missing."""

    def __init__(
        self, name: str, cells: pa.ChunkedArray, declared: ColumnType | None = None, missing: float = 0
    ) -> None:
        self.name, self._missing = name, missing
        self.kind: Kind = "boolean" if declared == "boolean" else _kind(cells.type)
        self._categories = ["no", "yes"] if self.kind == "boolean" else []
        if declared == "words":  # By their length, so that no text is kept.
            self.kind, cells = "words", pc.utf8_length(widen(cells))
        if self.kind == "category":
            coded = cells.combine_chunks().dictionary_encode()
            codes = coded.indices.fill_null(-1).to_numpy()
            counts = np.bincount(codes[codes >= 0], minlength=len(coded.dictionary))
            order = np.argsort(-counts, kind="stable")
            self.values = np.r_[np.argsort(order), np.nan][codes]
            top = order[:_CATEGORIES]
            self._categories = coded.dictionary.take(top[counts[top] >= LEAST_ROWS]).to_pylist()
        else:
            values = numbers(cells) / (1e6 if self.kind == "datetime" else 1)
            self.values = np.where(np.abs(values) < HUGE, values, np.nan)

    @cached_property
    def facts(self) -> ColumnFacts:
        known = np.sort(self.values[~np.isnan(self.values)])
        distinct = int(np.count_nonzero(np.diff(known))) + bool(len(known))
        if self.kind in _NAMED or not len(known):
            shares = shares_in(known.astype(np.intp), len(self._categories)) if len(known) else ()
            top = dict(zip(self._categories, shares, strict=False))
            return ColumnFacts(self.name, self.kind, self._missing, distinct, top=top)
        quantiles = tuple(known[[round(level * (len(known) - 1)) for level in (0.01, 0.5, 0.99)]].tolist())
        low, high, bins = _bins_for(known, quantiles[0], quantiles[-1])
        histogram = Histogram(low, high, shares_in(bin_of(known, low, high, bins), bins))
        return ColumnFacts(self.name, self.kind, self._missing, distinct, quantiles, histogram)

    def histogram_indices(self, rows: np.ndarray, most: int = _MOST_BINS) -> tuple[np.ndarray, int]:
        """The bins of these rows on the histogram's range, and the number of bins."""
        histogram = self.facts.histogram
        assert histogram
        bins = min(most, len(histogram.shares))
        return bin_of(self.values[rows], histogram.low, histogram.high, bins), bins

    def bin_indices(self, most: int = _QUANTILE_BINS) -> np.ndarray:
        """For each row, 0 where missing, else its range or category from 1; all rare categories share one."""
        if self.kind in _NAMED:
            return bins_of(np.minimum(self.values, len(self._categories)), most, is_category=True)
        return bins_of(self.values, min(max(len(self.values) // 15, 2), most))

    def bins(self, amounts: np.ndarray, most: int = _QUANTILE_BINS) -> tuple[Bin, ...]:
        """The means of `amounts`, of shape (rows, quantities), in each bin; missing values last."""
        bins, indices = [], self.bin_indices(most)
        for index in sorted(np.flatnonzero(np.bincount(indices) >= LEAST_ROWS), key=lambda index: index == 0):
            inside = indices == index
            own, rows = amounts[inside], int(inside.sum())
            value = category = None
            if index and self.kind in _NAMED:
                category = [*self._categories, "(other)"][index - 1]
            elif index:
                value = float(np.median(self.values[inside]))
            error = float(own[:, 0].std(ddof=1)) / math.sqrt(rows)
            bins.append(Bin(rows, tuple(own.mean(axis=0).tolist()), error, value, category))
        return tuple(bins)


def bin_of(values: np.ndarray, low: float, high: float, bins: int) -> np.ndarray:
    """Values beyond the ends count in the end bins."""
    return np.clip((values - low) / (high - low) * bins, 0, bins - 1).astype(np.intp)


def shares_in(indices: np.ndarray, bins: int) -> Floats:
    return rounded(np.bincount(indices, minlength=bins) / max(len(indices), 1))


def rounded(values: np.ndarray) -> Floats:
    return tuple(values.round(4).tolist())


def _kind(kind: pa.DataType) -> Kind:
    if pa.types.is_timestamp(kind):
        return "datetime"
    return "number" if pa.types.is_floating(kind) else "category"


def _bins_for(ordered: np.ndarray, first: float, last: float) -> tuple[float, float, int]:
    """The whole range, unless outliers would squeeze the bulk (`first` to `last`) into a few bins."""
    low, high = float(ordered[0]), float(ordered[-1])
    if last > first:
        low, high = max(low, first - (last - first) / 4), min(high, last + (last - first) / 4)
    if high - low <= 1e-12 * abs(high):
        return low - max(abs(low) / 1e6, 0.5), high + max(abs(high) / 1e6, 0.5), 1
    if abs(high) < 2**50 and np.array_equal(ordered, ordered.round()):
        # Bins that hold unequal numbers of integers would look like a comb.
        low, high = math.ceil(low), math.floor(high)
        step = math.ceil((high - low + 1) / _MOST_BINS)
        bins = math.ceil((high - low + 1) / step)
        return low - 0.5, low - 0.5 + bins * step, bins
    return low, high, _HISTOGRAM_BINS
