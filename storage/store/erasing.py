"""Erasing the rows of some keys from the store, so that no trace of them stays in its file."""

import numpy as np
import pyarrow as pa

from regrow.storage.event_tables import EventStore, event_stores
from regrow.storage.project import Project
from regrow.storage.redaction import redacted
from regrow.storage.store.database import ROW_BITS, Database, rewriting
from regrow.storage.store.forgotten import forgotten_ids, is_forgotten, record_forgotten_key
from regrow.storage.store.typed_rows import count_again, feature_column, opened_typed
from regrow.system.files import remove
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import row_keys


def erase_from_store(project: Project, key_ids: np.ndarray) -> int:
    """Erase and count the rows of these keys, and add the keys to the table `forgotten`."""
    with project.lock("store"):
        remove(project.store_path.with_suffix(".duckdb.tmp"))  # rows that a killed DuckDB had spilled
    with opened_typed(project) as database:
        database.lend("erased_keys", pa.table({"key_id": key_ids}))
        erased = database.table("SELECT row_id FROM features WHERE key_id IN (FROM erased_keys)")
        with rewriting(database, without=erased):
            _uncount(database, erased)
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


def erase_from_events(project: Project) -> int:
    """Erase and count the events of the forgotten keys, in each table that has the key's columns."""
    schema, key_ids, erased = project.schema, forgotten_ids(project), 0
    for store in event_stores(project):
        if store.store_path.exists() and set(schema.key) <= store.schema.types.keys():
            with store.lock("ingest"), opened_typed(store) as database:
                stored = feature_column(store.schema)
                rows = database.table(
                    f"SELECT row_id, {', '.join(stored[name] for name in schema.key)} FROM features"
                )
                keys = row_keys(RawTable(pa.table(rows.columns[1:], schema.key), store.name), schema)
                gone = rows.select([0]).filter(is_forgotten(keys, key_ids))
                with rewriting(database, without=gone):
                    _uncount(database, gone)
            count_again(store)
            erased += len(gone)
    return erased


def pass_on_forgotten(store: EventStore) -> None:
    """So that later files do not bring the events of forgotten keys back."""
    project = store.parent
    if project.store_path.exists() and len(key_ids := forgotten_ids(project)):
        with opened_typed(store) as database:
            database.lend("passed", pa.table({"key_id": key_ids}))
            database.run(
                "INSERT INTO forgotten SELECT key_id, ? FROM passed WHERE key_id NOT IN (SELECT key_id FROM forgotten)",
                list(project.schema.key),
            )


def _uncount(database: Database, erased: pa.Table) -> None:
    database.lend("erased", erased)
    database.run(
        f"UPDATE batches SET rows = rows - (SELECT count(*) FROM erased WHERE row_id >> {ROW_BITS} = batch)"
    )
