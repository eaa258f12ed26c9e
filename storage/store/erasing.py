"""Erasing the rows of some keys from the store, so that no trace of them stays in its file."""

import numpy as np
import pyarrow as pa

from regrow.storage.project import Project
from regrow.storage.redaction import redacted
from regrow.storage.store.database import ROW_BITS, rewriting
from regrow.storage.store.forgotten import record_forgotten_key
from regrow.storage.store.typed_rows import count_again, opened_typed
from regrow.system.files import remove


def erase_from_store(project: Project, key_ids: np.ndarray) -> int:
    """Erase and count the rows of these keys, and add the keys to the table `forgotten`."""
    with project.lock("store"):
        remove(project.store_path.with_suffix(".duckdb.tmp"))  # rows that a killed DuckDB had spilled
    with opened_typed(project) as database:
        database.lend("erased_keys", pa.table({"key_id": key_ids}))
        erased = database.table("SELECT row_id FROM features WHERE key_id IN (FROM erased_keys)")
        with rewriting(database, without=erased):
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
