"""A model's history features, from what its project or its bundle holds and from the rows that it scores."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from regrow.history.computing import History
from regrow.history.own_rows import as_history, merged
from regrow.history.requests import Requests
from regrow.history.rows import as_column
from regrow.history.sources import TIME, Source, SourceName, source_columns
from regrow.history.staleness import stale_message
from regrow.tables.raw import RawTable
from regrow.tables.schema.history_features import aggregates_in
from regrow.tables.schema.preparing import row_times
from regrow.tables.schema.schema import Schema

Tables = Mapping[SourceName, pa.Table]
HistoryReader = Callable[[Schema, Mapping[SourceName, Sequence[str]]], Tables]
"""Gives these columns of each source, with TIME. For as long as nothing changes, it gives the same object."""

STALE_ROWS = "stale rows"
"""The topic of the warning about the table's own history."""
_MANY_ROWS, _NEARLY_NONE = 50, 0.02


@dataclass(frozen=True, eq=False)
class Carried:
    """The history that a bundle or a pickle takes along."""

    tables: Tables

    def __call__(self, schema: Schema, columns: Mapping[SourceName, Sequence[str]]) -> Tables:
        return self.tables


class ScoringHistory:
    def __init__(self, schema: Schema, inputs: Sequence[str], reader: HistoryReader) -> None:
        self.schema, self.features, self._reader = schema, schema.history_for(inputs), reader
        self.columns = source_columns(self.features.values(), schema)
        self._history: tuple[Tables, History] | None = None
        self._requests: Requests | None = None

    def tables(self) -> Tables:
        return self._reader(self.schema, self.columns)

    def stored(self) -> History:
        tables = self.tables()
        if self._history is None or self._history[0] is not tables:
            sources = {name: Source(table) for name, table in tables.items()}
            self._history = tables, History(self.schema, sources, is_for_scoring=True)
        return self._history[1]

    def for_rows(self, parts: Callable[[], Iterable[RawTable]]) -> History:
        """The stored history, and these rows if any is early enough to be known to another."""
        stored, schema = self.stored(), self.schema
        if None not in self.columns:
            return stored
        times = np.concatenate([row_times(raw, schema)[0].to_numpy() for raw in parts()])
        times = times[~np.isnan(times)]
        if not len(times) or times.max() - (schema.horizon or 0) <= times.min():
            return stored
        own = pa.concat_tables(as_history(raw, schema, self.columns[None]) for raw in parts())
        source = Source(merged(stored.sources[None].table, own, schema))
        return History(schema, {**stored.sources, None: source}, is_for_scoring=True)

    def added_to(self, rows: pa.Table, history: History) -> tuple[pa.Table, dict[str, str]]:
        """Parsed rows that have TIME, with their history features; and warnings by topic."""
        times, warnings = rows[TIME].to_numpy(), dict[str, str]()
        for source in self.columns:
            for clock in history.clocks(source):
                if len(stale := times[clock.is_stale(times)]):
                    topic = f"stale events {source}" if source else STALE_ROWS
                    warnings[topic] = stale_message(self.schema, clock, float(stale.min()))
        if np.isnan(times).any():
            warnings["no time"] = (
                f"Some rows have no {self.schema.time!r}, so they were scored with no history."
            )
        warnings |= self._strangers(rows)
        for name, values in zip(
            self.features, history.compute(list(self.features.values()), rows), strict=True
        ):
            rows = rows.append_column(name, as_column(values))
        return rows, warnings

    def for_one_row(self, values: Mapping[str, Any], time: float) -> tuple[dict[str, float], list[str]]:
        """Its features, and warnings."""
        history, requests = self.stored(), self._requests
        if requests is None or requests.history is not history:
            requests = self._requests = Requests(history, self.features)
        stale = requests.stale_clocks(time)
        return requests.features(values, time, stale), [
            stale_message(self.schema, each, time) for each in stale
        ]

    def _strangers(self, rows: pa.Table) -> dict[str, str]:
        """If next to no id is known, they are probably written in another way."""
        groupings = {each.grouping for feature in self.features.values() for each in aggregates_in(feature)}
        for grouping in groupings if len(rows) >= _MANY_ROWS else ():
            source = self.stored().sources[grouping.events]
            for name, known in zip(grouping.by, source.keys(grouping), strict=True):
                if np.mean(known.codes(rows[name]) >= 0) < _NEARLY_NONE and _mostly_return(source, name):
                    where = f"the events {grouping.events!r}" if grouping.events else "the stored rows"
                    return {
                        "no history": f"Hardly any {name!r} is in {where}, so these rows were scored as new ones."
                    }
        return {}


def _mostly_return(source: Source, name: str) -> bool:
    """Customers do. Sessions and storms do not, so it is no fault if all are new."""
    codes = source.codes_of(name)[source.by_time]
    earlier, latest = np.split(codes, [int(0.9 * len(codes))])
    return bool(np.isin(latest, earlier, kind="table").mean() > 0.5) if len(latest) else False
