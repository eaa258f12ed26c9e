"""Keeping store.json, the counts that `status` shows, in step with the store."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from regrow.spec.settings import digest_of
from regrow.storage.project import Project
from regrow.storage.records import StoreSummary, read_store_summary, write_record
from regrow.storage.store.current_rows import QUARANTINED, define_current
from regrow.storage.store.database import ROW_BITS, Database

_SMALL_SHARE = 0.2


def refresh_summary(project: Project, database: Database) -> None:
    """Count the committed rows, unless the store is unchanged since the last count."""
    if read_store_summary(project).state != _state(database):
        _save(project, database, _count(project, database))


@contextmanager
def counting_batch(
    project: Project, database: Database, rows: int, key_ids: np.ndarray | None, completes: int | None
) -> Iterator[None]:
    """Around the commit of a batch. It changes only rows of its own keys, so the others are not counted again."""
    known = read_store_summary(project)
    if rows > _SMALL_SHARE * known.rows:
        yield
        refresh_summary(project, database)
        return
    completed = database.table("SELECT key_id FROM features WHERE row_id = ?", [completes])[0].to_numpy()
    touched = completed if key_ids is None else np.r_[completed, key_ids]
    database.lend("touched", pa.table({"key_id": touched}))
    first_id = (database.last_batch() + 1) << ROW_BITS
    among = f"key_id IN (FROM touched) OR row_id >= {first_id}"
    others = np.array([known.rows, known.labelled, known.quarantined]) - _count(project, database, among)
    yield
    _save(project, database, others + _count(project, database, among))


def _count(project: Project, database: Database, among: str = "true") -> np.ndarray:
    define_current(database, project.schema, among=among)
    query = f"FROM (SELECT count(*), count(label) FROM current), (SELECT count(*) FROM ({QUARANTINED}))"
    return np.array(database.run(query)[0])


def _save(project: Project, database: Database, counts: np.ndarray) -> None:
    [(batches, last_stored)] = database.run(
        "SELECT count(*), max(stored_at) FROM batches WHERE NOT retracted"
    )
    rows, labelled, quarantined = counts.tolist()
    summary = StoreSummary(
        rows, labelled, quarantined, batches, last_stored, _state(database), database.last_batch()
    )
    write_record(project.store_summary_path, summary)


def _state(database: Database) -> str:
    """Changes with an ingest, a retraction, a release, an erasure, or a spec that changes the rows' types."""
    return digest_of(
        [
            database.run("SELECT batch, rows, retracted FROM batches ORDER BY batch"),
            database.run("SELECT features_digest, (SELECT max(release) FROM quarantine) FROM store"),
        ]
    )
