"""Splitting rows: the holdout, the folds and samples. Copies of a row always stay on one side of a split."""

from dataclasses import replace

import numpy as np

from regrow.datasets.copies import last_copies
from regrow.datasets.dataset import Dataset
from regrow.datasets.periods import periods_of
from regrow.errors import DataError
from regrow.tables.kinds import Task

Split = tuple[np.ndarray, np.ndarray]
"""The positions of the training rows, and of the validation or holdout rows."""

FOLDS, _FORWARD_FOLDS = 5, 3
_FIRST_VALIDATION_AT = 0.55
_HELD_GROUPS, _FEW_SHARED = 1 / 3, 0.1
MIN_ROWS = 20
MIN_QUERIES = 5
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# LightGBM's own limits for ranking.
_MAX_GRADE = 30
_MAX_QUERY_ROWS = 10_000


def require_learnable(task: Task, target: np.ndarray, groups: np.ndarray | None) -> None:
    """Raises DataError unless a model can be trained and evaluated on these labels."""
    if len(target) < MIN_ROWS:
        raise DataError(
            f"Too few rows to learn from: {len(target)} with a label, and at least {MIN_ROWS} are needed. "
            "Add more rows."
        )
    if not (np.abs(target) < 1e30).all():  # LightGBM holds labels in single precision.
        raise DataError("The target holds a value that is infinite or beyond 1e30. Correct or remove it.")
    if target.min() == target.max():
        what = "only one class" if task in ("binary", "multiclass") else f"only one value, {target[0]:g}"
        raise DataError(f"The target has {what}, so there is nothing to learn. Add rows with other outcomes.")
    if task == "ranking":
        require_rankable(target, groups)
        if groups is not None and (queries := len(np.unique(groups))) < MIN_QUERIES:
            raise DataError(f"Ranking needs at least {MIN_QUERIES} queries; there are {queries}. Add more.")


def require_rankable(target: np.ndarray, groups: np.ndarray | None) -> None:
    if groups is None:
        raise DataError("Ranking needs to know each row's query. Name the column with --group.")
    odd = target[(target < 0) | (target > _MAX_GRADE) | (target != np.floor(target))]
    if len(odd):
        raise DataError(
            f"A ranking target holds whole grades from 0 to {_MAX_GRADE}, not {odd[0]:g}. "
            "Turn it into grades, or use the regression task."
        )
    if (largest := np.unique(groups, return_counts=True)[1].max()) > _MAX_QUERY_ROWS:
        raise DataError(f"One query has {largest:,} rows; the limit is {_MAX_QUERY_ROWS:,}. Split it up.")


def cut_holdout(dataset: Dataset, share: float, seed: int) -> Split:
    """The latest periods if times differ; otherwise a stratified draw of whole groups.

    The holdout has rows. The training part has none if the gap leaves none, or if there is a lone row or query.
    """
    if (times := split_times(dataset)) is not None:
        return cut_at(dataset, holdout_start(dataset, times, share), np.inf, seed)
    in_holdout = _positions(dataset, seed) >= 1 - share
    if not in_holdout.any():
        in_holdout[:] = True
    return np.flatnonzero(~in_holdout), np.flatnonzero(in_holdout)


def holdout_start(dataset: Dataset, times: np.ndarray, share: float) -> float:
    """The start of the period from which on the rows are about this share of those outside the gap."""
    starts, ordered = np.unique(periods_of(times))[1:], np.sort(times)
    later = len(times) - ordered.searchsorted(starts)
    earlier = ordered.searchsorted(dataset.gap.last_known(starts), "right")
    return float(starts[::-1][np.abs(later / (later + earlier) - share)[::-1].argmin()])


def cut_at(dataset: Dataset, start: float, end: float, seed: int) -> Split:
    """The rows that were known when `start` had to be scored, and the rows from then until `end`.

    Groups stay apart. If too few are new by then, some others are drawn to be held out, and leave the training rows.
    """
    times, groups = split_times(dataset), dataset.groups
    times = dataset.times if times is None else times
    assert times is not None
    training = np.flatnonzero(times <= dataset.gap.last_known(start))
    later = np.flatnonzero((times >= start) & (times < end))
    if groups is None or not np.ptp(groups) or not len(later):
        return training, later
    codes, sizes = np.unique(groups[later], return_counts=True)
    known, counts = np.unique(groups[training], return_counts=True)
    is_new = ~np.isin(codes, known)
    order = np.lexsort((np.random.default_rng(seed).random(len(codes)), ~is_new))
    needed = sizes[order].cumsum().searchsorted(_HELD_GROUPS * len(later)) + 1
    held = codes[order[: max(needed, is_new.sum())]]
    if counts[np.isin(known, codes)].sum() < _FEW_SHARED * len(training):  # all of them cost next to nothing
        held = codes
    return training[~np.isin(groups[training], held)], later[np.isin(groups[later], held)]


def make_folds(dataset: Dataset, seed: int, count: int | None = None) -> list[Split]:
    """Folds that run forward in time, the latest first. Where those do not fit, they keep entities apart."""
    if count == 1:
        return make_folds(dataset, seed)[:1]
    times = split_times(dataset)
    if times is not None and (forward := _forward_folds(dataset, times, seed, count or _FORWARD_FOLDS)):
        return forward
    if dataset.groups is not None or dataset.entities is not None or not dataset.gap.length:
        dataset = replace(
            dataset, times=None, groups=dataset.entities if dataset.groups is None else dataset.groups
        )
    parts = fold_numbers(dataset, seed, count or FOLDS)
    if not np.ptp(parts):
        return [(np.arange(len(dataset)), np.arange(len(dataset)))]
    return [(np.flatnonzero(parts != part), np.flatnonzero(parts == part)) for part in np.unique(parts)[::-1]]


def fold_numbers(dataset: Dataset, seed: int, count: int = FOLDS) -> np.ndarray:
    """For each row, one of `count` parts: periods of time, or else stratified sets of whole groups."""
    times = split_times(dataset)
    if times is not None:
        edges = np.quantile(times, np.arange(1, count) / count, method="lower")
        parts = np.searchsorted(edges, times)
        if np.bincount(parts).max() <= len(parts) / 2:
            return parts
    return np.minimum(_positions(dataset, seed) * count, count - 1).astype(np.intp)


def sample(dataset: Dataset, rows: int, seed: int) -> Dataset:
    """About this many rows. Queries stay whole; rare classes are kept, with weights that undo the bias."""
    if rows >= len(dataset):
        return dataset
    random, share = np.random.default_rng(seed), rows / len(dataset)
    if dataset.queries is not None:
        # A random odd multiplier shuffles the codes, with no sort.
        shuffled = (dataset.queries + 1).astype(np.uint64) * (random.integers(2**64, dtype=np.uint64) | 1)
        shuffled = (shuffled ^ shuffled >> 32) * _MIXER
        return dataset.take(np.flatnonzero(shuffled <= np.partition(shuffled, rows)[rows]))
    draws = random.random(len(dataset), dtype=np.float32)
    if not dataset.classes:
        return dataset.take(np.flatnonzero(draws < share))
    labels = dataset.target.astype(np.int32)
    floor = max(rows / (5 * dataset.classes), 10)
    chances = np.clip(floor / np.maximum(np.bincount(labels), 1), share, 1).astype(np.float32)
    taken = dataset.take(np.flatnonzero(draws < chances[labels]))
    if chances.min() == chances.max():
        return taken
    weights = share / chances[taken.target.astype(np.intp)].astype(float)
    return replace(taken, weights=weights * taken.row_weights)


def split_times(dataset: Dataset) -> np.ndarray | None:
    """The times to split by, if any differ. A query has the time of its last row. A missing time is the oldest."""
    times = dataset.times
    if times is None or np.isnan(times).all():
        return None
    times = np.nan_to_num(times, nan=np.nanmin(times))
    if dataset.queries is not None:
        queries = np.unique(dataset.queries, return_inverse=True)[1]
        latest = np.full(queries.max() + 1, -np.inf)
        np.maximum.at(latest, queries, times)
        times = latest[queries]
    return times if times.min() < times.max() else None


def boundary(periods: np.ndarray, share: float) -> float:
    """The start of the period that has about this share of the rows before it. Some are, unless there is one."""
    distinct, counts = np.unique(periods, return_counts=True)
    if len(distinct) == 1:
        return distinct[0]
    return distinct[1 + np.abs(counts.cumsum()[:-1] - share * len(periods)).argmin()]


def _forward_folds(dataset: Dataset, times: np.ndarray, seed: int, count: int) -> list[Split]:
    folds, end, periods = [], np.inf, periods_of(times)
    for share in np.linspace(1, _FIRST_VALIDATION_AT, count + 1)[1:]:
        training, validation = cut_at(dataset, start := boundary(periods, share), end, seed)
        if len(validation) and len(training) >= len(times) / 10 and np.ptp(dataset.target[training]) > 0:
            folds.append((training, validation))
            end = start
    return folds if sum(len(validation) for _, validation in folds) >= len(times) / 50 else []


def _positions(dataset: Dataset, seed: int) -> np.ndarray:
    """A random position from 0 to 1 for each row, shared within a group and spread evenly within a stratum.

    A stratum's first group is at 0 and its last at 1, so a rare class reaches both sides of any split.
    """
    strata = _strata(dataset)
    units, sizes = np.arange(len(dataset)), np.ones(len(dataset), np.intp)
    if (together := _together(dataset)) is not None:
        of_rows, (_, units, sizes) = strata, np.unique(together, return_inverse=True, return_counts=True)
        strata = np.zeros(len(sizes), of_rows.dtype)
        if dataset.classes or dataset.groups is None:
            np.maximum.at(strata, units, of_rows)
    if len(sizes) < 2 or np.bincount(strata).max() < 2:
        strata = np.zeros_like(strata)
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.argsort(strata[order], kind="stable")]
    positions = np.empty(len(sizes))
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        before = sizes[members].cumsum() - sizes[members]
        positions[members] = before / before.max(initial=1)
    return positions[units]


def _together(dataset: Dataset) -> np.ndarray | None:
    """A code for each set of rows that no split may separate: a group, or the copies of a row."""
    if dataset.queries is not None:
        return dataset.queries
    groups, last = dataset.groups, last_copies(dataset)
    if groups is not None and np.ptp(groups):
        return groups[last]
    return last if (last != np.arange(len(last))).any() else None


def _strata(dataset: Dataset) -> np.ndarray:
    """Classes, numbered from the commonest to the rarest; or bins of a numeric target."""
    if dataset.classes:
        labels = dataset.target.astype(np.intp)
        return np.argsort(np.argsort(-np.bincount(labels))).astype(np.uint16)[labels]
    bins = min(10, len(dataset) // 50)
    edges = np.quantile(dataset.target, np.arange(1, bins) / bins) if bins > 1 else []
    return np.searchsorted(edges, dataset.target).astype(np.uint16)
