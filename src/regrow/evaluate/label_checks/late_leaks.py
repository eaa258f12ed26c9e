"""Finds a column that has begun to give the target away. One that always told as much does not count."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from regrow.checks.leaks import explained_by, leaks_by_sum
from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.tables.arrays import widen

_LEAST_CASES, _WANTED_CASES = 20, 200
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 2000, 50_000, 2_000_000
_STRONG = 0.85
"""The share of the target that an honest column may explain, where it has no past to go by."""
_SINGLED_OUT, _LARGEST_CLASS = 0.3, 0.7


def leak_sample(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """As many of these rows as the search needs; shuffled, so that their order cannot make ties look alike."""
    most = int(np.clip(_MOST_CELLS / dataset.columns.num_columns, _FEWEST_ROWS, _MOST_ROWS))
    rows = np.random.default_rng(0).choice(rows, min(len(rows), most), replace=False)
    cases = max(count_minority(dataset.target[rows]), 1)
    return rows[: max(_WANTED_CASES * len(rows) // cases, _FEWEST_ROWS)]


def find_late_leak(earlier: Sequence[Dataset], now: Dataset) -> str | None:
    """A column, or a sum of columns, that tells far more of the target now than in any of the earlier sets of rows."""
    earlier = [rows for rows in earlier if count_minority(rows.target) >= _LEAST_CASES]
    if not earlier or (cases := count_minority(now.target)) < _LEAST_CASES:
        return None
    now = now.widened()
    target = _comparable(now)
    # What is left unexplained must shrink this many times. Numbers are explained more easily than classes.
    factor = 4 if now.classes else 10
    for name in now.columns.column_names:
        left = 1 - _explained(now.columns[name], target, now.classes)
        if left * factor < 1:
            before = 1 - max(_explained_before(rows, name) for rows in earlier)
            beyond_chance = before - left > 4 * np.sqrt(max(before, 0) / cases)
            if before >= 1 - _STRONG and left * factor < before and beyond_chance:
                return name
        share = _singled_out(now, name, 0.98, _LEAST_CASES)
        if share > _SINGLED_OUT and all(_singled_out(rows, name, 0.85, 5) < share / 4 for rows in earlier):
            return name
    parts = [] if now.classes else [leak.column for leak in leaks_by_sum(now, now.columns.column_names)]
    if parts and not any(list(leaks_by_sum(rows.widened(), parts)) for rows in earlier):
        return " + ".join(parts)
    return None


def count_minority(target: np.ndarray) -> int:
    """How many rows do not have the commonest label."""
    return len(target) - int(np.unique(target, return_counts=True)[1].max(initial=0))


def _comparable(dataset: Dataset) -> np.ndarray:
    return dataset.target if dataset.classes else ranks(dataset.target)


def _explained(column: pa.ChunkedArray, target: np.ndarray, classes: int) -> float:
    """A date follows any trend in the target, so only its being there counts."""
    return explained_by(column.is_null() if pa.types.is_timestamp(column.type) else column, target, classes)


def _explained_before(rows: Dataset, name: str) -> float:
    if (column := widen(rows.columns[name])).null_count == len(column):
        return _STRONG
    return _explained(column, _comparable(rows), rows.classes)


def _singled_out(rows: Dataset, name: str, purity: float, least: int) -> float:
    """The largest share of a class that has values of its own. Values seen in few rows count as one."""
    if not rows.classes:
        return 0
    codes = widen(rows.columns[name]).dictionary_encode("encode").combine_chunks().indices.to_numpy()
    is_common = np.bincount(codes) >= least
    values = (is_common.cumsum() * is_common)[codes]
    cells = values * rows.classes + rows.target.astype(np.intp)
    counts = np.bincount(cells, minlength=(values.max() + 1) * rows.classes).reshape(-1, rows.classes)
    is_own = (counts >= least) & (counts >= purity * counts.sum(axis=1, keepdims=True))
    sizes = counts.sum(axis=0)
    # In a class that holds most rows, values of its own are no surprise.
    shares = (counts * is_own).sum(axis=0) / sizes.clip(1) * (sizes <= _LARGEST_CLASS * len(rows))
    return float(shares.max())
