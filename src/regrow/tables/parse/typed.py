"""Values that come with types of their own, reduced to the few flat Arrow types of a raw table."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import DataError
from regrow.tables import limits
from regrow.tables.kinds import ColumnType
from regrow.tables.names import clean_names, match_columns
from regrow.tables.parse.labels import spell_moment, spell_number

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
_PLAIN = frozenset({str, float, int, bool, type(None)})
_MOST_DIGITS = 38  # of a flat decimal
_DECLARED, _PERIOD = b"regrow.declared", b"regrow.period"


def plain_value(value: Any) -> Any:
    """A value of numpy or pandas as Python's own, a span of time as seconds, and any kind of NaN as None."""
    if type(value) is Decimal:
        return None if value.is_nan() else value
    if isinstance(value, np.float32 | np.float16):
        value = float(str(np.float32(value)))
    elif isinstance(value, np.datetime64 | np.timedelta64):
        import pandas as pd

        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value)
    elif isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float):
        return None if value != value else value
    if isinstance(value, datetime) and type(value) is not datetime and not getattr(value, "nanosecond", 0):
        return datetime.combine(value.date(), value.timetz())
    if isinstance(value, pa.MonthDayNano):  # A month is 30 days, as in SQL.
        return (value.months * 30 + value.days) * 86_400 + value.nanoseconds / 1e9
    return value / timedelta(seconds=1) if isinstance(value, timedelta) else value


def as_text(value: Any) -> str | None:
    """Text that parses to the same value, for a column that mixes types or has none that is flat."""
    if type(value) is str or (value := plain_value(value)) is None:
        return value
    if isinstance(value, float | Decimal):
        text = spell_number(str(value))
        return text + "0" if _LIKE_THOUSANDS(text) else text  # No setting can make 1234 of 1.2340.
    if isinstance(value, date):
        return value.isoformat() if getattr(value, "tzinfo", None) else spell_moment(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple | dict):
        return msgspec.json.encode(value, enc_hook=_inside_json).decode()
    return str(value)


def _inside_json(value: Any) -> Any:
    plain = plain_value(value)
    return as_text(value) if plain is value else plain


def column_of(values: Sequence[Any]) -> pa.ChunkedArray:
    """Python values as a flat column: of a type that holds them all without loss, or else as text."""
    kinds = set(map(type, values))
    if not kinds <= _PLAIN or (float in kinds and len(kinds - {type(None)}) > 1):
        values = [
            value if type(value) in _PLAIN and value == value else plain_value(value) for value in values
        ]
        kinds = set(map(type, values))
    kinds.discard(type(None))
    typed = None
    with suppress(OverflowError, ValueError):
        if kinds in ({str}, {bool}, {date}):
            typed = pa.array(values)
        elif kinds and kinds <= {int, float, Decimal}:
            typed = _numbers(values, kinds)
        elif all(issubclass(kind, date) for kind in kinds):
            typed = _moments(values)
    return _texts(values) if typed is None else pa.chunked_array([typed])


def _numbers(values: Sequence[Any], kinds: set[type]) -> pa.Array | None:
    if Decimal not in kinds:
        with suppress(OverflowError, pa.ArrowInvalid):  # Arrow refuses to round a whole number.
            return pa.array(values, pa.float64() if float in kinds else pa.int64())
    exact = [Decimal(str(value)) if isinstance(value, (int, float)) else value for value in values]
    if float not in kinds and all(value is None or value.is_finite() for value in exact):
        decimals = pa.array(exact)
        if pa.types.is_decimal128(decimals.type):
            return decimals.cast(pa.decimal128(_MOST_DIGITS, decimals.type.scale))
    # Long whole numbers may be ids, so they stay exact, as text.
    if any(value is not None and value.is_finite() and abs(value) > 2**53 for value in exact):
        return None
    return pa.array([None if value is None else float(value) for value in exact])


def _moments(values: Sequence[Any]) -> pa.Array | None:
    moments = [datetime(*day.timetuple()[:3]) if type(day) is date else day for day in values]
    zoned = {moment.tzinfo is not None for moment in moments if moment is not None}
    unit = "ns" if any(getattr(moment, "nanosecond", 0) for moment in moments) else "us"
    return pa.array(moments, pa.timestamp(unit, "UTC" if zoned.pop() else None)) if len(zoned) == 1 else None


def _texts(values: Sequence[Any]) -> pa.ChunkedArray:
    try:
        return pa.chunked_array([list(map(as_text, values))], pa.string())
    except UnicodeEncodeError as error:
        raise DataError(
            f"The cell {error.object!r:.60} holds half of a character (a lone surrogate). "
            "Fix the text where it was cut or decoded."
        ) from None


def flatten(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The flat type depends on the column's type alone, so that the parts of a file agree."""
    given = column.type
    if any(is_flat(given) for is_flat in _FLAT):
        return column
    if pa.types.is_dictionary(given):
        pieces = [flatten(pa.chunked_array([part.dictionary])).take(part.indices) for part in column.chunks]
        flat = flatten(pa.chunked_array([], given.value_type)).type
        return pa.chunked_array([piece for part in pieces for piece in part.chunks], flat)
    if pa.types.is_run_end_encoded(given):
        return flatten(pc.run_end_decode(column))
    if pa.types.is_large_string(given) or pa.types.is_string_view(given) or pa.types.is_null(given):
        return column.cast(pa.string())
    if pa.types.is_float16(given):
        return column.cast(pa.float32())
    if pa.types.is_decimal(given) and given.precision <= _MOST_DIGITS:
        return column.cast(pa.decimal128(given.precision, given.scale))
    if pa.types.is_duration(given):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[given.unit]
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if pa.types.is_interval(given):
        return pa.chunked_array([list(map(plain_value, column.to_pylist()))], pa.float64())
    if pa.types.is_time(given):
        column = column.cast(pa.time64("us"), safe=False)
    if getattr(given, "extension_name", "").startswith("pandas."):  # Its storage holds only bare ordinals.
        return _texts(given.to_pandas_dtype().__from_arrow__(column).astype(object))
    return _texts(column.to_pylist())


def flat_table(
    names: Sequence[str],
    columns: Sequence[pa.ChunkedArray],
    source: str,
    fields: Sequence[pa.Field] | None = None,
) -> pa.Table:
    """A table with clean names and flat columns, within the limits. `fields` are as the source stored them."""
    limits.check_columns(len(names), source)
    fields = fields or [pa.field("", column.type) for column in columns]
    flat, described = [], []
    for name, column, field in zip(clean_names(names), columns, fields, strict=True):
        column = _with_pandas_type(column, field)
        metadata = {_PERIOD: (field.metadata or {}).get(_PERIOD) or getattr(column.type, "freq", None)}
        column = flatten(column)
        is_text = pa.types.is_string(column.type)
        may_be_large = is_text and column.nbytes > limits.MAX_CELL
        if may_be_large and (pc.max(pc.binary_length(column)).as_py() or 0) > limits.MAX_CELL:
            raise limits.cell_too_large(source)
        metadata[_DECLARED] = declared(field) or ("text" if is_text else None)
        flat.append(column)
        described.append(
            pa.field(name, column.type, metadata={key: metadata[key] for key in metadata if metadata[key]})
        )
    return pa.table(flat, schema=pa.schema(described))


def declared(field: pa.Field) -> str | None:
    """What a typed source declared beyond a column's flat type: that it is a "category", or "text"."""
    if pa.types.is_dictionary(field.type):
        return "category"
    return (field.metadata or {}).get(_DECLARED, b"").decode() or None


def period_of(field: pa.Field) -> str | None:
    """The frequency of a column that Arrow held as periods. Years need none: as text they are numbers already."""
    step = (field.metadata or {}).get(_PERIOD, b"").decode()
    return step if step and not step.startswith(("Y", "A")) else None


def ordinals(periods: pa.ChunkedArray, step: str) -> pa.ChunkedArray:
    """Periods as numbers: the count of steps since 1970."""
    import pandas as pd

    distinct = pc.unique(periods).drop_null()
    return pa.array(pd.PeriodIndex(distinct.to_pylist(), freq=step).asi8).take(pc.index_in(periods, distinct))


def with_ordinals(cells: pa.Table, types: Mapping[str, ColumnType]) -> pa.Table:
    """Convert the periods that `types` lists as numbers now, because the store does not keep their frequency."""
    for wanted, name in match_columns(types, cells.column_names).items():
        if types[wanted] == "number" and (step := period_of(cells.field(name))):
            cells = cells.set_column(cells.column_names.index(name), name, ordinals(cells[name], step))
    return cells


def stored_fields(schema: pa.Schema) -> list[pa.Field]:
    """Parquet keeps only categories of text as such; of the others, pandas leaves metadata."""
    notes = (schema.pandas_metadata or {}).get("columns", [])
    categories = {note.get("field_name") for note in notes if note.get("pandas_type") == "categorical"}
    return [_as_category(field) if field.name in categories else field for field in schema]


def _as_category(field: pa.Field) -> pa.Field:
    return field.with_metadata({**(field.metadata or {}), _DECLARED: b"category"})


def _with_pandas_type(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    """Arrow knows periods and intervals only once pandas has converted one in this process."""
    if not (field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas."):
        return column
    import pandas as pd

    pa.array(pd.array([], "period[D]"))
    return column.cast(pa.ipc.read_schema(pa.schema([field]).serialize()).field(0).type)
