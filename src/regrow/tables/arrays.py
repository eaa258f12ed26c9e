"""Operations on Arrow columns that the other modules share, and their smallest types that lose nothing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ROWS_AT_ONCE = 1 << 18  # Small enough for scratch copies, and for the 32-bit offsets of a string array.
_MOST_THREADS = 8  # Each thread holds its own copies.
_WHOLE_TYPES = (np.int8, np.int16, np.int32)


def by_slices[Result](work: Callable[[slice], Result], rows: int) -> list[Result]:
    """`work` on each slice of this many rows, on several threads if Arrow itself uses several."""
    slices = [slice(start, start + ROWS_AT_ONCE) for start in range(0, rows, ROWS_AT_ONCE)]
    if len(slices) < 2:
        return list(map(work, slices))
    with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as pool:
        return list(pool.map(work, slices))


def is_among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`np.isin` for hashes, but faster, because it does not sort them."""
    return pc.is_in(values, pa.array(others)).to_numpy(zero_copy_only=False)


def may_contain(texts: pa.Array, characters: str) -> bool:
    """False only if no cell holds any of these ASCII characters. Much faster than a search by cell."""
    _, offsets, data = texts.buffers()
    if not len(texts) or data is None:
        return False
    ends = memoryview(offsets)[: 4 * (texts.offset + len(texts) + 1)].cast("i")
    content = bytes(memoryview(data)[ends[texts.offset] : ends[-1]])
    return any(ord(character) in content for character in characters)


def try_cast(texts: pa.Array, to: pa.DataType) -> pa.Array | None:
    """The cells as another type, or None if one does not convert."""
    try:
        texts[:32].cast(to)  # A failing cast is slow, as it describes every failure.
        return texts.cast(to)
    except pa.ArrowInvalid:
        return None


def null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    if not mask.true_count:
        return values
    return pc.if_else(mask, pa.nulls(1, values.type)[0], values)


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def compact(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """In one piece, since Arrow joins the pieces of a column whenever it takes rows from it."""
    if pa.types.is_string(column.type):
        coded = column.dictionary_encode().combine_chunks()
        codes = next(kind for kind in _WHOLE_TYPES if len(coded.dictionary) <= np.iinfo(kind).max)
        column = pa.chunked_array([coded.cast(pa.dictionary(pa.from_numpy_dtype(codes), pa.string()))])
    elif pa.types.is_float64(column.type):
        values = column.drop_null().to_numpy()
        for kind in (*_WHOLE_TYPES, np.float32):
            if _survives(values[:1000], kind) and _survives(values, kind):
                column = column.cast(pa.from_numpy_dtype(kind), safe=False)
                break
    return column if column.num_chunks == 1 else pa.chunked_array([column.combine_chunks()])


def widen(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        return column.cast(pa.string())
    return column.cast(pa.float64()) if is_numeric(column.type) else column


def widened(table: pa.Table) -> pa.Table:
    return pa.table(list(map(widen, table.columns)), table.column_names) if table.num_columns else table


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)


def _survives(values: np.ndarray, kind: type) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(values.astype(kind).astype(np.float64).view(np.int64), values.view(np.int64))
