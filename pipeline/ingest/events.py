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


def name_tables(project: Project, files: Mapping[Path, str | None]) -> dict[Path, str]:
    """Each file's event table: the one that it comes with, one of the spec that it fits, or a new one by its name."""
    is_new, names = project.outline() is not None, dict[Path, str]()
    for file, given in files.items():
        fitting = [] if given or is_new else _fitting(project, _columns(project, file))
        if project.name_of(file) == FRAME and not (given or fitting):
            given = table_name("", [*names.values(), *(() if is_new else project.spec.events)])
        names[file] = given or (_one_of(fitting, file).name if fitting else _named_after(file))
    return names


def outlined_tables(project: Project, files: Mapping[Path, str]) -> dict[str, EventTable]:
    """A table's first file is its source."""
    sources = {name: project.name_of(file) for file, name in reversed(list(files.items()))}
    return {
        name: EventTable(source=None if sources[name] == FRAME else sources[name]) for name in files.values()
    }


def with_event_tables(project: Project, files: Mapping[Path, str]) -> Project:
    """The project, with each table drafted that these files name or that the spec only outlines."""
    tables = outlined_tables(project, files)
    for name, table in (project.spec.events | tables | project.spec.events).items():
        if table.columns is None:
            file = next((file for file in files if files[file] == name), None)
            project = _drafted(
                project, name, table, _read(project, file) if file else _first_rows(project, name, table)
            )
    return project


def store_for(project: Project, file: Path) -> Project:
    """The event table whose columns the file has, unless it fits the project's own rows better."""
    schema = project.schema
    if not schema.events:
        return project
    columns = _columns(project, file)
    if not (fitting := _fitting(project, columns)):
        return event_stores(project)[0] if schema.within is not None else project
    own, size = match_columns(schema.types, columns).keys(), len(fitting[0].schema.types)
    if (
        schema.within is not None
        or size > len(own)
        or _named_after(file) in (store.name for store in fitting)
    ):
        return _one_of(fitting, file)
    if size < len(own) or own >= {*schema.training_columns(), *schema.target.reads}:
        return project
    if own >= set(schema.target.reads):
        raise DataError(
            f"{file} may hold labels, or events of {fitting[0].name!r}. If they are events, name it "
            f"{fitting[0].name}{file.suffix}; if they are labels, add the rows' other columns."
        )
    return _one_of(fitting, file)


def _one_of(fitting: list[EventStore], file: Path) -> EventStore:
    if len(fitting) > 1 and not (fitting := [store for store in fitting if store.name == _named_after(file)]):
        raise DataError(
            f"{file} has the columns of several event tables. Name it after its table, as in orders_2.csv."
        )
    return fitting[0]


def _named_after(file: Path) -> str:
    return table_name(file.name.partition(".")[0], ())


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
