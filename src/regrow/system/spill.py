"""Large tables kept in a file instead of memory. They stay plain Arrow tables, mapped from that file.

`scratch` is the folder for that file. With None, all stays in memory: the system's temporary folder often is memory.
"""

import mmap
import tempfile
import threading
import time
import weakref
from collections.abc import Iterable
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from regrow.errors import RegrowError

KEPT_BYTES = 64 << 20
_TRIM_SECONDS = 0.05


def spilled(tables: Iterable[pa.Table], scratch: Path | None) -> list[pa.Table]:
    """The same tables. Those past the first KEPT_BYTES go to a file that has no name, so a kill leaves nothing."""
    coming, kept, size = iter(tables), list[pa.Table](), 0
    for table in coming:
        size += table.nbytes if scratch else 0
        if scratch and size > KEPT_BYTES:
            return kept + _through_file(scratch, chain([table], coming))
        kept.append(table)
    return kept


def spilled_columns(columns: Iterable[pa.ChunkedArray], scratch: Path | None) -> list[pa.ChunkedArray]:
    if not scratch:
        return list(columns)
    return [table[0] for table in spilled((pa.table([column], [""]) for column in columns), scratch)]


def rows_of(table: pa.Table, rows: np.ndarray, scratch: Path | None = None) -> pa.Table:
    """The rows at these positions. A run of neighbours needs no copy."""
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
        return table.slice(rows[0], len(rows))
    if not scratch or table.nbytes * len(rows) <= KEPT_BYTES * len(table):
        return table.take(rows)
    return pa.table(
        spilled_columns((column.take(rows) for column in table.columns), scratch), table.column_names
    )


def _through_file(folder: Path, tables: Iterable[pa.Table]) -> list[pa.Table]:
    ends = [0]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=1 << 20) as file:
            for table in tables:
                with pa.ipc.new_stream(file, table.schema) as writer:
                    writer.write_table(table.combine_chunks())
                ends.append(file.tell())
            file.flush()
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:  # not a DataError, which would have the file refused for good
        raise RegrowError(
            f"The table is too large for memory, and {folder} cannot take it ({error.strerror or error}). "
            "Free some space on that disk, or split the file."
        ) from None
    threading.Thread(target=_trim, args=(weakref.ref(mapping),), daemon=True).start()
    content = pa.py_buffer(mapping)
    return [pa.ipc.open_stream(content[start:end]).read_all() for start, end in pairwise(ends)]


def _trim(mapping: weakref.ref[mmap.mmap]) -> None:
    """Pages that were read once stay with the process, and look like its own to whatever limits or kills by size.

    Handing them back leaves them in the system's cache for as long as there is room.
    """
    while (alive := mapping()) is not None:
        alive.madvise(mmap.MADV_DONTNEED)
        del alive
        time.sleep(_TRIM_SECONDS)
