"""Where rows come from: the files that a spec's patterns match, once they are complete."""

import fcntl
import glob
import signal
import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from regrow.errors import DataError, TransientError, did_you_mean
from regrow.storage.project import Project
from regrow.tables.io.folders import (
    Folder,
    Location,
    files_of,
    is_byproduct,
    is_dataset,
    is_partition,
    located,
    natural_order,
    partition_folders,
    parts_of,
)

QUIET_SECONDS = 2
_PATIENCE_SECONDS = 20


def matching_files(project: Project, *patterns: str) -> list[Location]:
    """The tables that paths, folders or globs name. Each pattern's tables are in natural order: 2 before 10.

    Each file is a table, but the parts of a dataset make one table together.
    """
    tables: dict[Path, set[Path]] = {}
    for pattern in patterns:
        for root, file in _matches(project, Path(pattern).expanduser()):
            tables.setdefault(root, set()).add(file)
    return [
        root if files == {root} else Folder(root, tuple(sorted(files, key=natural_order)))
        for root, files in tables.items()
    ]


def _matches(project: Project, pattern: Path) -> Iterator[tuple[Path, Path]]:
    """Pairs of a table and a file of it. The table is the file itself, or a dataset's folder."""
    path, wildcard = project.folder / pattern, str(pattern)
    if path.is_file():
        yield path, path
        return
    if path.is_dir():
        wildcard = glob.escape(wildcard) + "/*"
    is_whole = cache(lambda folder: folder != project.folder and is_dataset(folder))
    names = glob.glob(wildcard, root_dir=project.folder, recursive=True)  # noqa: PTH207 (Path.glob takes no absolute patterns, and matches hidden files)
    for name in sorted(names, key=natural_order):
        found = project.folder / name
        if "_temporary" in Path(name).parts:  # Spark's tasks are still at work there
            continue
        if is_whole(found if found.is_dir() else found.parent):
            above = [*partition_folders(found), found][0].parent
            root = found if found.is_dir() and not is_partition(found) else above
            yield from ((root, part) for part in parts_of(found))
        elif found.is_file() and not is_byproduct(found):
            yield found, found


def existing_file(path: Path) -> Path:
    if not path.is_file() and not path.is_dir():
        near = did_you_mean(path.name, (other.name for other in path.parent.glob("*")), cutoff=0.8)
        raise DataError(f"{path} is not there.{near or ' Check the path.'}")
    return path


def wait_until_written(location: Location) -> None:
    """Return once nobody has its files open for writing and they have stopped changing."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for path in map(existing_file, files_of(located(location))):
        while 0 <= time.time() - path.stat().st_mtime < QUIET_SECONDS or _is_open_for_writing(path):
            if time.monotonic() > deadline:
                raise TransientError(f"{path} is still being written. Try again when it is complete.")
            time.sleep(0.1)


def _is_open_for_writing(path: Path) -> bool:
    """Linux grants a read lease only on a file that nobody is writing."""
    if sys.platform != "linux":
        return False
    with path.open("rb") as file:
        try:
            # A writer that arrives during the lease signals its holder; SIGURG is ignored by default.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:  # any other error means that leases are not offered for this file
            return isinstance(error, BlockingIOError)
    return False
