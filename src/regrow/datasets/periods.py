"""Periods: the days or snapshots whose rows share their luck, and which no split may cut."""

import numpy as np
import pyarrow.compute as pc

DAY = 86_400
_EARLIEST_DATE = 1e8  # smaller times are a column's own numbers, such as weeks or 20240131
_LATEST_DATE = 3e11  # past the year 9999, as milliseconds are
_FEWEST_DAYS = 5
_MISTYPED = 300 * DAY


def are_dates(times: np.ndarray) -> bool:
    return bool(_EARLIEST_DATE < np.abs(times).max() < _LATEST_DATE)


def days_of(times: np.ndarray) -> np.ndarray:
    """The start of each time's day. Plain numbers stay as they are."""
    return times // DAY * DAY if are_dates(times) else times


def periods_of(times: np.ndarray) -> np.ndarray:
    """The start of each row's period: its day or, in a history of very few days, its own time."""
    days = days_of(times)
    return days if len(pc.unique(days)) >= _FEWEST_DAYS else times


def step_of(times: np.ndarray) -> float:
    """The usual distance from one time to the next; 0 if all are equal."""
    steps = np.diff(np.sort(pc.unique(times).to_numpy()))
    return float(np.median(steps)) if len(steps) else 0


def latest_believable(times: np.ndarray) -> float:
    """The latest time, except for one or two that lie a year after all others, as a mistyped date does."""
    latest = np.sort(np.partition(times, -min(len(times), 10))[-10:])[::-1]
    if len(latest) < 10 or not are_dates(latest) or latest[2] - latest[-1] > _MISTYPED:
        return float(latest[0])
    return float(latest[latest <= latest[2] + _MISTYPED][0])
