"""The list of batches, and taking one back."""

from datetime import datetime

from msgspec import Struct

from regrow.errors import RegrowError
from regrow.storage.project import Project
from regrow.storage.records import StoreSummary
from regrow.storage.store.current_rows import QUARANTINED, define_current
from regrow.storage.store.database import ROW_BITS, opened
from regrow.storage.store.typed_rows import count_again, opened_typed


class Batch(Struct, frozen=True):
    batch: int
    source: str
    stored_at: datetime
    rows: int
    quarantined: int
    labels_only: bool
    retracted: bool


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
        with opened(project) as database:  # untyped, so that a batch that the spec no longer fits can go
            if not database.value("UPDATE batches SET retracted = ? WHERE batch = ?", retracted, batch):
                raise RegrowError(f"There is no batch {batch}. `regrow data batches` lists them.")
        return count_again(project)
