"""Erasing a key's rows for good."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec import Struct

from regrow.errors import SpecError
from regrow.files import replacing
from regrow.storage.cells import layouts
from regrow.storage.counting import refresh_summary
from regrow.storage.database import ROW_BITS, rewrite
from regrow.storage.features import opened_typed
from regrow.storage.prediction_log import logged_files
from regrow.storage.project import Project
from regrow.storage.scratch import clear_scratch
from regrow.storage.side_tables import SideTables
from regrow.tables.hashing import text_hashes
from regrow.tables.preparing import row_keys
from regrow.tables.raw import RawTable


class Forgotten(Struct, frozen=True):
    keys: int
    rows: int
    logged_predictions: int


def forget(project: Project, keys: Sequence[Sequence[str]]) -> Forgotten:
    """Erase every stored row and logged score of these keys. Later batches cannot bring them back."""
    schema = project.schema
    if not schema.key:
        raise SpecError("Rows are forgotten by their key, and regrow.toml names none. Set key first.")
    if wrong := [key for key in keys if len(key) != len(schema.key)]:
        raise SpecError(
            f"{','.join(wrong[0])!r} is not a whole key. Give {','.join(schema.key)}, joined by commas."
        )
    parts = pa.table(dict(zip(schema.key, map(list, zip(*keys, strict=True)), strict=True)))
    texts = row_keys(RawTable(parts, "the keys"), schema).drop_null()

    # A running retrain would still learn from these rows.
    with project.lock("retrain", "Waiting for a retrain to end"), project.lock("ingest"):
        with opened_typed(project) as database:
            database.lend("doomed", pa.table({"key_id": text_hashes(texts)}))
            with database.transaction():
                database.run(
                    "CREATE TEMP TABLE gone AS SELECT row_id FROM features WHERE key_id IN (FROM doomed)"
                )
                for table in ("quarantine", "repeats", *(f"cells_{layout}" for layout in layouts(database))):
                    database.run(f"DELETE FROM {table} WHERE row_id IN (FROM gone)")
                rows = database.value("DELETE FROM features WHERE row_id IN (FROM gone)")
                database.run(
                    f"UPDATE batches SET rows = rows - (SELECT count(*) FROM gone WHERE row_id >> {ROW_BITS} = batch)"
                )
                database.run("INSERT INTO forgotten FROM doomed EXCEPT FROM forgotten")
            refresh_summary(project, database)
        rewrite(project)
        clear_scratch(project)
        logged = sum(
            _erase(path, pq.read_table(path, columns=["key"])[0], texts) for path in logged_files(project)
        )
        for name, side in schema.sides.items():
            if set(side.on) >= set(schema.key):
                for path in SideTables(project).parts(schema, name):
                    _erase(path, row_keys(RawTable(pq.read_table(path), path.name), schema), texts)
    return Forgotten(len(keys), rows, logged)


def _erase(path: Path, keys: pa.ChunkedArray, doomed: pa.ChunkedArray) -> int:
    matches = pc.is_in(keys, doomed.combine_chunks())
    count = pc.sum(matches).as_py() or 0
    if count:
        with replacing(path) as aside:
            pq.write_table(pq.read_table(path).filter(pc.invert(matches)), aside)
    return count
