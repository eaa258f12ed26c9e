"""Where rows come from: the files that a spec's patterns match, once they are wholly written."""

import fcntl
import glob
import re
import signal
import sys
import time
from pathlib import Path

from regrow.errors import DataError, TransientError, did_you_mean
from regrow.storage.project import Project

QUIET_SECONDS = 2
_PATIENCE_SECONDS = 20
_UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload", ".download")


def matching_files(project: Project, pattern: str) -> list[Path]:
    """The files that a path, a folder or a glob names, in the natural order of their names."""
    path = project.folder / Path(pattern).expanduser()
    if path.is_file():
        return [path]
    wildcard = str(Path(pattern).expanduser())
    if path.is_dir():
        wildcard = f"{glob.escape(wildcard)}/*"
    found = [project.folder / name for name in glob.glob(wildcard, root_dir=project.folder, recursive=True)]  # noqa: PTH207 (Path.glob takes no absolute patterns, and matches hidden files)
    files = [f for f in found if f.is_file() and f.suffix not in _UNFINISHED and not f.name.startswith("~$")]
    return sorted(files, key=_natural)


def existing_file(path: Path) -> Path:
    if not path.is_file():
        if path.is_dir():
            raise DataError(f"{path} is a folder, not a file. Name a file in it, or list it under sources.")
        near = did_you_mean(path.name, (other.name for other in path.parent.glob("*")), cutoff=0.8)
        raise DataError(f"{path} is not there.{near or ' Check the path.'}")
    return path


def wait_until_written(path: Path) -> None:
    """Return once nobody has the file open for writing and it has stopped changing."""
    existing_file(path)
    deadline = time.monotonic() + _PATIENCE_SECONDS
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


def _natural(path: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(path)))]
