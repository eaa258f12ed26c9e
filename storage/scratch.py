"""A frame as a file in the project's scratch folder, for as long as a run needs it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from regrow.files import remove
from regrow.storage.locks import is_locked, locked
from regrow.storage.project import Project
from regrow.storage.sources import QUIET_SECONDS
from regrow.tables.reading import read_raw


@contextmanager
def frame_file(project: Project, frame: Any) -> Iterator[Path]:
    cells = read_raw(frame).cells
    project.make_state()
    clear_scratch(project)
    path = project.scratch / f"{uuid.uuid4().hex}.parquet"
    try:
        with locked(path.with_suffix(".lock")):
            pq.write_table(cells, path, compression="lz4")
            written = path.stat().st_mtime - QUIET_SECONDS
            os.utime(path, (written, written))  # it is whole, so nobody need wait for it to settle
            yield path
    finally:
        remove(path)
        remove(path.with_suffix(".lock"))


def clear_scratch(project: Project) -> None:
    """Delete the frames of runs that were killed."""
    for path in project.scratch.glob("*.parquet"):
        if not is_locked(path.with_suffix(".lock")):
            remove(path)
            remove(path.with_suffix(".lock"))
