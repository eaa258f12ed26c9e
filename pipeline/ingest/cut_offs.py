"""Making a project's rows from its log: each entity at each cut-off, labelled by the events that followed."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb
import numpy as np
import pyarrow as pa
from msgspec import Struct

from regrow import sql
from regrow.checks.settings import Validation
from regrow.clock import show_length
from regrow.datasets.periods import DAY
from regrow.errors import DataError, RegrowError, SpecError
from regrow.history.staleness import lag_of
from regrow.pipeline.ingest.intake import Intake
from regrow.pipeline.ingest.new_rows import Receipt
from regrow.score.documents import StoredEvents
from regrow.spec.resolving import time_span
from regrow.spec.settings import digest_of
from regrow.storage.event_tables import EventStore, event_stores
from regrow.storage.prediction_log import SAMPLE, logged_files, read_log
from regrow.storage.project import Project
from regrow.storage.records import read_derived, write_record
from regrow.storage.store.current_rows import define_current
from regrow.storage.store.database import Database, opened
from regrow.storage.store.history_rows import counted_rows, first_id_after, only_grew
from regrow.storage.store.typed_rows import feature_column, opened_typed
from regrow.tables.parse.columns import ARROW_TYPES
from regrow.tables.raw import RawTable
from regrow.tables.schema.aggregates import compile_aggregate
from regrow.tables.schema.schema import Expression, Schema

SOURCE = "the cut-offs"
_MOST_CUT_OFFS, _MOST_ENTITIES = 200, 50_000
_WARM_UP, _FEW_EVENTS = 0.1, 0.02


class Made(Struct, frozen=True):
    """What the stored rows were made from."""

    definition: str
    events: StoredEvents
    cut_offs: tuple[float, ...]
    oldest: float
    last_batch: int


def make_rows(project: Project) -> Receipt | None:
    """Store the rows that are new or have changed. The caller holds the ingest lock."""
    schema, store = project.schema, event_stores(project)[0]
    assert schema.within
    step = time_span(project.spec, "cut_offs") or schema.within
    definition = digest_of(
        [schema.target, schema.key, schema.within, schema.horizon, step, store.schema, schema.events]
    )
    made = read_derived(project.cut_offs_path, Made)
    with opened(project) as database:
        made = (
            made
            if made and (made.definition, made.last_batch) == (definition, database.last_batch())
            else None
        )
    with _reading(store) as database:
        counted, oldest, earliest = counted_rows(database), math.inf, math.inf
        if made := made if made and only_grew(database, made.events, counted) else None:
            first, oldest = first_id_after(made.events), made.oldest
            earliest = database.value(
                f"SELECT coalesce(min(time), 'inf') FROM features WHERE row_id >= {first}"
            )
        if not (made and made.cut_offs and earliest >= oldest):
            # A few mistyped dates do not move the start.
            oldest = database.value(
                f"SELECT coalesce(quantile_disc(first, 0.002), 0) FROM {_firsts(database)}"
            )
        known = made.cut_offs if made else ()
        changed = {each for each in known if each + schema.within > earliest}
        if changed and store.schema.key:  # a correction may take an entity's rows away
            made, known, changed = None, (), set()
        due = sorted(
            changed | set(_cut_offs(project, oldest, _newest(database, schema), step)).difference(known)
        )
        tables = []
        if due:
            target = compile_aggregate(schema.target.name, store.schema.types)
            tables = [_labelled(database, store, target, cut_off) for cut_off in due]
    if made is None:
        with opened(project) as database:
            database.run("UPDATE batches SET retracted = true")
    receipt = None
    if sum(map(len, tables)):
        intake = Intake(project)
        receipt = intake.store(
            intake.compared(RawTable(pa.concat_tables(tables), SOURCE, scratch=project.scratch)),
            Validation(0),
        )
    with opened_typed(project) as database:
        made = Made(definition, counted, tuple(sorted({*due, *known})), oldest, database.last_batch())
        write_record(project.cut_offs_path, made)
    return receipt


def require_rows(project: Project) -> None:
    made, schema = read_derived(project.cut_offs_path, Made), project.schema
    if not made or not made.cut_offs:
        within = show_length(schema.within or 0, dated=schema.dated)
        raise DataError(
            f"The log is too short: a label takes {within} of events after its cut-off, and none has that yet. It "
            "takes a log about four times as long. The events are stored; ingest more, or shorten within."
        )


def rows_to_score(project: Project, schema: Schema, at: float | None) -> pa.Table:
    """Every entity that has an event before this time, which by default is just after the newest event."""
    store = EventStore(project, next(iter(schema.events)))
    with _reading(store) as database:
        if at is None:
            newest = _newest(database, schema)
            unit = (
                DAY
                if schema.dated and not database.value("SELECT bool_or(time % ? != 0) FROM current", DAY)
                else 1
            )
            at = (newest // unit + 1) * unit + (schema.horizon or 0)
        keys = ", ".join(f"k{index}" for index in range(len(schema.key)))
        rows = database.table(
            f"SELECT {keys} FROM first_times WHERE first < ? ORDER BY ALL",
            [at - lag_of(schema, store.name, of_labels=False)[0]],
        )
    if not len(rows):
        raise DataError("The log has no events before that time. Give a later --at.")
    return _at(rows.rename_columns(list(schema.key)), schema, at)


@contextmanager
def _reading(store: EventStore) -> Iterator[Database]:
    """With `events`, under the user's names, and `first_times`, which has each entity's first time."""
    with opened_typed(store):
        pass  # brings the feature table up to date, which a read-only connection cannot
    with opened(store, read_only=True) as database:
        schema, stored, key = store.schema, feature_column(store.schema), store.parent.schema.key
        define_current(database, schema)
        names = sql.sql_names(schema.types)
        cells = ", ".join(f"{stored[name]} AS {sql.quoted(names[name])}" for name in schema.types)
        keys = ", ".join(f"{stored[name]} AS k{index}" for index, name in enumerate(key))
        placed = " AND ".join(f"{stored[name]} IS NOT NULL" for name in key)
        rows = f"FROM features WHERE row_id IN (SELECT row_id FROM current) AND {placed}"
        database.run(f"CREATE TEMP VIEW first_times AS SELECT {keys}, min(time) AS first {rows} GROUP BY ALL")
        database.run(
            f"CREATE TEMP MACRO events(start, stop) AS TABLE SELECT {cells} {rows} AND time >= start AND time < stop"
        )
        sql.confine(database.connection)
        yield database


def _firsts(database: Database) -> str:
    """It takes a pass over the whole log, so only a day that brings a cut-off asks for it."""
    database.run("CREATE TEMP TABLE IF NOT EXISTS firsts AS FROM first_times")
    return "firsts"


def _newest(database: Database, schema: Schema) -> float:
    """A few events that come after a silence longer than `within` are taken for mistyped, until more follow."""
    count = int(np.clip(_FEW_EVENTS * database.value("SELECT count(*) FROM features"), 10, 10_000))
    query = f"SELECT time FROM current WHERE time <= ? ORDER BY time DESC LIMIT {count}"
    latest = database.table(query, [time.time() + DAY if schema.dated else 1e300])[0].to_numpy()[::-1]
    if not len(latest):
        raise DataError(
            "The log has no events yet. Give a file of them to `regrow train` or `regrow ingest`."
        )
    return float(latest[np.append(np.diff(latest) > schema.within, True).argmax()])


def _cut_offs(project: Project, oldest: float, newest: float, step: float) -> list[float]:
    """Those whose labels are final. They lie on a fixed grid, so a later log keeps them."""
    schema = project.schema
    assert schema.label_delay
    start = oldest + (schema.horizon or 0) + min(schema.label_delay, _WARM_UP * (newest - oldest))
    last = int((newest - schema.label_delay) // step)
    cut_offs = [index * step for index in range(max(int(start // step) + 1, last - _MOST_CUT_OFFS), last + 1)]
    # So that `monitor` finds labels for live scores, the first scored time of each step is a cut-off too.
    scored: dict[float, float] = {}
    for path in logged_files(project):
        with suppress(FileNotFoundError, RegrowError):
            for moment in (
                read_log(path, ["time"])[0][:1].drop_null().to_pylist() if path.name.endswith(SAMPLE) else ()
            ):
                scored.setdefault(moment // step, moment)
    return sorted(
        {*cut_offs, *(each for each in scored.values() if start < each <= newest - schema.label_delay)}
    )


def _labelled(database: Database, store: EventStore, target: Expression, cut_off: float) -> pa.Table:
    """With very many entities, each cut-off takes another sample of them."""
    schema, names = store.parent.schema, sql.sql_names(store.schema.types)
    assert schema.within
    keys = ", ".join(f"k{index}" for index in range(len(schema.key)))
    own = ", ".join(sql.quoted(names[name]) for name in schema.key)
    try:
        rows = database.table(
            f"""
            SELECT {keys}, if(seen, label, (SELECT {target.sql} FROM events(0, 0))) FROM (
                FROM {_firsts(database)} WHERE first < $known ORDER BY hash({keys}, $start) LIMIT {_MOST_ENTITIES}
            ) LEFT JOIN (
                SELECT {own}, true, {target.sql} FROM events($start, $stop) GROUP BY {own}
            ) AS later({keys}, seen, label) USING ({keys}) ORDER BY ALL
            """,
            {
                "known": cut_off - lag_of(schema, store.name, of_labels=False)[0],
                "start": cut_off,
                "stop": cut_off + schema.within,
            },
        )
    except duckdb.ProgrammingError, duckdb.DataError:
        raise SpecError(
            f"The target {schema.target.name!r} fails on some events. Use TRY_CAST for cells that may not convert."
        ) from None
    labels = rows.columns[-1] if target.kind == "boolean" else rows.columns[-1].cast(pa.float64(), safe=False)
    rows = pa.table([*rows.columns[:-1], labels], [*schema.key, schema.target.name])
    if not database.value("SELECT EXISTS (FROM events(?, ?))", cut_off, cut_off + schema.within):
        rows, labels = rows[:0], labels[:0]  # The log has a hole, which is no sign that everyone left.
    return _at(rows.filter(labels.is_valid()), schema, cut_off)


def _at(rows: pa.Table, schema: Schema, moment: float) -> pa.Table:
    value = (
        pa.scalar(round(moment * 1e6), ARROW_TYPES["datetime"]) if schema.dated else pa.scalar(float(moment))
    )
    return rows.append_column(str(schema.time), pa.repeat(value, len(rows)))
