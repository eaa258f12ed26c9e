"""Finding duplicate rows. A model that trained on one copy would score too well on another."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.datasets.dataset import Dataset
from regrow.sampling import sample_rows
from regrow.tables.arrays import is_among, is_numeric
from regrow.tables.schema.hashing import row_hashes

_COLUMNS_AT_ONCE = 8
_COMMON_SHARE, _COMMON_ROWS = 0.02, 10
_FEW_COPIES = 3
_SPARSE = 20
"""Where the columns allow this many times more rows than there are, rows are seldom equal by chance."""
_CORRECTED = 1 / 3
"""Copies may differ in their labels this often, as a share of how often unrelated rows do."""
_FINE_LABELS = 0.01
"""Labels that agree by chance less often than this can tell true copies from rows that are equal by chance."""


def last_copies(dataset: Dataset) -> np.ndarray:
    """For each row the position of its last copy, which for most rows is its own.

    Copies have the same features, time and group. Rows can also be equal by chance, and then they are not copies:
    a table of a few small categories repeats itself, and so does a common row, such as one of zeros.
    """
    own = np.arange(len(dataset))
    if not dataset.columns.num_columns:
        return own
    columns = [*_time_and_group(dataset), *dataset.columns.columns]
    rows, hashes = _repeated_rows(columns, own)
    if not len(rows):
        return own
    last = own.copy()
    last[rows] = rows[last_equal(hashes)]
    distinct = np.flatnonzero(last == own)
    if not _allows(columns, distinct, _SPARSE * len(distinct)):
        return own
    sizes = np.bincount(last)[last]
    is_copy = (sizes > 1) & (sizes <= max(_COMMON_SHARE * len(own), _COMMON_ROWS))
    earlier = np.flatnonzero(is_copy & (last != own))
    if not len(earlier):
        return own
    shares = np.unique(dataset.target[is_copy], return_counts=True)[1] / is_copy.sum()
    differing = np.mean(dataset.target[earlier] != dataset.target[last[earlier]])
    if differing > _CORRECTED * (1 - shares @ shares):  # many may be other cases with the same features
        is_sent_again = differing < 0.5 and _looks_sent_again(sizes, last[earlier])
        # Where the columns allow this many rows, not even one pair is equal by chance.
        if is_sent_again and _allows(columns, distinct, _SPARSE * len(distinct) ** 2):
            return np.where(is_copy, last, own)
        if shares @ shares > _FINE_LABELS:
            return own
        last[rows] = rows[last_equal(hashes ^ dataset.target[rows].astype(float).view(np.uint64))]
    return np.where(is_copy, last, own)


def last_equal(hashes: np.ndarray) -> np.ndarray:
    """For each hash, the last position at which it occurs."""
    codes = pa.array(hashes).dictionary_encode().indices.to_numpy()
    last = np.zeros(len(codes), np.intp)
    np.maximum.at(last, codes, np.arange(len(codes)))
    return last[codes]


def _time_and_group(dataset: Dataset) -> list[pa.ChunkedArray]:
    groups = dataset.groups
    if groups is not None:  # rows whose group is missing have a code each
        groups = np.where(np.bincount(groups)[groups] > 1, groups, -1)
    return [pa.chunked_array([role]) for role in (dataset.times, groups) if role is not None]


def _repeated_rows(columns: list[pa.ChunkedArray], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that equal another, and their hashes. In most tables, the first few columns leave none."""
    hashes = np.zeros(len(rows), np.uint64)
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        some = [
            _as_numbers(column if len(rows) == len(column) else column.take(rows))
            for column in columns[start : start + _COLUMNS_AT_ONCE]
        ]
        hashes = row_hashes(pa.table([hashes, *some], list(map(str, range(len(some) + 1)))))
        ordered = np.sort(hashes)
        is_repeated = is_among(hashes, np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
        rows, hashes = rows[is_repeated], hashes[is_repeated]
        if not len(rows):
            break
    return rows, hashes


def _as_numbers(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if is_numeric(column.type) or pa.types.is_timestamp(column.type):
        return column
    return column.dictionary_encode().combine_chunks().indices


def _looks_sent_again(sizes: np.ndarray, repeats: np.ndarray) -> bool:
    """An export repeats a row a few times, or in order and with new rows. Facts about a town repeat in other ways."""
    in_order = np.sum(np.diff(repeats) == 1) > len(repeats) / 2
    return bool(np.median(sizes) <= _FEW_COPIES or (in_order and sizes.min() == 1))


def _allows(columns: list[pa.ChunkedArray], distinct: np.ndarray, rows: int) -> bool:
    """Whether the columns' values could make this many different rows."""
    some, log_excess = distinct[sample_rows(len(distinct), 50_000)], np.log(float(rows))
    for column in columns:
        shares = pc.value_counts(column.take(some)).field("counts").to_numpy() / len(some)
        log_excess += shares @ np.log(shares)
        if log_excess < 0:
            return True
    return False
