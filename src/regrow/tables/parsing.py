"""Raw cells to typed values: float64 for numbers and booleans, timestamp[us] for dates, else strings."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import DataError
from regrow.tables.cells import CellReader, Value
from regrow.tables.dates import TIMESTAMP, Order, order_for, read_plain_dates, wall_clocks
from regrow.tables.kernels import in_one_piece, null_where
from regrow.tables.kinds import ColumnType
from regrow.tables.labels import irregular
from regrow.tables.missing import missing_numbers
from regrow.tables.numerals import Marks, marks_for, read_plain_numbers
from regrow.tables.options import DEFAULT_OPTIONS, Conventions, ReadOptions
from regrow.tables.raw import RawTable
from regrow.tables.typed import flatten

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "number": pa.float64(),
    "boolean": pa.float64(),
    "datetime": TIMESTAMP,
    "category": pa.string(),
    "text": pa.string(),
}
_NOUNS = {"number": "a number", "boolean": "true or false", "datetime": "a date"}
_ROWS_AT_ONCE = 1 << 18
_NO_ROWS = np.empty(0, np.int64)
_NO_FILE = Conventions()


@dataclass(frozen=True)
class Parsed:
    values: pa.ChunkedArray
    bad: np.ndarray  # positions of the cells that are neither missing nor readable; null in `values`


def parse_column(
    raw: RawTable, name: str, kind: ColumnType, options: ReadOptions = DEFAULT_OPTIONS
) -> Parsed:
    """A cell's value depends on the cell, the conventions and the options, never on the other rows."""
    reader = _reader(name, kind, raw.conventions, options)
    column = raw.cells.column(name)
    pieces, bad = [], [_NO_ROWS]
    for start in range(0, len(column), _ROWS_AT_ONCE):
        cells = in_one_piece(flatten(column[start : start + _ROWS_AT_ONCE]))
        try:
            values, unreadable = _parse(cells, reader)
        except DataError as error:
            raise DataError(f"{raw.source}, column {name!r}: {error}") from None
        pieces.append(values)
        bad.append(unreadable + start)
    return Parsed(pa.chunked_array(pieces, ARROW_TYPES[kind]), np.concatenate(bad))


def parse_value(value: object, kind: ColumnType, options: ReadOptions = DEFAULT_OPTIONS) -> Value:
    """One Python value, as `parse_column` reads it. DataError if it is unreadable."""
    if kind == "number" and type(value) is float and not options.missing:
        return value if value == value else None
    try:
        return _reader("", kind, _NO_FILE, options).read(value)
    except DataError:
        raise
    except ValueError:
        raise DataError(f"{value!r} is not {_NOUNS.get(kind, 'text')}.") from None


def _reader(name: str, kind: ColumnType, conventions: Conventions, options: ReadOptions) -> CellReader:
    marks = marks_for(name, conventions, options) if kind == "number" else _ANY_MARKS
    order = order_for(name, conventions, options) if kind == "datetime" else _ANY_ORDER
    return CellReader(kind, options, marks, order)


_ANY_MARKS, _ANY_ORDER = Marks(), Order()


def _parse(cells: pa.Array, reader: CellReader) -> tuple[pa.Array, np.ndarray]:
    """Kernels read what they can. Each distinct cell that they leave null is then read in Python."""
    values = _in_bulk(cells, reader)
    bad = _NO_ROWS
    if values.null_count > cells.null_count:
        left = pc.and_(values.is_null(), cells.is_valid())
        rest, unreadable = _one_by_one(cells.filter(left), reader)
        values = rest if len(rest) == len(cells) else pc.replace_with_mask(values, left, rest)
        if len(unreadable):
            bad = np.flatnonzero(left.to_numpy(zero_copy_only=False))[unreadable]
    if pa.types.is_floating(values.type):
        values = null_where(pc.is_nan(values), values)
        for number in missing_numbers(reader.options.missing):
            values = null_where(pc.equal(values, number), values)
    return values, bad


def _in_bulk(cells: pa.Array, reader: CellReader) -> pa.Array:
    given, kind, options = cells.type, reader.kind, reader.options
    if reader.wants_text and (pa.types.is_string(given) or pa.types.is_integer(given)):
        texts = cells.cast(pa.string())
        mostly_repeats = len(texts) > 4000 and len(pc.unique(texts[:2000])) < 1000
        if not mostly_repeats:
            return null_where(irregular(texts, options.missing), texts)
        distinct = pc.unique(texts)
        odd = distinct.filter(irregular(distinct, options.missing))
        return null_where(pc.is_in(texts, odd), texts) if len(odd) else texts
    if kind == "number" and pa.types.is_string(given):
        return read_plain_numbers(cells, reader.marks)
    if kind == "number" and (given == pa.float32() or pa.types.is_decimal(given)):
        # Through text, so that the float32 0.1 equals the 0.1 of a CSV file.
        return cells.cast(pa.string()).cast(pa.float64())
    if kind == "number" and (pa.types.is_integer(given) or pa.types.is_floating(given)):
        return cells.cast(pa.float64(), safe=False)
    if kind == "datetime" and pa.types.is_string(given):
        if options.missing:
            cells = null_where(pc.is_in(cells, pa.array(options.missing)), cells)
        return _in_calendar(read_plain_dates(cells, reader.order, options.time_zone))
    if kind == "datetime" and (pa.types.is_timestamp(given) or pa.types.is_date(given)):
        moments = _in_calendar(wall_clocks(cells, options.time_zone))
        return null_where(pc.is_in(moments, _missing_dates(options.missing)), moments)
    return pa.nulls(len(cells), ARROW_TYPES[kind])


def _in_calendar(moments: pa.Array) -> pa.Array:
    return null_where(pc.or_(pc.less(moments, datetime.min), pc.greater(moments, datetime.max)), moments)


def _missing_dates(spellings: tuple[str, ...]) -> pa.Array:
    dates = [read_plain_dates(pa.array([spelling]), _ANY_ORDER, None) for spelling in spellings]
    return pa.chunked_array(dates, TIMESTAMP).combine_chunks()


def _one_by_one(cells: pa.Array, reader: CellReader) -> tuple[pa.Array, np.ndarray]:
    if cells.type == pa.float32():
        cells = cells.cast(pa.string()).cast(pa.float64())
    encoded = cells.dictionary_encode()
    values: list[Value] = []
    unreadable = np.zeros(len(encoded.dictionary), bool)
    for position, cell in enumerate(encoded.dictionary):
        try:
            values.append(reader.read(cell.as_py()))
        except DataError:
            raise
        except (ValueError, OverflowError):
            values.append(None)
            unreadable[position] = True
    bad = np.flatnonzero(unreadable[encoded.indices.to_numpy()]) if unreadable.any() else _NO_ROWS
    return pa.array(values, ARROW_TYPES[reader.kind]).take(encoded.indices), bad
