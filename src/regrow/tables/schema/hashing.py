"""Hashes of rows. They are stored, so they must not change with a release of regrow or of a library."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow import sql
from regrow.tables.arrays import by_slices, widened
from regrow.tables.names import fold

_SAMPLE = 20_000
_NULL = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(table: pa.Table) -> np.ndarray:
    """A uint64 for each row, from its column names and values but not from the columns' order."""
    names = sorted(table.column_names, key=fold)
    seed = int.from_bytes(hashlib.sha256("\x1f".join(map(fold, names)).encode()).digest()[:8])
    hashes = np.full(len(table), seed, np.uint64)

    def mix_in(rows: slice) -> None:
        part, texts = hashes[rows], []
        for column in table[rows].select(names).columns:
            if pa.types.is_floating(column.type):
                _mix(part, column.cast(pa.float64()).fill_null(np.nan).to_numpy().view(np.uint64))
            elif pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type):
                whole = column.cast(pa.int64(), safe=False).fill_null(int(_NULL.astype(np.int64)))
                _mix(part, whole.to_numpy().view(np.uint64))
            else:
                texts.append(column.cast(pa.string()))
        if texts:
            _mix(part, text_hashes(pc.binary_join_element_wise(*texts, "\x1f", null_handling="replace")))

    by_slices(mix_in, len(table))
    return hashes


def text_hashes(texts: pa.ChunkedArray) -> np.ndarray:
    """A uint64 for each text; 0 for null."""
    return np.concatenate([np.empty(0, np.uint64), *by_slices(lambda rows: _md5(texts[rows]), len(texts))])


def _md5(texts: pa.ChunkedArray) -> np.ndarray:
    indexes: np.ndarray | slice = slice(None)
    if len(pc.unique(texts[:_SAMPLE])) < 0.95 * _SAMPLE < len(texts):  # Hash each distinct text once.
        coded = texts.dictionary_encode(null_encoding="encode").combine_chunks()
        texts, indexes = coded.dictionary, coded.indices.to_numpy()
    with sql.connect() as connection:
        connection.register("texts", pa.table({"text": texts}))
        hashed = connection.sql("SELECT coalesce(md5_number_lower(text), 0)::UBIGINT FROM texts")
        return hashed.to_arrow_table()[0].to_numpy()[indexes]


def table_digest(table: pa.Table) -> str:
    """A hash of parsed rows that does not depend on their order."""
    sums = by_slices(lambda rows: int(row_hashes(widened(table[rows])).sum()), len(table))
    return f"{len(table)}-{sum(sums) % 2**64:016x}"


def _mix(hashes: np.ndarray, values: np.ndarray) -> None:
    """Fold values into the hashes in place, with SplitMix64's finaliser."""
    hashes += _NULL
    hashes ^= values
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(multiplier)
    hashes ^= hashes >> np.uint64(31)
