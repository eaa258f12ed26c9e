"""What later batches of a column may plausibly look like. Loose on purpose: drift has to pass."""

import math
import re

import numpy as np
from msgspec import Struct

from regrow.checks.values import HUGE, finite, sample_rows

ENOUGH_VALUES = 30
"""The median and spread of fewer values than this say nothing."""
BULK = 0.85
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|key|index|idx|no|nr)$|[a-z](ID|Id)$|^Unnamed")


class Limits(Struct, frozen=True):
    """Bounds on a numeric column; None where there is none."""

    values: tuple[float | None, float | None]
    median: tuple[float, float]
    least_spread: float | None
    bulk: tuple[float, float] | None
    """Where most values lie, for a column whose median is so near 0 that it hides a change of units."""


def named_like_id(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def is_serial(values: np.ndarray) -> bool:
    """Whole numbers that are handed out one after another."""
    whole = len(values) >= ENOUGH_VALUES and np.array_equal(values, np.round(values))
    return bool(
        whole
        and 0.98 * len(values) - 1 < np.ptp(values) < 3 * len(values)
        and len(np.unique(values)) > 0.98 * len(values)
    )


def keeps_growing(name: str, values: np.ndarray) -> bool:
    """Whether finite values, in row order, are those of an id, a counter or a date written as a number."""
    if named_like_id(name) or is_serial(values):
        return True
    sample = values[sample_rows(len(values), 5000)]
    if len(sample) < ENOUGH_VALUES or np.ptp(sample) == 0:
        return False
    if (np.diff(sample) >= 0).all():
        return True
    scaled = sample / np.abs(sample).max()
    return bool(abs(np.corrcoef(scaled, np.arange(len(sample)))[0, 1]) > 0.8)


def rows_to_miss(missing: np.ndarray) -> int:
    """How many rows a batch needs before an empty column is no accident, given where it was empty before."""
    share = float(missing.mean())
    by_chance = math.log(1e-9) / math.log(share) if 0 < share < 1 else 0
    longest_run = np.diff(np.flatnonzero(np.r_[True, ~missing, True])).max() - 1
    return int(max(10, by_chance, 3 * longest_run))


def find_limits(name: str, column: np.ndarray) -> Limits | None:
    """Limits that a change of units breaks. None if the column's future cannot be told from its past."""
    values = finite(column)
    if len(values) < ENOUGH_VALUES or np.ptp(values) == 0 or keeps_growing(name, values):
        return None
    sample = values[sample_rows(len(values), 100_000)]
    bottom, lower, median, upper, top = np.quantile(sample, [0.01, 0.25, 0.5, 0.75, 0.99])
    span, middle = np.ptp(values), upper - lower
    # Stretches of neighbouring rows show how far a small batch strays: a day's weather, say, hardly varies.
    stretches = values[: len(values) // ENOUGH_VALUES * ENOUGH_VALUES].reshape(-1, ENOUGH_VALUES)
    stretches = stretches[sample_rows(len(stretches), 2000)]

    reach = max(6 * sample.clip(bottom, top).std(), 2.5 * sample.std()) if middle else span
    reach = max(reach, 2 * np.abs(np.median(stretches, axis=1) - median).max())
    low, high = min(median - reach, median / 8, median * 8), max(median + reach, median / 8, median * 8)
    if np.array_equal(sample, np.round(sample)) and span < 12:
        high = max(high, 60)  # may be the first few months or weeks of a calendar

    long_tailed = span > 10 * middle
    margin = max((100 if long_tailed else 10) * np.abs(values).max(), high, -low)
    spread = min(middle / 20, stretches.std(axis=1).min() / 3)
    hides_units = 15 * abs(median) < min(high, -low) and not (np.abs(column) >= HUGE).any()
    return Limits(
        values=(
            None if (column <= -HUGE).any() else _rounded(values.min() - margin, up=False),
            None if (column >= HUGE).any() else _rounded(values.max() + margin, up=True),
        ),
        median=(_rounded(low, up=False), _rounded(high, up=True)),
        least_spread=_rounded(spread, up=False) if spread > span * 1e-9 else None,
        bulk=(_rounded(3 * low, up=False), _rounded(3 * high, up=True)) if hides_units else None,
    )


def _rounded(value: float, *, up: bool) -> float:
    """Two significant digits, so that the suite is easy to read and edit."""
    if abs(value) < 1e-300:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(abs(value))) - 1)
    return float(f"{(math.ceil if up else math.floor)(value / step) * step:.2g}")
