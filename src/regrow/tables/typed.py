"""Values that come with types of their own, reduced to the few flat Arrow types of a raw table."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables import limits
from regrow.tables.labels import spell_moment, spell_number
from regrow.tables.names import clean_names

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}").fullmatch
_FLAT = (
    pa.types.is_string,
    pa.types.is_integer,
    pa.types.is_float64,
    pa.types.is_float32,
    pa.types.is_boolean,
    pa.types.is_timestamp,
    pa.types.is_date32,
    pa.types.is_decimal128,
)


def plain_value(value: Any) -> Any:
    """A value of numpy or pandas as Python's own."""
    if isinstance(value, np.generic):
        if isinstance(value, np.float32 | np.float16):
            return float(str(np.float32(value)))
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = value.astype(f"{value.dtype.char}8[us]")
        value = value.item()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime) and type(value) is not datetime:
        return datetime.combine(value.date(), value.timetz())
    return value.total_seconds() if isinstance(value, timedelta) else value


def as_text(value: Any) -> str | None:
    """Text that parses to the same value, for a column that mixes types."""
    if type(value) is str:
        return value
    value = value.tolist() if isinstance(value, np.ndarray) else plain_value(value)
    if value is None or value != value:
        return None
    if isinstance(value, float):
        text = spell_number(repr(value))
        return text + "0" if _LIKE_THOUSANDS(text) else text  # No setting can make 1234 of 1.2340.
    if isinstance(value, date):
        return value.isoformat() if getattr(value, "tzinfo", None) else spell_moment(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | tuple | dict):
        return msgspec.json.encode(value, enc_hook=as_text).decode()
    return str(value)


def column_of(values: Sequence[Any]) -> pa.ChunkedArray:
    """Python values as a column: of their own type if they share a simple one, else as text."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) == 1 and kinds <= {str, float, bool}:
        return pa.chunked_array([pa.array(values)])
    return pa.chunked_array([pa.array([as_text(value) for value in values], pa.string())])


def flatten(column: pa.ChunkedArray) -> pa.ChunkedArray:
    given = column.type
    if any(is_flat(given) for is_flat in _FLAT):
        return column
    if pa.types.is_dictionary(given):
        decoded = [flatten(pa.chunked_array([part.dictionary])).take(part.indices) for part in column.chunks]
        pieces = [piece for part in decoded for piece in part.chunks]
        return pa.chunked_array(pieces) if pieces else pa.chunked_array([], pa.string())
    if pa.types.is_large_string(given) or pa.types.is_string_view(given) or pa.types.is_null(given):
        return column.cast(pa.string())
    if pa.types.is_float16(given):
        return column.cast(pa.float32())
    if pa.types.is_duration(given):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[given.unit]
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    return pa.chunked_array([[as_text(value) for value in column.to_pylist()]], pa.string())


def flat_table(names: Sequence[str], columns: Sequence[pa.ChunkedArray], source: str) -> pa.Table:
    """A table with clean names and flat columns, within the limits."""
    limits.check_columns(len(names), source)
    flat = [flatten(column) for column in columns]
    for column in flat:
        may_be_large = pa.types.is_string(column.type) and column.nbytes > limits.MAX_CELL
        if may_be_large and (pc.max(pc.binary_length(column)).as_py() or 0) > limits.MAX_CELL:
            raise limits.cell_too_large(source)
    return pa.table(flat, names=clean_names(names))
