"""Finds columns that leak the target.

A leak is sure only when the column is the target in another form. A column that merely decides the target
may be a real cause. Only the user can tell, so such a leak is doubtful.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from regrow.checks.limits import is_serial
from regrow.checks.values import finite, numbers, ranks
from regrow.datasets.dataset import Dataset
from regrow.figures import percent
from regrow.sampling import sample_rows

_LEAST_ROWS = 30
_LEAST_CASES = 10
_SAMPLE_CELLS = 2_000_000


class Leak(Struct, frozen=True):
    column: str
    sure: bool
    reason: str
    """A sentence that names the column."""


def find_leaks(dataset: Dataset) -> list[Leak]:
    """Suspect columns, the sure ones first."""
    names = dataset.columns.column_names
    weighted = np.flatnonzero(dataset.has_weight())
    rows = weighted[
        sample_rows(len(weighted), int(np.clip(_SAMPLE_CELLS / max(len(names), 1), 4000, 50_000)))
    ]
    # Shuffled, so that the order of the file cannot make tied values look alike.
    sample = dataset.take(np.random.default_rng(0).permutation(rows)).widened()
    if len(sample) < _LEAST_ROWS:
        return []
    if len(sample) - np.unique(sample.target, return_counts=True)[1].max() < _LEAST_CASES:
        return []
    target = sample.target if sample.classes else ranks(sample.target)
    found = {}
    for name in names:
        suspicions = [*_by_missing_values(name, sample, target), *_by_values(name, sample, target)]
        if suspicions:
            found[name] = max(suspicions, key=lambda leak: leak.sure)
    if not sample.classes:
        others = [name for name in names if name not in found or not found[name].sure]
        found |= {leak.column: leak for leak in leaks_by_sum(sample, others)}
    leaks = sorted(found.values(), key=lambda leak: not leak.sure)
    if sum(leak.sure for leak in leaks) == len(names):  # no feature would be left
        return [Leak(leak.column, False, leak.reason) for leak in leaks]
    return leaks


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return abs(float(np.corrcoef(first, second)[0, 1])) if np.ptp(first) and np.ptp(second) else 0.0


def explained_by(column: pa.ChunkedArray, target: np.ndarray, classes: int) -> float:
    """The share of the target's variation that a column explains, in any shape.

    Sorted by a predictive column, neighbours have similar targets. Nothing is fitted, so nothing overfits.
    """
    ordered = target[pc.sort_indices(column).to_numpy()]
    if classes:
        shares = np.bincount(target.astype(int)) / len(target)
        return float(1 - np.mean(ordered[1:] != ordered[:-1]) / (1 - shares @ shares))
    return float(1 - np.mean(np.diff(ordered) ** 2) / (2 * target.var()))


def _by_missing_values(name: str, sample: Dataset, target: np.ndarray) -> Iterator[Leak]:
    column = sample.columns[name]
    if not _LEAST_CASES <= column.null_count <= len(column) - _LEAST_CASES:
        return
    missing = column.is_null().to_numpy()
    for state, rows in (("empty", missing), ("filled", ~missing)):
        if sample.classes:
            label = np.bincount(target[rows].astype(int)).argmax()
            expected = target == label
        else:
            expected = target >= np.sort(target)[-rows.sum()]
        hits = np.sum(rows & expected)
        purity, coverage = hits / rows.sum(), hits / expected.sum()
        # Among the commonest class, a pure group of rows is no surprise.
        if expected.mean() > 0.6 and coverage < 0.995:
            continue
        which = "one class" if sample.classes else "the highest targets"
        if _correlation(rows.astype(float), expected.astype(float)) > 0.98:
            yield Leak(name, True, f"{name!r} gives the target away: it is {state} just for {which}.")
        elif purity > 0.98 and 0.3 < coverage < 0.995 and hits >= 2 * _LEAST_CASES:
            sure = bool(purity > 0.999 and coverage > 0.5 and hits >= 10 * _LEAST_CASES)
            gives = "gives" if sure else "may give"
            yield Leak(name, sure, f"{name!r} {gives} the target away: it is {state} only for {which}.")


def _by_values(name: str, sample: Dataset, target: np.ndarray) -> Iterator[Leak]:
    column = sample.columns[name]
    explained = explained_by(column, target, sample.classes)
    values = numbers(column) if pa.types.is_floating(column.type) else None
    share = f"{percent(min(explained, 0.99))} or more" if explained > 0.99 else percent(explained)
    if explained > 0.5 and _restates_target(column, values, sample):
        yield Leak(name, True, f"{name!r} is the target in another form.")
    elif (
        explained > max(0.1, 5 / np.sqrt(len(target))) and name not in sample.words and _is_id(column, values)
    ):
        reason = f"{name!r} looks like an id, yet it tracks the target ({share} of its variation)."
        # Numbers that count may be years or days. Drafting leaves out those that only number the rows.
        yield Leak(name, explained > 0.5 and values is None, reason)
    elif explained > (0.85 if sample.classes else 0.95):
        reason = f"{name!r} alone explains {share} of the target."
        yield Leak(name, False, reason)


def _is_id(column: pa.ChunkedArray, values: np.ndarray | None) -> bool:
    if values is not None:
        return is_serial(finite(values))
    return not pa.types.is_timestamp(column.type) and pc.count_distinct(column).as_py() > 0.9 * len(column)


def _restates_target(column: pa.ChunkedArray, values: np.ndarray | None, sample: Dataset) -> bool:
    target = sample.target
    if sample.classes and pc.count_distinct(column, mode="all").as_py() <= sample.classes:
        return explained_by(column, target, sample.classes) > 0.94
    if values is None or len(finite(values)) < 0.5 * len(values):
        return False
    present = np.isfinite(values)
    values, target = values[present], target[present]
    if sample.classes:  # the label with a little noise on it
        labels = target.astype(int)
        means = np.bincount(labels, values) / np.bincount(labels).clip(1)
        return (
            _correlation(values, means[labels]) > 0.99
            and explained_by(column, sample.target, sample.classes) > 0.9
        )
    return _correlation(values, target) > 0.99999 or _correlation(ranks(values), ranks(target)) > 0.999999


def leaks_by_sum(sample: Dataset, names: list[str]) -> Iterator[Leak]:
    """A few columns that add up to the target, as parts do to a total."""
    columns = {name: sample.columns[name][:2000] for name in names}
    names = [n for n, c in columns.items() if pa.types.is_floating(c.type) and c.null_count < 0.1 * len(c)]
    if not 2 <= len(names) <= 300:
        return
    target = sample.target[:2000]
    matrix = np.column_stack([*(numbers(columns[name]) for name in names), np.ones(len(target))])
    whole = np.isfinite(matrix).all(axis=1)
    if whole.sum() < 3 * len(names):
        return
    weights = np.linalg.lstsq(matrix[whole], target[whole])[0][:-1]
    parts = np.flatnonzero(np.abs(weights) > 0.01)
    total = matrix[whole][:, parts] @ np.sign(weights[parts])
    if 2 <= len(parts) <= 6 and np.std(total - target[whole]) < 1e-3 * target.std():
        listed = " and ".join(repr(names[part]) for part in parts)
        for part in parts:
            yield Leak(names[part], False, f"{listed} add up to the target.")
