"""What one cell means as each type of column. Whole columns are parsed to the same values, only faster."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from regrow.tables.kinds import ColumnType
from regrow.tables.options import ReadOptions
from regrow.tables.parse.dates import Order, date_from_number, read_date, wall_clock
from regrow.tables.parse.labels import (
    missing_labels,
    plain_spelling,
    read_label,
    spell_moment,
    spell_number,
    trim,
)
from regrow.tables.parse.missing import means_missing, missing_numbers
from regrow.tables.parse.numbers import Marks, read_boolean, read_number
from regrow.tables.parse.typed import as_text, plain_value

Value = float | str | datetime | None


class CellReader(NamedTuple):
    """Reads the cells of one column. ValueError for an unreadable cell; DataError for an ambiguous one."""

    kind: ColumnType
    options: ReadOptions
    marks: Marks
    order: Order
    as_written: bool = False

    @property
    def wants_text(self) -> bool:
        return self.kind in ("category", "text")

    def read(self, cell: Any) -> Value:
        if type(cell) not in (str, float, int):
            cell = plain_value(cell)
        if cell is None or cell != cell:
            return None
        if isinstance(cell, str):
            return self._from_text(trim(cell))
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
            label = read_label(text, self.as_written)
            return None if missing and plain_spelling(label or "") in missing_labels(missing) else label
        if means_missing(text):
            return None
        if self.kind == "datetime":
            return read_date(text, self.order, self.options.time_zone)
        number = read_boolean(text) if self.kind == "boolean" else read_number(text, self.marks)
        return None if missing and number in missing_numbers(missing) else number

    def _from_number(self, number: float | Decimal) -> Value:
        if self.options.missing and number in missing_numbers(self.options.missing):
            return None
        if self.wants_text:
            return spell_number(str(number))
        if self.kind == "datetime":
            return date_from_number(number, self.options.time_zone)
        value = float(Decimal(number)) if isinstance(number, int) else float(number)  # Huge ones give inf.
        if self.kind == "boolean" and value not in (0, 1):
            raise ValueError(number)
        return value

    def _from_date(self, day: date) -> Value:
        moment = day if isinstance(day, datetime) else datetime(day.year, day.month, day.day)
        moment = wall_clock(moment, self.options.time_zone)
        if self.options.missing and spell_moment(moment) in self.options.missing:
            return None
        if self.wants_text:
            return spell_moment(moment)
        if self.kind != "datetime":
            raise ValueError(day)
        return moment
