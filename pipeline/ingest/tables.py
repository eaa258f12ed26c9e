"""`regrow ingest`: files go to the project's own store or to an event table, and what follows from them is updated."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from regrow.checks.validator import Validator
from regrow.errors import RegrowError
from regrow.pipeline.ingest import intake
from regrow.pipeline.ingest.cut_offs import make_rows
from regrow.pipeline.ingest.events import store_for, with_event_tables
from regrow.pipeline.ingest.new_rows import Receipt
from regrow.storage.event_tables import EventStore
from regrow.storage.history_cache import remove_history, update_history
from regrow.storage.project import Project
from regrow.storage.registry.state import read_registry
from regrow.storage.registry.versions import open_version


def ingest_files(project: Project, files: Iterable[Path]) -> list[Receipt]:
    """In order, stopping at the first bad one."""
    project, receipts = with_event_tables(project, {}), []
    try:
        for file in files:
            receipts += intake.ingest(store_for(project, file), [file])
    finally:
        if receipts:
            follow_stores(project)
    return receipts


def ingest_events(project: Project, files: Mapping[Path, str], validator: Validator) -> Project:
    """Store files of events, each in its table. Gives the project with any table that was added."""
    project = with_event_tables(project, files)
    for file, name in files.items():
        intake.ingest(EventStore(project, name), [file], validator)
    update_champions_history(project)
    return project


def follow_stores(project: Project) -> None:
    """After rows have changed: make the rows of a log, and update the champion's history."""
    if project.schema.within is not None:
        with project.lock("ingest", "Waiting for another ingest to end"):
            make_rows(project)
    update_champions_history(project)


def update_champions_history(project: Project, *, tidy: bool = False) -> None:
    """So that scoring need not do it. If this fails, scoring tries again and says why."""
    with suppress(RegrowError, OSError):
        if read_registry(project).champion:
            kept = update_history(project, open_version(project))
            if tidy:
                remove_history(project, kept)
