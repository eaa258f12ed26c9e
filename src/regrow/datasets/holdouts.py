"""Holdouts of later periods: which rows they take, and which rows a model may know beside them."""

import numpy as np

from regrow.clock import show_length
from regrow.datasets.dataset import Dataset
from regrow.datasets.periods import DAY, latest_believable, periods_of, step_of
from regrow.datasets.splits import MIN_ROWS, cut_at, holdout_start, split_times

_WANTED_CASES = 200
_RECENT_DELIVERIES, _MONTH = 5, 30 * DAY


def start_with_enough_cases(dataset: Dataset, times: np.ndarray, counted: np.ndarray, share: float) -> float:
    """The latest period from which on the `counted` rows can decide, but no earlier than for this share of them."""
    cases = counted
    if dataset.classes:
        labels = dataset.target[counted].astype(np.intp)
        cases = counted[labels != np.bincount(labels).argmax()]
    elif dataset.queries is not None:
        cases = counted[np.unique(dataset.queries[counted], return_index=True)[1]]
    enough = np.sort(periods_of(times)[cases])[-_WANTED_CASES:].min(initial=np.inf)
    return max(enough, holdout_start(dataset, times, share))


def held_out_from(
    dataset: Dataset, times: np.ndarray, start: float, among: np.ndarray, seed: int
) -> np.ndarray:
    """Those of these rows that are held out from this time on. With groups, that may be only some."""
    is_in_play = times < start
    is_in_play[among] = True
    rows = np.flatnonzero(is_in_play)
    return rows[cut_at(dataset.without_columns().take(rows), start, np.inf, seed)[1]]


def apart_from(dataset: Dataset, holdout: np.ndarray) -> np.ndarray:
    """A mask of the rows that would be known when the holdout is scored, outside its groups."""
    times, groups, is_apart = split_times(dataset), dataset.groups, np.ones(len(dataset), bool)
    if times is None and dataset.gap.length:  # one snapshot, in which no gap fits
        times = dataset.times
    if times is not None:
        is_apart = times <= dataset.gap.last_known(periods_of(times)[holdout].min())
    if groups is not None and np.ptp(groups):
        is_apart &= ~np.isin(groups, groups[holdout])
    return is_apart


def too_little_history(dataset: Dataset, *, dated: bool) -> str:
    """What to say if too few rows are apart from the holdout."""
    times, gap = dataset.times, dataset.gap.length
    if times is None or not gap:
        return "Too few rows are left to train on beside the holdout. Add earlier rows, or more groups."
    needed = np.sort(times)[:MIN_ROWS][-1] - times.min() + gap + step_of(periods_of(times))
    span, gap_length, least = (show_length(each, dated=dated) for each in (np.ptp(times), gap, needed))
    return (
        f"The history is too short: the mature labels span {span}, and a gap of {gap_length} (label_delay plus "
        f"horizon) must lie between the training rows and the holdout. It takes mature labels over {least}, "
        "and more is better. The rows are stored; ingest older ones, or train again when later ones have come."
    )


def next_period(
    dataset: Dataset, deliveries: np.ndarray, holdout: np.ndarray, *, dated: bool
) -> float | None:
    """The time that recent deliveries have usually added. Before there are any, about a month at most."""
    if (times := split_times(dataset)) is None:
        return None
    periods, ends = periods_of(times), np.full(deliveries.max() + 1, -np.inf)
    np.maximum.at(ends, deliveries, np.where(periods <= latest_believable(periods), periods, -np.inf))
    added = np.diff(np.maximum.accumulate(ends[np.isfinite(ends)]))
    if len(added) > 1 and dataset.gap.label_delay:  # the last delivery is only partly mature
        added = added[:-1]
    if len(added := added[added > 0][-_RECENT_DELIVERIES:]):
        return float(np.median(added))
    step = step_of(periods)
    span = np.ptp(periods[holdout]) + step
    return float(max(min(span, _MONTH) if dated else span / 3 // step * step, step))
