"""Batches: appending one, listing them, and retracting one."""

from collections.abc import Mapping
from datetime import datetime

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct

from regrow.clock import now
from regrow.errors import RegrowError
from regrow.score.documents import Lineage
from regrow.storage.file_marks import FileMark
from regrow.storage.project import Project
from regrow.storage.records import StoreSummary, read_derived
from regrow.storage.store.current_rows import QUARANTINED, define_current
from regrow.storage.store.database import ROW_BITS, Database, opened
from regrow.storage.store.deduplication import Content, Matches, StoredStart
from regrow.storage.store.raw_rows import append_cells
from regrow.storage.store.typed_rows import count_again, feature_rows, opened_typed
from regrow.system.spill import rows_of
from regrow.tables.raw import RawTable
from regrow.tables.schema.rows import TypedRows


class Incoming(Struct, frozen=True, eq=False, weakref=True):
    """A table on its way into the store."""

    source: str
    raw: RawTable
    rows: TypedRows
    labels_only: bool
    file: FileMark | None
    content: Content | None
    """None for a query, whose rows are compared one by one."""
    start: StoredStart
    matches: Matches | None
    """None if `start` covers all rows."""
    new_rows: np.ndarray
    """The positions of the rows to store."""
    notes: tuple[str, ...]

    @property
    def is_mostly_known(self) -> bool:
        """Files of corrections or labels come in any size, so a small one is no sign of a cut file."""
        return self.labels_only or bool(self.matches and self.matches.known[self.start.rows :].mean() > 0.5)


class Batch(Struct, frozen=True):
    batch: int
    source: str
    stored_at: datetime
    rows: int
    quarantined: int
    labels_only: bool
    retracted: bool


def append_batch(database: Database, incoming: Incoming, bad: np.ndarray, reasons: Mapping[int, str]) -> int:
    """Store the new rows, put those at the positions `bad` in quarantine, and return the batch's number."""
    batch = _next_batch(database)
    raw, new_rows, start = incoming.raw, incoming.new_rows, incoming.start
    row_ids = np.arange(len(raw.cells)) + (batch << ROW_BITS)

    layout = append_cells(database, row_ids[new_rows], rows_of(raw.cells, new_rows, raw.scratch))
    features = feature_rows(incoming.rows, row_ids, labels_only=incoming.labels_only)
    database.insert("features", rows_of(features, new_rows, raw.scratch))
    quarantine = {
        "row_id": row_ids[bad],
        "reason": pa.array([reasons[row] for row in bad.tolist()], pa.string()),
        "ragged": np.isin(bad, list(raw.broken)),
        "release": pa.nulls(len(bad), pa.int32()),
    }
    database.insert("quarantine", pa.table(quarantine))
    if incoming.file and incoming.matches:
        repeats = incoming.matches.repeats[start.rows :]
        repeats = np.unique(repeats[repeats >= 0])
        database.insert("repeats", pa.table({"batch": np.full(len(repeats), batch), "row_id": repeats}))
    offered = None if incoming.is_mostly_known or not incoming.file else len(raw.cells) - start.rows
    origin = incoming.source, now(), layout, msgspec.json.encode(raw.conventions).decode()
    content = incoming.labels_only, len(new_rows), offered, start.completes
    database.run("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, false)", batch, *origin, *content)
    return batch


def _next_batch(database: Database) -> int:
    """A store from an old backup lacks batches that versions trained on. New rows must not get their ids."""
    last = database.last_batch()
    for number in reversed(database.project.version_numbers()):
        lineage = read_derived(database.project.versions / f"v{number}" / "lineage.json", Lineage)
        if lineage and lineage.snapshot:
            return max([last, *lineage.snapshot.batches]) + 1
    return last + 1


def list_batches(project: Project) -> list[Batch]:
    with opened_typed(project) as database:
        define_current(database, project.schema)
        rows = database.run(f"""
            SELECT batch, source, stored_at, rows, coalesce(held, 0), labels_only, retracted FROM batches
            LEFT JOIN (SELECT row_id >> {ROW_BITS} AS batch, count(*) AS held FROM ({QUARANTINED}) GROUP BY 1)
            USING (batch) ORDER BY batch
        """)
    return [Batch(*row) for row in rows]


def set_retracted(project: Project, batch: int, retracted: bool) -> StoreSummary:
    """Leave a batch out of everything, or put it back. Its rows stay in the store."""
    with project.lock("ingest", "Waiting for an ingest to end"):
        with opened(project) as database:  # not typed: the batch may be one that the spec no longer fits
            if not database.value("UPDATE batches SET retracted = ? WHERE batch = ?", retracted, batch):
                raise RegrowError(
                    f"There is no batch {batch}. `regrow data batches{project.data_option}` lists them."
                )
        return count_again(project)
