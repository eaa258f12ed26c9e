"""Columns that say when a row happened. Later rows always differ in them, so that is not drift.

They are recognised by their values: a month may have any name, and `visits_per_day` is a measurement.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.checks.values import finite, numbers

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_WEEKDAYS = "mon tue wed thu fri sat sun"
_PARTS = (pc.year, pc.quarter, pc.month, pc.iso_week, pc.day, pc.day_of_week, pc.day_of_year, pc.hour)
_DAYS_IN_A_YEAR = 366
_YEARS = (1990, 2100)
_NEARLY_ALL = 0.97
"""Times may be in another zone than the calendar."""


def follows_the_calendar(before: pa.ChunkedArray, times: np.ndarray, now: pa.ChunkedArray) -> bool:
    """`before` is a column of the training rows, `times` their times (or NaN), and `now` the recent rows."""
    if before.null_count > len(before) / 2 or pc.count_distinct(before).as_py() > _DAYS_IN_A_YEAR:
        return False
    if not pa.types.is_floating(before.type):
        return _names_months_or_days(before, now) or (
            _is_set_by_the_date(before, times) and pc.is_in(now, before.unique()).to_numpy().all()
        )
    old, new = numbers(before), finite(numbers(now))
    if not len(new) or not len(finite(old)):
        return False
    dated = _is_set_by_the_date(before, times)
    old = finite(old[np.argsort(times, kind="stable")])
    if not _in_calendar_range(np.r_[old, new]):
        return dated and bool(np.abs(new).max() <= 2 * np.abs(old).max())  # such as the sine of the month
    return dated or _cycles(old) or _continues_counting(old, new)


def _names_months_or_days(*columns: pa.ChunkedArray) -> bool:
    starts = {str(cell)[:3].lower() for column in columns for cell in column.drop_null().unique().to_pylist()}
    return any(starts <= set(names.split()) for names in (_MONTHS, _WEEKDAYS))


def _in_calendar_range(values: np.ndarray) -> bool:
    ranges = ((0, _DAYS_IN_A_YEAR), _YEARS, (100 * _YEARS[0], 100 * _YEARS[1]))  # the last is yyyymm
    within = any(low <= values.min() and values.max() <= high for low, high in ranges)
    return within and np.array_equal(values, np.round(values))


def _is_set_by_the_date(column: pa.ChunkedArray, times: np.ndarray) -> bool:
    """Whether it is one part of each row's time, or follows from one, as a weekend does from the weekday."""
    if not np.isfinite(times).all():
        return False
    moments = pa.array((times * 1e6).clip(-2e17, 2e17).astype("datetime64[us]"))
    _, codes = np.unique(column.cast(pa.string()).fill_null("").to_numpy(), return_inverse=True)
    varies, distinct_times = np.bincount(codes).max() < 0.9 * len(codes), len(np.unique(times))
    for part in (read(moments).to_numpy() for read in _PARTS):
        if pa.types.is_floating(column.type) and np.mean(numbers(column) == part) > _NEARLY_ALL:
            return True
        levels, level_codes = np.unique(part, return_inverse=True)
        counts = np.zeros((len(levels), codes.max() + 1))
        np.add.at(counts, (level_codes, codes), 1)
        # With one time for each level, anything that a day's rows share would seem to follow from it.
        if (
            varies
            and distinct_times >= 2 * len(levels)
            and counts.max(axis=1).sum() > _NEARLY_ALL * len(codes)
        ):
            return True
    return False


def _cycles(values: np.ndarray) -> bool:
    """Whether values, oldest first, mostly change by going up by one."""
    steps = np.diff(values)
    steps = steps[steps != 0]
    return len(steps) >= 3 and np.ptp(values) >= 3 and bool(np.mean(steps == 1) > 0.7)


def _continues_counting(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether the recent values continue an unbroken run of earlier values."""
    unbroken = (np.diff(np.unique(np.r_[old, new])) == 1).all()
    return bool(unbroken and old.min() > 0 and new.min() >= old.max() and new.max() > old.max())
