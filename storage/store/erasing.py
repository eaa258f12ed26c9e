"""Erasing the rows of some keys from the store, so that no trace of them stays in its file."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.storage.event_tables import EventStore, event_stores
from regrow.storage.project import Project
from regrow.storage.redaction import redacted
from regrow.storage.store.database import ROW_BITS, Database, rewriting
from regrow.storage.store.forgotten import forgotten_ids, is_forgotten, record_forgotten_key
from regrow.storage.store.typed_rows import count_again, feature_column, opened_typed
from regrow.system.files import remove
from regrow.tables.parse.labels import loose_spelling
from regrow.tables.raw import RawTable
from regrow.tables.schema.hashing import text_hashes
from regrow.tables.schema.preparing import row_keys
from regrow.tables.schema.schema import Schema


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


def erase_from_events(project: Project, named: Sequence[str]) -> int:
    """Erase and count the events of the forgotten keys, in each table that has the key's columns.

    An event table may spell the keys that are `named` now in another way, and still be joined to them.
    """
    schema, key_ids, erased = project.schema, forgotten_ids(project), 0
    for store in event_stores(project):
        if store.store_path.exists() and set(schema.key) <= store.schema.types.keys():
            with store.lock("ingest"), opened_typed(store) as database:
                stored = feature_column(store.schema)
                rows = database.table(
                    f"SELECT row_id, {', '.join(stored[name] for name in schema.key)} FROM features"
                )
                keys = row_keys(RawTable(pa.table(rows.columns[1:], schema.key), store.name), schema)
                alike = _spelled_alike(project, keys, named)
                gone = rows.select([0]).filter(is_forgotten(keys, np.r_[key_ids, alike]))
                with rewriting(database, without=gone):
                    _uncount(database, gone)
                    _add_forgotten(database, alike, schema)
            count_again(store)
            erased += len(gone)
    return erased


def pass_on_forgotten(store: EventStore) -> None:
    """So that later files do not bring the events of forgotten keys back."""
    project = store.parent
    if project.store_path.exists() and len(key_ids := forgotten_ids(project)):
        with opened_typed(store) as database:
            _add_forgotten(database, key_ids, project.schema)


def _add_forgotten(database: Database, key_ids: np.ndarray, schema: Schema) -> None:
    database.lend("passed", pa.table({"key_id": key_ids}))
    query = "INSERT INTO forgotten SELECT key_id, ? FROM passed WHERE key_id NOT IN (SELECT key_id FROM forgotten)"
    database.run(query, list(schema.key))


def _spelled_alike(project: Project, keys: pa.ChunkedArray, named: Sequence[str]) -> np.ndarray:
    """The hashes of the keys that are another spelling of a named one, and are no stored row's own key."""

    def loose(key: str) -> tuple[str, ...]:
        return tuple(map(loose_spelling, key.split("\x1f")))

    wanted = set(map(loose, named))
    found = [key for key in pc.unique(keys).drop_null().to_pylist() if loose(key) in wanted]
    hashes = text_hashes(pa.chunked_array([found], pa.string()))
    with opened_typed(project) as database:
        database.lend("alike", pa.table({"key_id": hashes}))
        return database.table("FROM alike WHERE key_id NOT IN (SELECT key_id FROM features)")[0].to_numpy()


def _uncount(database: Database, erased: pa.Table) -> None:
    database.lend("erased", erased)
    database.run(
        f"UPDATE batches SET rows = rows - (SELECT count(*) FROM erased WHERE row_id >> {ROW_BITS} = batch)"
    )
