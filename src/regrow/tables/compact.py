"""Parsed columns in the smallest types that lose nothing, and back in the usual ones."""

import numpy as np
import pyarrow as pa

_WHOLE_TYPES = (np.int8, np.int16, np.int32)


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
