"""Erasing a key's rows for good."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec import Struct

from regrow.errors import SpecError
from regrow.storage.forgotten import forgotten_ids, is_forgotten
from regrow.storage.parquet_files import write_checked
from regrow.storage.prediction_log import logged_files, read_log
from regrow.storage.project import Project
from regrow.storage.records import read_alerts, set_alert
from regrow.storage.redaction import redacted
from regrow.storage.scratch import clear_scratch
from regrow.storage.side_parts import erase_forgotten
from regrow.storage.store.database import ROW_BITS, rewriting
from regrow.storage.store.typed_rows import count_again, opened_typed
from regrow.system.files import remove, remove_partial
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
        with project.lock("store"):
            remove(
                project.store_path.with_suffix(".duckdb.tmp")
            )  # what DuckDB had spilled when it was killed
        rows = _erase_from_store(project, doomed)
        count_again(project)
        ids = forgotten_ids(project)
        with project.lock("predictions", "Waiting for a scoring to end"):
            remove_partial(project.predictions)
            logged = sum(_erase_from_log(path, ids) for path in logged_files(project))
        erase_forgotten(project, ids)
        for topic, alert in read_alerts(project).items():
            set_alert(project, topic, redacted(project, alert.message))
        for page in project.reports.glob("data-*.html"):
            remove(page)
    return Forgotten(len(keys), rows, logged)


def _erase_from_store(project: Project, doomed: np.ndarray) -> int:
    with opened_typed(project) as database:
        database.lend("doomed", pa.table({"key_id": doomed}))
        gone = database.table("SELECT row_id FROM features WHERE key_id IN (FROM doomed)")
        with rewriting(project, database, without=gone):
            database.lend("gone", gone)
            database.run(
                f"UPDATE batches SET rows = rows - (SELECT count(*) FROM gone WHERE row_id >> {ROW_BITS} = batch)"
            )
            database.run("INSERT INTO forgotten FROM doomed EXCEPT FROM forgotten")
            for (refusal,) in database.run("SELECT DISTINCT refusal FROM files WHERE refusal IS NOT NULL"):
                # regrow 0.2.0 kept these whole, as it did alerts.
                database.run(
                    "UPDATE files SET refusal = ? WHERE refusal = ?", redacted(project, refusal), refusal
                )
            remove(project.forgotten_path)  # it is made again from the store, so it is never behind
    return len(gone)


def _erase_from_log(path: Path, ids: np.ndarray) -> int:
    matches = is_forgotten(read_log(path, ["key"])[0], ids)
    if matches.any():
        write_checked(path, read_log(path).filter(~matches))
    return int(matches.sum())
