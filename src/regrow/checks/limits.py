"""Bounds for later batches of a numeric column. They are loose on purpose, so that drift passes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct, structs

from regrow.checks.values import HUGE, finite, is_constant
from regrow.sampling import sample_rows

ENOUGH_VALUES = 30
"""The median and standard deviation of fewer values than this are not reliable."""
BULK = 0.85
"""The share of the values that has to lie within `Limits.bulk`."""
_PARTS = 8
_MOST_GROWTH = 40
"""A growing column may grow by this factor. A change from minutes to seconds is larger, and so is caught."""

Range = tuple[float | None, float | None]


class Limits(Struct, frozen=True):
    """Bounds on a numeric column; None where there is none."""

    values: Range
    median: tuple[float, float]
    least_spread: float | None
    bulk: tuple[float, float] | None
    """Where most values lie, for a column whose median is so near 0 that it hides a change of units."""


def is_serial(values: np.ndarray) -> bool:
    """Whole numbers that are handed out one after another."""
    whole = len(values) >= ENOUGH_VALUES and np.array_equal(values, np.round(values))
    return bool(
        whole
        and 0.98 * len(values) - 1 < np.ptp(values) < 3 * len(values)
        and len(np.unique(values)) > 0.98 * len(values)
    )


def is_id(values: np.ndarray) -> bool:
    """Serial numbers, or a subset of them. Unlike a measurement, they have many neighbours and few repeats."""
    if len(values) < ENOUGH_VALUES or not np.array_equal(values, np.round(values)):
        return False
    gaps = np.diff(np.sort(values))
    neighbours, repeats = np.sum(gaps == 1), np.sum(gaps == 0)
    if (np.diff(values) > 0).all():  # a running total never repeats either
        return bool(neighbours > len(values) / 3)
    return is_serial(values) or bool(neighbours >= ENOUGH_VALUES and repeats <= neighbours / 50)


def keeps_growing(values: np.ndarray) -> bool:
    """Whether finite values, in row order, are those of an id, a counter or a date written as a number."""
    if is_serial(values):
        return True
    sample = values[sample_rows(len(values), 5000)]
    if len(sample) < ENOUGH_VALUES or is_constant(sample):
        return False
    if (np.diff(sample) >= 0).all():
        return True
    scaled = sample / np.abs(sample).max()
    return bool(abs(np.corrcoef(scaled, np.arange(len(sample)))[0, 1]) > 0.8)


def rows_to_miss(missing: np.ndarray) -> int:
    """How many rows a batch needs before an empty column cannot be chance. `missing` is from earlier rows."""
    share = float(missing.mean())
    by_chance = math.log(1e-9) / math.log(share) if 0 < share < 1 else 0
    longest_run = np.diff(np.flatnonzero(np.r_[True, ~missing, True])).max() - 1
    return int(max(10, by_chance, 3 * longest_run))


def find_limits(column: np.ndarray) -> Limits | None:
    """Limits that a change of units breaks. None if the column's past says too little about its future."""
    values = finite(column)
    if not _is_measurable(column) or keeps_growing(values):
        return None
    sample = values[sample_rows(len(values), 100_000)]
    bottom, lower, median, upper, top = np.quantile(sample, [0.01, 0.25, 0.5, 0.75, 0.99])
    span, middle = np.ptp(values), upper - lower
    # Runs of neighbouring rows show how much a small batch can differ. A day's weather hardly varies.
    runs = values[: len(values) // ENOUGH_VALUES * ENOUGH_VALUES].reshape(-1, ENOUGH_VALUES)
    runs = runs[sample_rows(len(runs), 2000)]

    reach = max(6 * sample.clip(bottom, top).std(), 2.5 * sample.std()) if middle else span
    reach = max(reach, 2 * np.abs(np.median(runs, axis=1) - median).max())
    low, high = min(median - reach, median / 8, median * 8), max(median + reach, median / 8, median * 8)
    if np.array_equal(sample, np.round(sample)) and span < 12:
        high = max(high, 60)  # may be the first few months or weeks of a calendar

    long_tailed = span > 10 * middle
    margin = max((100 if long_tailed else 10) * np.abs(values).max(), high, -low)
    spread = min(middle / 20, runs.std(axis=1).min() / 3)
    hides_units = 15 * abs(median) < min(high, -low) and not (np.abs(column) >= HUGE).any()
    return Limits(
        values=_open_where_infinite(_outward(values.min() - margin, values.max() + margin), column),
        median=_outward(low, high),
        least_spread=_rounded(spread, math.floor) if spread > span * 1e-9 else None,
        bulk=_outward(3 * low, 3 * high) if hides_units else None,
    )


def usual_limits(history: np.ndarray) -> Limits | None:
    """Limits that cover a column's whole history, oldest first, and leave room beyond its latest values."""
    values = finite(history)
    if not _is_measurable(history) or is_id(values):
        return None
    largest = np.abs(values).max()
    any_value, any_median = (_outward(-times * largest, times * largest) for times in (100, _MOST_GROWTH))
    wide = Limits(any_value, any_median, least_spread=None, bulk=None)
    whole = find_limits(values)
    # No change of units turns zeros into other numbers: a season has begun, or a product has caught on.
    if whole is None or zero_share(values) > 0.5:
        whole = _union(wide, whole)
    latest = values[-max(len(values) // _PARTS, 2 * ENOUGH_VALUES) :]
    limits = _union(whole, wide if keeps_growing(latest) else find_limits(latest))
    return structs.replace(limits, values=_open_where_infinite(limits.values, history))


def least_median(history: np.ndarray) -> float | None:
    """A lower bound for the median of a column that has only grown. Its first values are no longer plausible."""
    values = finite(history)
    if len(values) < _PARTS * ENOUGH_VALUES:
        return None
    medians = [np.median(part) for part in np.array_split(values, _PARTS)]
    grown = medians[0] > 0 and (np.diff(medians) > 0).all()
    level = min(medians[-1], np.median(values[-ENOUGH_VALUES:]))  # it may just have been reset
    return _rounded(level / _MOST_GROWTH, math.floor) if grown and level > 0 else None


def zero_share(column: np.ndarray) -> float:
    return float(np.mean(finite(column) == 0))


def finite_range(history: np.ndarray) -> Range:
    return _open_where_infinite((-HUGE, HUGE), history)


def _is_measurable(column: np.ndarray) -> bool:
    values = finite(column)
    enough = max(ENOUGH_VALUES, 2 * int(np.sum(np.abs(column) >= HUGE)))
    return len(values) >= enough and not is_constant(values)


def _open_where_infinite(ends: Range, column: np.ndarray) -> Range:
    return None if (column <= -HUGE).any() else ends[0], None if (column >= HUGE).any() else ends[1]


def _outward(low: float, high: float) -> tuple[float, float]:
    return _rounded(low, math.floor), _rounded(high, math.ceil)


def _union(first: Limits, second: Limits | None) -> Limits:
    """Limits that allow whatever either allows. Both have to be finite."""
    if second is None:
        return first

    def hull(*ranges: Any) -> tuple[float, float]:
        return min(low for low, _ in ranges), max(high for _, high in ranges)

    both = (first, second)
    return Limits(
        hull(first.values, second.values),
        hull(first.median, second.median),
        first.least_spread and min(first.least_spread, second.least_spread or math.inf),
        first.bulk and hull(*(limits.bulk or limits.median for limits in both)),
    )


def _rounded(value: float, to_whole: Callable[[float], int]) -> float:
    """Two significant digits, so that the suite is easy to read and edit."""
    if abs(value) < 1e-300:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(abs(value))) - 1)
    return float(f"{to_whole(value / step) * step:.2g}")
