"""A side table's row for a single request. A table of rows is joined by DuckDB, which takes milliseconds to start."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from regrow.clock import epoch_micros
from regrow.history.sources import TIME, Source
from regrow.tables.arrays import widen
from regrow.tables.schema.asof import joining_zone
from regrow.tables.schema.history_features import Grouping
from regrow.tables.schema.instants import as_utc, remainder_in
from regrow.tables.schema.schema import Schema


class SideRows:
    def __init__(self, schema: Schema, name: str, table: pa.Table) -> None:
        self.table, self._join, self._zone = table, schema.sides[name], joining_zone(schema, name, table)
        times, remainder = widen(table[self._join.time]), remainder_in(table)
        self.is_exact = schema.format > 1 and not (remainder % 1000 if schema.dated else remainder).any()
        """Whether its times need no more digits than a float has."""
        times = as_utc(times, remainder, self._zone, "latest") if self._zone else times
        times = times.cast(pa.int64()).cast(pa.float64(), safe=False) if schema.dated else times
        self._unit = 1e6 if schema.dated else 1
        self._groups = Source(table.append_column(TIME, times)).groups(Grouping(by=self._join.on))
        self._columns = {
            joined: table[column].combine_chunks() for joined, column in schema.side_columns(name).items()
        }

    def cells(self, values: Mapping[str, Any], time: datetime | float) -> dict[str, Any]:
        """The parsed side columns of a row. Its time may not be one that the clock skipped or repeated."""
        if isinstance(time, datetime):
            time = (
                time.replace(tzinfo=ZoneInfo(self._zone)).astimezone(UTC).replace(tzinfo=None)
                if self._zone
                else time
            )
            time = epoch_micros(time)
        join, groups, known_by = self._join, self._groups, time - self._join.lag * self._unit
        entity = groups.entity_of(values, 0)
        first = groups.starts[entity]
        last = first + groups.times[first : groups.starts[entity + 1]].searchsorted(known_by, "right") - 1
        if last < first or (
            join.max_age is not None and known_by - groups.times[last] > join.max_age * self._unit
        ):
            return dict.fromkeys(self._columns)
        return {name: column[groups.rows[last]].as_py() for name, column in self._columns.items()}
