"""The history of a snapshot's rows: all current rows, labelled or not, and the event tables."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from regrow.clock import show_time
from regrow.datasets.periods import latest_believable
from regrow.errors import DataError
from regrow.history.sources import ROW, Source, SourceName
from regrow.history.staleness import lag_of
from regrow.sampling import sample_rows
from regrow.score.documents import StoredEvents
from regrow.storage.event_tables import event_stores
from regrow.storage.project import Project
from regrow.storage.store.current_rows import define_current
from regrow.storage.store.history_rows import counted_rows, history_rows
from regrow.storage.store.typed_rows import opened_typed
from regrow.tables.schema.history_features import Grouping
from regrow.tables.schema.schema import Schema

_SILENCE, _LEAST_SILENCE, _FEW_ROWS = 3, 0.01, 0.002
_PROBED_ROWS = 10_000


def read_events(
    project: Project, as_of: Mapping[str, StoredEvents] | None
) -> tuple[dict[SourceName, Source], dict[str, StoredEvents]]:
    """Each event table, and which of its rows those are. A table that `as_of` does not name is as it is now."""
    sources, names = dict[SourceName, Source](), {}
    for store in event_stores(project):
        with opened_typed(store) as database:
            names[store.name] = counted = (as_of or {}).get(store.name) or counted_rows(database)
            database.limit_memory(len(store.schema.types))
            define_current(database, store.schema, counted.batches, counted.releases)
            columns = [name for name in store.schema.types if name != store.schema.time]
            sources[store.name] = Source(history_rows(database, [*columns, ROW]))
    return sources, names


def events_digest(sources: Mapping[SourceName, Source], until: float) -> str:
    """Changes with the events that rows up to this time can know."""
    tables = (source.table[ROW].to_numpy()[source.times < until] for name, source in sources.items() if name)
    return "".join(f"-{len(ids)}:{int(ids.sum()) % 2**32:x}" for ids in tables)


def require_events(
    schema: Schema, sources: Mapping[SourceName, Source], times: np.ndarray, rows: pa.Table
) -> None:
    """Refuse an event table that is empty, that stopped before the rows did, or that is about other entities."""
    for name, join in schema.events.items():
        source, fix = (
            sources[name],
            f"Bring its source up to date, or remove [events.{name}] from regrow.toml.",
        )
        if not len(moments := source.moments):
            raise DataError(
                f"The event table {name!r} has no rows. Check its source in regrow.toml, or ingest a file of it."
            )
        last, steps = latest_believable(moments), np.diff(moments[len(moments) // 2 : -2])
        silence = max(
            _SILENCE * steps.max(initial=0), _LEAST_SILENCE * np.ptp(np.quantile(times, [0.01, 0.99]))
        )
        if (
            len(steps)
            and np.mean(times - lag_of(schema, name, of_labels=False)[0] > last + silence) > _FEW_ROWS
        ):
            ends = (show_time(each, dated=schema.dated) for each in (last, latest_believable(times)))
            raise DataError(
                "The events of {!r} end on {}, but the rows go on to {}. {}".format(name, *ends, fix)
            )
        for column in join.on:
            if not _shares_values(source, column, rows[column]):
                raise DataError(
                    f"No {column!r} of the event table {name!r} is among those of the rows. Write them in one way, "
                    f"or correct on under [events.{name}]."
                )


def _shares_values(source: Source, column: str, values: pa.ChunkedArray) -> bool:
    [keys] = source.keys(Grouping(by=(column,)))
    return bool((keys.codes(values.take(sample_rows(len(values), _PROBED_ROWS))) >= 0).any())
