"""Copies of rows in the project's scratch folder, for as long as a run needs them."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from regrow.storage.locks import is_locked, locked
from regrow.storage.project import Project
from regrow.storage.source_files import QUIET_SECONDS
from regrow.system.files import remove
from regrow.tables.io.reading import read_raw


@contextmanager
def scratch_path(project: Project, suffix: str = "") -> Iterator[Path]:
    """For a file or a folder. Unlike the system's temporary folder, this is on disk, and `forget` reaches it."""
    project.make_state()
    clear_scratch(project)
    path = project.scratch / f"{uuid.uuid4().hex}{suffix}"
    try:
        with locked(path.with_suffix(".lock")):
            yield path
    finally:
        _remove_with_lock(path)


@contextmanager
def frame_file(project: Project, frame: Any) -> Iterator[Path]:
    cells = read_raw(frame).cells
    with scratch_path(project, ".parquet") as path:
        pq.write_table(cells, path, compression="lz4")
        written = path.stat().st_mtime - QUIET_SECONDS
        os.utime(path, (written, written))  # it is complete, so ingest need not wait for it
        yield path


def clear_scratch(project: Project) -> None:
    """Delete what killed runs left."""
    for path in project.scratch.glob("*"):
        if path.suffix != ".lock" and not is_locked(path.with_suffix(".lock")):
            _remove_with_lock(path)


def _remove_with_lock(path: Path) -> None:
    remove(path)
    remove(path.with_suffix(".lock"))
