"""From raw cells to typed values: float64 for numbers and booleans, timestamp[us] for dates, else strings.

`CellReader` defines what a cell means. Arrow's kernels give the same values for the common cells, much faster.
"""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import DataError
from regrow.tables.arrays import by_slices, in_one_piece, null_where, try_cast
from regrow.tables.kinds import IN_WORDS, STRING_TYPES, ColumnType
from regrow.tables.names import fold
from regrow.tables.options import DEFAULT_OPTIONS, Conventions, ReadOptions
from regrow.tables.parse import dates, labels, numbers
from regrow.tables.parse.dates import TIMESTAMP, Order
from regrow.tables.parse.missing import means_missing, missing_numbers
from regrow.tables.parse.numbers import Marks
from regrow.tables.parse.typed import as_text, flatten, ordinals, period_of, plain_value
from regrow.tables.raw import RawTable

Value = float | str | datetime | None

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "number": pa.float64(),
    "boolean": pa.float64(),
    "datetime": TIMESTAMP,
    "category": pa.string(),
    "words": pa.string(),
    "text": pa.string(),
}
_NO_ROWS = np.empty(0, np.int64)
_NO_FILE, _ANY_MARKS, _ANY_ORDER = Conventions(), Marks(), Order()


@dataclass(frozen=True)
class Parsed:
    values: pa.ChunkedArray
    bad: np.ndarray  # positions of the cells that are neither missing nor readable; null in `values`


class CellReader(NamedTuple):
    """Reads the cells of one column. ValueError for an unreadable cell; DataError for an ambiguous one."""

    kind: ColumnType
    options: ReadOptions
    marks: Marks
    order: Order
    as_written: bool = False

    @property
    def wants_text(self) -> bool:
        return self.kind in STRING_TYPES

    def read(self, cell: Any) -> Value:
        if type(cell) not in (str, float, int):
            cell = plain_value(cell)
        if cell is None or cell != cell:
            return None
        if isinstance(cell, str):
            return self._from_text(labels.trim(cell))
        if isinstance(cell, bool):
            return self._from_text("true" if cell else "false")
        if isinstance(cell, int | float | Decimal):
            return self._from_number(cell)
        if isinstance(cell, date):
            return self._from_date(cell)
        return self._from_text(as_text(cell) or "")

    def _from_text(self, text: str) -> Value:
        missing = self.options.missing
        if text in missing:
            return None
        if self.wants_text:
            label = labels.read_label(text, self.as_written)
            is_listed = missing and labels.plain_spelling(label or "") in labels.missing_labels(missing)
            return None if is_listed else label
        if means_missing(text):
            return None
        if self.kind == "datetime":
            return dates.read_date(text, self.order, self.options.time_zone)
        number = (
            numbers.read_boolean(text) if self.kind == "boolean" else numbers.read_number(text, self.marks)
        )
        return None if missing and number in missing_numbers(missing) else number

    def _from_number(self, number: float | Decimal) -> Value:
        if self.options.missing and number in missing_numbers(self.options.missing):
            return None
        if self.wants_text:
            return labels.spell_number(str(number))
        if self.kind == "datetime":
            return dates.date_from_number(number, self.options.time_zone)
        value = float(Decimal(number)) if isinstance(number, int) else float(number)  # Huge ones give inf.
        if self.kind == "boolean" and value not in (0, 1):
            raise ValueError(number)
        return value

    def _from_date(self, day: date) -> Value:
        moment = day if isinstance(day, datetime) else datetime(day.year, day.month, day.day)
        moment = dates.wall_clock(moment, self.options.time_zone)
        if self.options.missing and labels.spell_moment(moment) in self.options.missing:
            return None
        if self.wants_text:
            return labels.spell_moment(moment)
        if self.kind != "datetime":
            raise ValueError(day)
        return moment


def parse_column(
    raw: RawTable, name: str, kind: ColumnType, options: ReadOptions = DEFAULT_OPTIONS
) -> Parsed:
    """A cell's value depends on the cell, the conventions and the options, never on the other rows."""
    reader = _reader(name, kind, raw.conventions, options)
    column = raw.cells.column(name)
    if kind == "number" and (step := period_of(raw.cells.field(name))):
        column = ordinals(column, step)

    def parse(rows: slice) -> tuple[pa.Array, np.ndarray]:
        values, unreadable = _parse(in_one_piece(flatten(column[rows])), reader)
        return values, unreadable + rows.start

    try:
        pieces = by_slices(parse, len(column))
    except DataError as error:
        raise DataError(f"{raw.source}, column {name!r}: {error}") from None
    return Parsed(
        pa.chunked_array([values for values, _ in pieces], ARROW_TYPES[kind]),
        np.concatenate([_NO_ROWS, *(bad for _, bad in pieces)]),
    )


def parse_value(
    value: object, kind: ColumnType, options: ReadOptions = DEFAULT_OPTIONS, column: str = ""
) -> Value:
    """One Python value, as `parse_column` reads it. DataError if it is unreadable."""
    if kind == "number" and type(value) is float and not options.missing:
        return value if value == value else None
    try:
        return _reader(column, kind, _NO_FILE, options).read(value)
    except DataError:
        raise
    except ValueError:
        raise DataError(f"{value!r} is not {IN_WORDS[kind]}.") from None


def _reader(name: str, kind: ColumnType, conventions: Conventions, options: ReadOptions) -> CellReader:
    marks = numbers.marks_for(name, conventions, options) if kind == "number" else _ANY_MARKS
    order = dates.order_for(name, conventions, options) if kind == "datetime" else _ANY_ORDER
    return CellReader(kind, options, marks, order, is_as_written(name, options))


def is_as_written(column: str, options: ReadOptions) -> bool:
    return bool(options.as_written) and fold(column) in map(fold, options.as_written)


def _parse(cells: pa.Array, reader: CellReader) -> tuple[pa.Array, np.ndarray]:
    """The values, and the positions of unreadable cells. Python reads the cells that the kernels leave null."""
    if cells.type == pa.float32() or (
        pa.types.is_decimal(cells.type) and reader.kind in ("number", "boolean")
    ):
        # Through text, so that the float32 0.1 equals the 0.1 of a CSV file.
        cells = cells.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_timestamp(cells.type):
        cells = dates.wall_clocks(cells, reader.options.time_zone)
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
    missing, is_text = reader.options.missing, pa.types.is_string(cells.type)
    if reader.wants_text:
        return labels.read_plain_labels(cells, missing)
    if is_text and missing:
        cells = null_where(pc.is_in(cells, pa.array(missing)), cells)
    if reader.kind == "number" and is_text:
        return numbers.read_plain_numbers(cells, reader.marks)
    if reader.kind == "number" and not pa.types.is_temporal(cells.type):
        return cells.cast(pa.float64(), safe=False)
    if reader.kind == "datetime":
        moments = dates.read_plain_dates(cells, reader.order, reader.options.time_zone)
        # Leave to Python the dates outside its calendar, and those that are listed as missing.
        special = pc.or_(pc.less(moments, datetime.min), pc.greater(moments, datetime.max))
        for spelling in missing:
            if (day := try_cast(pa.array([spelling]), TIMESTAMP)) is not None:
                special = pc.or_(special, pc.equal(moments, day[0]))
        return null_where(special, moments)
    return pa.nulls(len(cells), ARROW_TYPES[reader.kind])


def _one_by_one(cells: pa.Array, reader: CellReader) -> tuple[pa.Array, np.ndarray]:
    encoded = cells.dictionary_encode()
    values: list[Value] = []
    unreadable = np.zeros(len(encoded.dictionary), bool)
    for position, cell in enumerate(encoded.dictionary):
        try:
            values.append(reader.read(cell.as_py()))
        except DataError:
            raise
        except ValueError, OverflowError:
            values.append(None)
            unreadable[position] = True
    bad = np.flatnonzero(unreadable[encoded.indices.to_numpy()]) if unreadable.any() else _NO_ROWS
    return pa.array(values, ARROW_TYPES[reader.kind]).take(encoded.indices), bad
