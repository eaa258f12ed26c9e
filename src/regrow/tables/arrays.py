"""Small operations on Arrow arrays that the readers and parsers share."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ROWS_AT_ONCE = 1 << 18  # Small enough for scratch copies, and for the 32-bit offsets of a string array.
_MOST_THREADS = 8  # Each thread holds its own copies.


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
