"""Ingesting: read a file or query, validate it, store it. The caller holds the project's ingest lock."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from regrow.checks.settings import Validation
from regrow.checks.validator import Validator, validate_here
from regrow.errors import DataError, TransientError
from regrow.pipeline.ingest.new_rows import Receipt, compare, examine, make_receipt
from regrow.pipeline.ingest.source_queries import run_query
from regrow.pipeline.ingest.validation import check_rows
from regrow.spec.settings import digest_of
from regrow.storage.event_tables import EventStore
from regrow.storage.file_marks import FileMark, mark_file, stamp
from regrow.storage.project import Project
from regrow.storage.records import read_alerts, set_alert
from regrow.storage.redaction import HIDDEN, redacted
from regrow.storage.source_files import matching_files, wait_until_written
from regrow.storage.store.batches import Incoming, append_batch
from regrow.storage.store.counts import counting_batch
from regrow.storage.store.database import Database, opened
from regrow.storage.store.erasing import pass_on_forgotten
from regrow.storage.store.known_files import KnownFiles, remember_refused, remember_stored
from regrow.storage.store.snapshot import require_trainable
from regrow.storage.store.typed_rows import opened_typed
from regrow.tables.io.folders import Location, files_of
from regrow.tables.io.reading import read_filled
from regrow.tables.parse.typed import with_ordinals
from regrow.tables.raw import RawTable
from regrow.tables.schema.rows import TypedRows

log = logging.getLogger(__name__)

Source = Location | str
"""A file, a folder, or the name of one of the spec's databases."""

_REFUSED = "refused "


@dataclass(frozen=True)
class FirstTable:
    """The table that the spec was drafted from, so that it is not read and typed a second time."""

    stamp: tuple[int, int]
    raw: RawTable
    rows: TypedRows | None
    """None if the final spec would type them differently."""


class Intake:
    def __init__(
        self, project: Project, validator: Validator = validate_here, first: FirstTable | None = None
    ) -> None:
        self.project, self._validator, self._first = project, validator, first

    def _rules(self, database: Database) -> str:
        """A refusal stands only as long as the spec, the suite and the batches that its bounds follow."""
        suite = self.project.suite_path
        retracted = database.run("SELECT batch FROM batches WHERE retracted ORDER BY batch")
        return digest_of([self.project.spec, suite.read_bytes() if suite.exists() else None, retracted])

    @cached_property
    def known(self) -> KnownFiles:
        with opened(self.project) as database:
            return KnownFiles(self.project, database, self._rules(database))

    def beside(self, store: Project) -> Intake:
        """The intake of another store of the same project."""
        return self if store is self.project else Intake(store, self._validator, self._first)

    def let_go(self) -> None:
        """Of the first table, wherever it was stored."""
        self._first = None

    def waiting(self) -> list[Source]:
        """A project that is made from a log leaves its sources to that log."""
        return (
            []
            if self.project.spec.within is not None
            else [*self.waiting_files(), *self.project.spec.own_databases]
        )

    def is_stored(self, location: Location) -> bool:
        return self.known.is_stored(location)

    def waiting_files(self) -> list[Location]:
        """The files of the spec's sources that are neither stored nor already refused."""
        project = self.project
        files = {self.name_of(found): found for found in matching_files(project, *project.spec.sources)}
        for pattern in project.spec.sources:
            if not set(pattern) & set("*?[") and not (project.folder / Path(pattern).expanduser()).exists():
                log.warning("The source %r in regrow.toml is not there.", pattern)
        for topic in read_alerts(project):
            if topic.startswith(_REFUSED) and topic.removeprefix(_REFUSED) not in {
                *files,
                *map(_query_name, project.spec.own_databases),
            }:
                set_alert(project, topic, None)
        waiting = []
        for name, found in files.items():
            new, reason = self.known.waiting(found)
            if new:
                waiting.append(new)
            elif reason:
                self._alert_refused(name, reason)  # the alert may have been lost
        return waiting

    def name_of(self, source: Source) -> str:
        return _query_name(source) if isinstance(source, str) else self.project.name_of(Path(source))

    def read(self, source: Source) -> Incoming:
        """Read a source and find its new rows."""
        project, name = self.project, self.name_of(source)
        mark = typed = None
        if isinstance(source, str):
            raw = read_filled(
                run_query(project, source, project.spec.databases[source]), project.spec.read, project.scratch
            )
        else:
            source = self.known.to_read(source)
            wait_until_written(source)
            mark = mark_file(source, name)
            if (first := self._first) and (first.raw.source, first.stamp) == (name, stamp(source)):
                raw, typed, self._first = first.raw, first.rows, None
            else:
                raw = read_filled(source, project.spec.read, project.scratch)
            if (mark.size, mark.modified) != stamp(source):
                raise TransientError(f"{name} changed while it was read. Try again when it is complete.")
            if len(raw.cells) == 0:
                raise DataError(f"{name} has no rows. Export it again.")
        return self.compared(replace(raw, source=name), mark, typed)

    def compared(
        self, raw: RawTable, mark: FileMark | None = None, typed: TypedRows | None = None
    ) -> Incoming:
        """Find the new rows of a table that has been read."""
        project = self.project
        if isinstance(project, EventStore):
            pass_on_forgotten(project)
        raw = replace(raw, cells=with_ordinals(raw.cells, project.schema.types))
        examined = examine(raw, project.schema, typed)
        with opened_typed(project) as database:
            database.limit_memory(0)
            return compare(database, project.schema, raw, examined, mark)

    def validate(self, incoming: Incoming) -> Validation:
        """Run the expectations on the new rows. `store` refuses the batch if they fail."""
        if len(incoming.new_rows) == 0:
            return Validation(0)
        sizes = []
        if incoming.file and not incoming.is_mostly_known:
            with opened(self.project) as database:
                query = (
                    "SELECT offered FROM batches WHERE offered IS NOT NULL AND NOT retracted ORDER BY batch"
                )
                sizes = [size for (size,) in database.run(query)]
        start = incoming.start.rows
        validation = check_rows(
            self.project,
            incoming.rows,
            incoming.source,
            validator=self._validator,
            start=start,
            partial=incoming.labels_only,
            recent_sizes=sizes,
            new_rows=incoming.new_rows,
            corrections=bool(incoming.matches and incoming.matches.known[incoming.new_rows].mean() > 0.5),
        )
        # The results are only ever kept, in a version and in Prefect.
        results = [
            msgspec.structs.replace(result, detail=redacted(self.project, result.detail))
            if result.detail
            else result
            for result in validation.results
        ]
        return msgspec.structs.replace(validation, results=tuple(results))

    def store(self, incoming: Incoming, validation: Validation, *, to_train: bool = False) -> Receipt:
        """Append the new rows in one transaction. With `to_train`, only if a model can then be learned."""
        require_passed(validation)
        bad = incoming.new_rows[np.isin(incoming.new_rows, np.fromiter(validation.bad_rows, np.int64))]
        with opened_typed(self.project) as database:
            database.limit_memory(incoming.raw.cells.num_columns)
            offered = len(incoming.raw.cells), incoming.rows.key_ids, incoming.start.completes
            with counting_batch(self.project, database, *offered), database.transaction():
                batch = (
                    append_batch(database, incoming, bad, validation.bad_rows)
                    if len(incoming.new_rows)
                    else None
                )
                if incoming.content and incoming.start.rows < len(incoming.raw.cells):
                    incoming.content.remember(database, batch)
                if incoming.file:
                    remember_stored(database, incoming.file)
                if to_train:
                    require_trainable(database, self.project, incoming.source)
        set_alert(self.project, _REFUSED + incoming.source, None)
        vars(self).pop("known", None)
        receipt = make_receipt(incoming, batch, bad, validation.warnings)
        if isinstance(self.project, EventStore):
            receipt = msgspec.structs.replace(receipt, unlabelled=0, events=self.project.name)
        log.info("%s", receipt.sentence())
        return receipt

    def refuse(self, source: Source, error: DataError) -> None:
        """Note that one of the spec's sources is bad, so that later runs skip it until something changes."""
        name, reason = self.name_of(source), redacted(self.project, str(error))
        if not isinstance(source, str) and all(file.is_file() for file in files_of(source)):
            reason += " `regrow ingest` on the file shows its cells." * (HIDDEN in reason)
            with opened(self.project) as database, database.transaction():
                remember_refused(database, mark_file(source, name), reason, self._rules(database))
        self._alert_refused(name, reason)

    def _alert_refused(self, name: str, reason: str) -> None:
        set_alert(self.project, _REFUSED + name, f"Not stored: {reason}")


def ingest(project: Project, files: Iterable[Path], validator: Validator = validate_here) -> list[Receipt]:
    """Check and store files in order, stopping at the first bad one."""
    intake = Intake(project, validator)
    receipts = []
    with project.lock("ingest", "Waiting for another ingest to end"):
        for path in files:
            if intake.known.is_stored_as_parts(path):
                receipts.append(Receipt(intake.name_of(path)))
                log.info("%s", receipts[-1].sentence())
                continue
            incoming = intake.read(path)
            receipts.append(intake.store(incoming, intake.validate(incoming)))
    return receipts


def require_passed(validation: Validation) -> None:
    if validation.failures:
        more = len(validation.failures) - 1
        raise DataError(validation.failures[0] + (f" {more} more checks failed too." if more else ""))


def _query_name(database: str) -> str:
    return f"database {database}"
