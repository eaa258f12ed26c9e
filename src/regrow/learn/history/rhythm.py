"""How a grouping's rows follow each other, and so which lengths of time suit it."""

import math
from dataclasses import dataclass

import numpy as np

from regrow.datasets.periods import DAY
from regrow.history.computing import History
from regrow.history.staleness import lag_of
from regrow.sampling import sample_rows
from regrow.tables.schema.history_features import Grouping

YEAR = 364 * DAY
_ROUND_LENGTHS = np.array(
    [1, 5, 15, 60, 300, 900, *(3600 * hours for hours in (1, 3, 6, 12))]
    + [DAY * days for days in (1, 2, 3, 7, 14, 28, 56, 91, 182, 364, 728, 1456, 2912, 7280)]
)
_MOST_LENGTHS, _LENGTH_STEP, _FINEST_SHARE = 5, 2.5, 1 / 30_000
_RECURRING, _ENOUGH_STEPS = 0.3, 300
_SCANNED_ROWS = 2000
"""A minimum, a maximum or a distinct count looks at every row of its window, so that may not be longer."""
_LONGEST_SERIES, _PROBED_ROWS = 2_000_000, 100_000


@dataclass(frozen=True)
class Rhythm:
    step: float
    """The usual time between an entity's rows."""
    is_regular: bool
    lengths: tuple[float, ...]
    rows_per_time: float
    """How many rows a busy entity has in one unit of time."""

    def may_scan(self, length: float) -> bool:
        return self.rows_per_time * length <= _SCANNED_ROWS


def measure_rhythm(history: History, grouping: Grouping, until: float) -> Rhythm | None:
    """From the rows up to this time. None if too few of them have an earlier one."""
    source, is_shared = history.sources[grouping.events], not (grouping.by or grouping.calendar)
    if not grouping.by and len(source.table) > _LONGEST_SERIES:
        return None
    groups = source.groups(grouping)
    is_early, is_first = groups.times <= until, np.zeros(len(groups.times) + 1, bool)
    is_first[groups.starts] = True
    times, steps = groups.times[is_early], np.diff(groups.times)[is_early[1:] & ~is_first[1:-1]]
    steps = steps[steps > 0]
    fewest = (
        0
        if grouping.events
        else min(_RECURRING * len(times), _ENOUGH_STEPS)
        if grouping.by
        else _MOST_LENGTHS
    )
    if not len(times) or len(steps) < fewest:
        return None
    span = float(until - np.quantile(times[sample_rows(len(times), _PROBED_ROWS)], 0.001)) or 1
    steps = steps[sample_rows(len(steps), _PROBED_ROWS)] if len(steps) else np.array([span / 30, span])
    quick, step = np.quantile(steps, [0.1, 0.5], method="lower")
    lag = lag_of(history.schema, grouping.events, of_labels=False)[0]
    shortest = max(quick, lag / 4, _finest(history) if grouping.events else 0, _FINEST_SHARE * span)
    # What all rows share would only tell the time, if it changed slowly.
    longest = max(span / (16 if is_shared else 2), shortest)
    if "month" in grouping.calendar:
        shortest, longest = YEAR, max(longest, 2 * YEAR)
    count = min(round(math.log(longest / shortest, _LENGTH_STEP)) + 1, _MOST_LENGTHS + bool(grouping.events))
    lengths = {
        _rounded(length, dated=history.schema.dated) for length in np.geomspace(longest, shortest, count)
    }
    sizes = np.diff(groups.starts).astype(float)
    is_regular = bool(np.mean(np.abs(steps / step - 1) < 0.15) > 0.7)
    return Rhythm(float(step), is_regular, tuple(sorted(lengths)), float(sizes @ sizes / sizes.sum() / span))


def _finest(history: History) -> float:
    """Events need no window that is much shorter than the time between two of the rows that they describe."""
    moments = history.sources[None].moments
    return float(np.median(np.diff(moments))) / 8 if len(moments) > 1 else 0


def _rounded(length: float, *, dated: bool) -> float:
    return float(
        _ROUND_LENGTHS[np.abs(np.log(_ROUND_LENGTHS / length)).argmin()] if dated else f"{length:.1g}"
    )
