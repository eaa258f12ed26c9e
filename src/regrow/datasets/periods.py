"""Periods: the days or snapshots whose rows share their luck, and which no split may cut."""

import numpy as np

DAY = 86_400
_EARLIEST_DATE = 1e8  # smaller times are a column's own numbers, such as weeks or 20240131
_FEWEST_DAYS = 5


def are_dates(times: np.ndarray) -> bool:
    return bool(np.abs(times).max() > _EARLIEST_DATE)


def days_of(times: np.ndarray) -> np.ndarray:
    """The start of each time's day. Plain numbers stay as they are."""
    return times // DAY * DAY if are_dates(times) else times


def periods_of(times: np.ndarray) -> np.ndarray:
    """The start of each row's period: its day or, in a history of very few days, its own time."""
    days = days_of(times)
    return days if len(np.unique(days)) >= _FEWEST_DAYS else times


def step_of(times: np.ndarray) -> float:
    """The usual distance from one time to the next; 0 if all are equal."""
    steps = np.diff(np.unique(times))
    return float(np.median(steps)) if len(steps) else 0
