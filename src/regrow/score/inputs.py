"""From a user's rows to a model's inputs: parsed cells, side columns, history features and derived features."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from regrow.clock import epoch_micros
from regrow.errors import DataError
from regrow.history.computing import History
from regrow.history.scoring import HistoryReader, ScoringHistory
from regrow.history.sources import TIME
from regrow.tables.names import match_columns
from regrow.tables.parse.columns import parse_value
from regrow.tables.raw import RawTable, with_conventions_of
from regrow.tables.schema.instants import as_seconds, remainder_in, with_remainder
from regrow.tables.schema.preparing import SideReader, add_features, parse_table, require_columns
from regrow.tables.schema.schema import Schema

if TYPE_CHECKING:
    from regrow.history.side_rows import SideRows


class Inputs:
    """Side columns and history features come from the rows, if those have them all or there is no other source."""

    def __init__(
        self,
        version: str,
        schema: Schema,
        names: Sequence[str],
        sides: SideReader | None,
        history: HistoryReader | None,
    ) -> None:
        self._version, self._schema, self._names, self._sides = version, schema, names, sides
        self._types, needed = schema.all_types(), set(schema.closure(names))
        self._history_names = set(schema.history_for(names))
        self.history = ScoringHistory(schema, names, history) if history and self._history_names else None
        self._side_names = {
            side: schema.side_columns(side).keys() & needed for side in schema.sides_for(names)
        }
        self._computed = self._history_names.union(*self._side_names.values())
        self._runs_sql = bool(needed & schema.derived.keys())
        self._side_rows: dict[str, SideRows] = {}

    @cached_property
    def columns(self) -> list[str]:
        return self.columns_among(())

    def columns_among(self, present: Sequence[str]) -> list[str]:
        """The columns that it needs from a table that has these."""
        sides = [
            side for side, names in self._side_names.items() if not self._sides or _has_all(present, names)
        ]
        return self._schema.columns_for(
            self._names, sides, supplies_history=not self.computes_history(present)
        )

    def computes_history(self, present: Sequence[str]) -> bool:
        return self.history is not None and not _has_all(present, self._history_names)

    def require(self, raw: RawTable) -> list[str]:
        """The columns that it needs from this table."""
        present = [*raw.cells.column_names, *raw.unread]
        needed, fix = (
            self.columns_among(present),
            f"Model {self._version} needs each by name; cells may be empty.",
        )
        require_columns(raw.source, present, needed, fix)
        return needed

    def of_table(self, raw: RawTable, history: History | None = None) -> tuple[pa.Table, dict[str, str]]:
        """Also warnings, by topic. If the table is a part of a file, pass the `history` for the whole file."""
        schema, raw = self._schema, with_conventions_of(raw, self._types)
        parsed = parse_table(raw, {name: self._types[name] for name in self.require(raw)}, schema.read)
        table, warnings = parsed.table, parsed.warnings(self._types)
        if self._computed and schema.time and schema.time in table.column_names:
            table = with_remainder(table, raw, schema.time, schema.read)
        if self.history and self.computes_history([*raw.cells.column_names, *raw.unread]):
            table = table.append_column(TIME, as_seconds(table[schema.time], remainder_in(table)))
            table, found = self.history.added_to(table, history or self.history.for_rows(lambda: [raw]))
            warnings |= found
        return add_features(table, schema, self._names, self._sides), warnings

    def of_row(
        self, row: Mapping[str, Any], warn: Callable[[str], None] = lambda _: None
    ) -> dict[str, Any] | None:
        """A fast path for one row. None if it has to be scored as a table, as when a cell cannot be read."""
        schema, needed = self._schema, self.columns
        if self._runs_sql or any(name in row for name in self._computed.difference(needed)):
            return None
        if not all(name in row for name in needed):
            if self._computed:
                return None
            fix = f"Model {self._version} needs each of model.columns; a value may be None."
            by_name = {str(name): value for name, value in row.items()}
            row = {
                name: by_name[given]
                for name, given in require_columns("The row", list(by_name), needed, fix).items()
            }
        try:
            values = {name: parse_value(row[name], self._types[name], schema.read, name) for name in needed}
        except DataError:
            return None
        return self._completed(values, warn) if self.history or (self._sides and self._side_names) else values

    def _completed(self, values: dict[str, Any], warn: Callable[[str], None]) -> dict[str, Any] | None:
        schema, time = self._schema, values[str(self._schema.time)]
        if time is None or not _names_one_instant(time, schema.read.time_zone):
            return None
        for side in self._side_names if self._sides else ():
            if not (rows := self._rows_of(side)).is_exact:
                return None
            values |= rows.cells(values, time)
        if self.history is None:
            return values
        seconds = epoch_micros(time) / 1e6 if isinstance(time, datetime) else time
        features, messages = self.history.for_one_row(values, seconds)
        for message in messages:
            warn(message)
        return values | features

    def _rows_of(self, side: str) -> SideRows:
        assert self._sides
        table, rows = self._sides(self._schema, side, may_be_recent=True), self._side_rows.get(side)
        if rows is None or rows.table is not table:
            from regrow.history.side_rows import SideRows

            rows = self._side_rows[side] = SideRows(self._schema, side, table)
        return rows


def _has_all(present: Sequence[str], wanted: set[str]) -> bool:
    return match_columns(wanted, present).keys() == wanted


def _names_one_instant(time: datetime | float, zone: str | None) -> bool:
    """Not if the clock skipped or repeated it, nor if a float has lost some of its digits."""
    if not isinstance(time, datetime):
        return abs(time) < 2**53
    return not zone or ZoneInfo(zone).utcoffset(time) == ZoneInfo(zone).utcoffset(time.replace(fold=1))
