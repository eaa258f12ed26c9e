"""Adding event tables to the spec, and telling which table a file belongs to."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from regrow.errors import DataError, SpecError
from regrow.pipeline.ingest.source_queries import run_query
from regrow.spec.event_drafting import draft_events, table_name
from regrow.spec.loading import parse_spec
from regrow.spec.resolving import resolve
from regrow.spec.settings import EventTable
from regrow.spec.writing import with_events
from regrow.storage.event_tables import EventStore, event_stores
from regrow.storage.project import FRAME, Project
from regrow.storage.source_files import matching_files, wait_until_written
from regrow.system.files import write_whole
from regrow.tables.io.folders import Location, located
from regrow.tables.io.reading import read_filled, stream_raw
from regrow.tables.names import match_columns
from regrow.tables.raw import RawTable

log = logging.getLogger(__name__)


def with_event_tables(project: Project, files: Mapping[Path, str | None]) -> Project:
    """The project, with a drafted table for each file that fits none, and for each that the spec only outlines.

    A file may come with the name of its table.
    """
    for name, table in project.spec.events.items():
        if table.columns is None:
            project = _drafted(project, name, table, _first_rows(project, name, table))
    for file, given in files.items():
        if given not in project.spec.events and (given or not _fitting(project, _columns(project, file))):
            source = project.name_of(file)
            table = EventTable(source=None if source == FRAME else source)
            project = _drafted(
                project,
                given
                or table_name("" if source == FRAME else file.name.partition(".")[0], project.spec.events),
                table,
                _read(project, file),
            )
    return project


def store_for(project: Project, file: Path, *, is_events: bool = False) -> Project:
    """The event table whose columns the file has, unless it has the target. Otherwise the project itself."""
    schema = project.schema
    if not schema.events:
        return project
    columns, is_events = _columns(project, file), is_events or schema.within is not None
    if not is_events and len(match_columns(schema.target.reads, columns)) == len(schema.target.reads):
        return project
    fitting = _fitting(project, columns)
    if len(fitting) > 1:
        named = [store for store in fitting if table_name(file.name.partition(".")[0], ()) == store.name]
        if not (fitting := named):
            raise DataError(
                f"{file} has the columns of several event tables. Start its name with that of its table."
            )
    if fitting and (is_events or len(fitting[0].schema.types) >= len(match_columns(schema.types, columns))):
        return fitting[0]
    return event_stores(project)[0] if schema.within is not None else project


def _fitting(project: Project, columns: list[str]) -> list[EventStore]:
    """Those of which it has all columns, and the most."""
    stores = [
        each
        for each in event_stores(project)
        if len(match_columns(each.schema.types, columns)) == len(each.schema.types)
    ]
    return [
        each for each in stores if len(each.schema.types) == max(len(other.schema.types) for other in stores)
    ]


def _columns(project: Project, file: Path) -> list[str]:
    wait_until_written(file)
    first = next(stream_raw(file, project.spec.read))
    return [*first.cells.column_names, *first.unread]


def _first_rows(project: Project, name: str, table: EventTable) -> RawTable:
    if table.database:
        rows = run_query(project, table.database, project.spec.databases[table.database])
        return replace(
            read_filled(rows, project.spec.read, project.scratch), source=f"database {table.database}"
        )
    if not (files := matching_files(project, table.source) if table.source else []):
        raise SpecError(
            f"[events.{name}] has no file at {table.source!r}. Put one there, or correct its source."
        )
    return _read(project, files[0])


def _read(project: Project, file: Location) -> RawTable:
    wait_until_written(file)
    return replace(
        read_filled(located(file), project.spec.read, project.scratch), source=project.name_of(Path(file))
    )


def _drafted(project: Project, name: str, written: EventTable, raw: RawTable) -> Project:
    if project.schema.time is None:
        raise SpecError(
            "Events need a time column in the table too. Name it with --time, or as time in regrow.toml."
        )
    table = draft_events(raw, name, written, project.schema)
    text = with_events(project.spec_text, name, table)
    resolve(parse_spec(text))
    write_whole(project.spec_path, text.encode())
    log.info("Drafted [events.%s]: by %s, at %s", name, " and ".join(table.on or ["no column"]), table.time)
    return Project(project.folder)
