"""The hashes of forgotten keys. forgotten.json is a copy of them, so that scoring need not open the store."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from msgspec import structs

from regrow.storage.project import Project
from regrow.storage.records import read_derived, write_record
from regrow.tables.names import match_columns
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import row_keys
from regrow.tables.schema.schema import Schema

if TYPE_CHECKING:
    from regrow.storage.store.database import Database


def forgotten_ids(project: Project) -> np.ndarray:
    ids = read_derived(project.forgotten_path, list[int])
    if ids is None:
        from regrow.storage.store.database import opened

        with opened(project, read_only=True) as database:
            ids = database.table("FROM forgotten")[0].to_pylist()
            with suppress(OSError):
                write_record(project.forgotten_path, ids)
    return np.array(ids, np.uint64)


def is_forgotten(keys: pa.ChunkedArray, ids: np.ndarray) -> np.ndarray:
    if not len(ids):
        return np.zeros(len(keys), bool)
    from regrow.tables.schema.hashing import text_hashes

    return np.isin(text_hashes(keys), ids)


def record_forgotten_key(database: Database, schema: Schema) -> None:
    """Save which columns the new hashes were made from, because the spec's key may change."""
    database.run("ALTER TABLE forgotten ADD COLUMN IF NOT EXISTS names VARCHAR[]")
    if schema.key:
        database.run("UPDATE forgotten SET names = ? WHERE names IS NULL", list(schema.key))


def forgotten_by_earlier_keys(database: Database, raw: RawTable, schema: Schema) -> np.ndarray:
    """For each row, whether it was forgotten when the key had other columns."""
    found = np.zeros(len(raw.cells), bool)
    if "names" not in database.connection.table("forgotten").columns:
        return found
    query = "SELECT names, list(key_id) FROM forgotten WHERE names != ?::VARCHAR[] GROUP BY names"
    for names, key_ids in database.run(query, list(schema.key)):
        if len(match_columns(names, raw.cells.column_names)) == len(names):
            types = {name: schema.types.get(name, "text") for name in names}
            keys = row_keys(raw, structs.replace(schema, key=tuple(names), types=types))
            found |= is_forgotten(keys, np.array(key_ids, np.uint64))
    return found
