"""Erasing a key's rows for good."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec import Struct

from regrow.errors import SpecError
from regrow.storage.prediction_log import erase_from_logs
from regrow.storage.project import Project
from regrow.storage.records import read_alerts, set_alert
from regrow.storage.redaction import redacted
from regrow.storage.scratch import clear_scratch
from regrow.storage.side_tables import erase_from_side_tables
from regrow.storage.store.database import ROW_BITS, rewriting
from regrow.storage.store.forgotten import forgotten_ids, record_forgotten_key
from regrow.storage.store.typed_rows import count_again, opened_typed
from regrow.system.files import remove
from regrow.tables.raw import RawTable
from regrow.tables.schema.hashing import text_hashes
from regrow.tables.schema.preparing import row_keys


class Forgotten(Struct, frozen=True):
    keys: int
    rows: int
    logged_predictions: int


def forget(project: Project, keys: Sequence[Sequence[str]]) -> Forgotten:
    """Erase every stored row and logged score of these keys. Nothing that comes later brings them back.

    The store changes in one step, and first. If a later step fails, running this again finishes the job.
    """
    schema = project.schema
    if not schema.key:
        raise SpecError("Rows are forgotten by their key, and regrow.toml names none. Set key first.")
    if wrong := [key for key in keys if len(key) != len(schema.key)]:
        raise SpecError(
            f"{','.join(wrong[0])!r} is not a whole key. Give {','.join(schema.key)}, joined by commas."
        )
    parts = pa.table(dict(zip(schema.key, map(list, zip(*keys, strict=True)), strict=True)))
    doomed = text_hashes(row_keys(RawTable(parts, "the keys"), schema).drop_null())

    # A running retrain would still learn from these rows.
    with project.lock("retrain", "Waiting for a retrain to end"), project.lock("ingest"):
        clear_scratch(project)
        rows = erase_from_store(project, doomed)
        ids = forgotten_ids(project)
        logged = erase_from_logs(project, ids)
        erase_from_side_tables(project, ids)
        for topic, alert in read_alerts(project).items():
            set_alert(project, topic, redacted(project, alert.message))
        for page in project.reports.glob("data-*.html"):
            remove(page)
    return Forgotten(len(keys), rows, logged)


def erase_from_store(project: Project, key_ids: np.ndarray) -> int:
    """Erase and count the rows of these keys, and add the keys to the table `forgotten`."""
    with project.lock("store"):
        remove(project.store_path.with_suffix(".duckdb.tmp"))  # rows that a killed DuckDB had spilled
    with opened_typed(project) as database:
        database.lend("erased_keys", pa.table({"key_id": key_ids}))
        erased = database.table("SELECT row_id FROM features WHERE key_id IN (FROM erased_keys)")
        with rewriting(project, database, without=erased):
            database.lend("erased", erased)
            database.run(
                f"UPDATE batches SET rows = rows - (SELECT count(*) FROM erased WHERE row_id >> {ROW_BITS} = batch)"
            )
            database.run(
                "INSERT INTO forgotten (key_id) FROM erased_keys EXCEPT SELECT key_id FROM forgotten"
            )
            record_forgotten_key(database, project.schema)
            # regrow 0.2.0 quoted cells in the reasons for which it refused files.
            for (refusal,) in database.run("SELECT DISTINCT refusal FROM files WHERE refusal IS NOT NULL"):
                database.run(
                    "UPDATE files SET refusal = ? WHERE refusal = ?", redacted(project, refusal), refusal
                )
            remove(project.forgotten_path)  # it is made again from the store, so it is never out of date
    count_again(project)
    return len(erased)
