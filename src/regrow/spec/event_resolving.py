"""From the spec's event tables and history features to their part of the schema."""

import re
from collections.abc import Mapping

from msgspec import structs

from regrow.errors import SpecError
from regrow.spec.settings import EventTable, Spec
from regrow.tables.kinds import ColumnType
from regrow.tables.schema.schema import Schema, Target

_NAME = re.compile(r"(?!rows$)\w[\w-]{0,59}", re.ASCII)


def drafted_tables(spec: Spec) -> dict[str, EventTable]:
    """The event tables that have their columns. A retrain or an ingest drafts those of the others."""
    for name, table in spec.events.items():
        if not _NAME.fullmatch(name):
            raise SpecError(f'[events.{name}] needs a name of letters, digits and _, and not "rows".')
        if table.database and table.database not in spec.databases:
            raise SpecError(
                f"[events.{name}] reads {table.source!r}, but there is no [databases.{table.database}]."
            )
    return {name: table for name, table in spec.events.items() if table.columns is not None}


def log_types(spec: Spec, types: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
    """The columns of the log that the rows are made from: the first event table."""
    log = next(iter(drafted_tables(spec).values()), None)
    if not (
        log
        and log.columns is not None
        and log.on
        and spec.time in types
        and set(log.on) == set(spec.key) <= types.keys()
    ):
        raise SpecError(
            "within needs a log: an [events.NAME] whose on is this spec's key. To have it drafted, start a new "
            "project with `regrow train LOG --time COLUMN --entity COLUMN --target SQL --within LENGTH`."
        )
    return (
        {name: types[name] for name in log.on}
        | {log.time or str(spec.time): types[str(spec.time)]}
        | dict(log.columns.pairs())
    )


def schema_of_events(schema: Schema, name: str, key: tuple[str, ...]) -> Schema:
    """An event table is checked and stored as any table is. It has no target."""
    types, time = schema.event_types(name), schema.events[name].time
    if unknown := [column for column in key if column not in types]:
        raise SpecError(f"events.{name}.key names {unknown[0]!r}, which is not among its columns.")
    blank = Schema(types=types, target=Target("", "regression"), features=tuple(types), key=key, time=time)
    return structs.replace(blank, read=schema.read, format=schema.format)
