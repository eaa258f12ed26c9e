"""forgotten.json: a copy of the store's hashes of forgotten keys, for those who keep rows without opening it."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from regrow.storage.project import Project
from regrow.storage.records import read_derived, write_record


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
