"""A folder whose files are the parts of one table, as Spark, Hive, Dask and pandas write it."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from regrow.errors import DataError

_MARKERS = {"_SUCCESS", "_metadata", "_common_metadata"}
_PART = re.compile(r"part-\d{5}|part[-.]\d+\.parquet").match
_NOT_DATA = (".crc", "_$folder$", ".tmp", ".part", ".partial", ".filepart", ".crdownload", ".download")
_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Folder:
    """All of a folder's parts or some of them, in the order of their rows."""

    path: Path
    parts: tuple[Path, ...]
    rewritten: bool = False  # they replace parts that were read before

    def __fspath__(self) -> str:
        return str(self.path)


Location = Path | Folder


def located(path: str | os.PathLike[str]) -> Location:
    """A file as it is, and a folder with its parts."""
    if isinstance(path, Folder):
        return path
    path = Path(path).expanduser()
    if not os.path.isdir(path):  # noqa: PTH112 (it never raises)
        return path
    try:
        parts = _parts_in(path)
    except OSError as error:
        raise DataError(f"Cannot open {error.filename!r}: {error.strerror}.") from None
    if not parts:
        raise DataError(f"The folder {str(path)!r} holds no table. Check the export that wrote it.")
    return Folder(path, tuple(parts))


def files_of(location: Location) -> tuple[Path, ...]:
    return location.parts if isinstance(location, Folder) else (location,)


def only(location: Location, is_wanted: Callable[[Path], bool]) -> Location | None:
    """The same with only the wanted files, if there are any."""
    files = tuple(filter(is_wanted, files_of(location)))
    return (Folder(location.path, files) if isinstance(location, Folder) else location) if files else None


def is_dataset(folder: Path) -> bool:
    """Whether a folder was written as one table, rather than collecting separate files."""
    entries = list(folder.iterdir())
    if is_partition(folder) or any(entry.name in _MARKERS for entry in entries):
        return True
    kept = [entry for entry in entries if not _is_ignored(entry)]
    return bool(kept) and all(_PART(entry.name) or is_partition(entry) for entry in kept)


def is_partition(path: Path) -> bool:
    return path.name.find("=") > 0 and path.is_dir()


def partition_folders(part: Path) -> list[Path]:
    """The `name=value` folders that a file lies in, outermost first."""
    return list(takewhile(is_partition, part.absolute().parents))[::-1]


def partition_values(part: Path) -> dict[str, str | None]:
    pairs = (folder.name.split("=", 1) for folder in partition_folders(part))
    return {_decoded(name): None if value in ("", _NULL) else _decoded(value) for name, value in pairs}


def parts_of(path: Path) -> list[Path]:
    """The files with rows at or below a path. Hive writes a file of no bytes where a task had no rows."""
    if _is_ignored(path):
        return []
    return _parts_in(path) if path.is_dir() else [path] if path.is_file() and path.stat().st_size else []


def is_byproduct(file: Path) -> bool:
    """A checksum, a marker, a lock, or a download that is under way."""
    return file.name.endswith(_NOT_DATA) or file.name.startswith("~$") or file.name in _MARKERS


def natural_order(path: str | Path) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", os.fspath(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _decoded(text: str) -> str:
    return unquote(os.fsencode(text), errors="backslashreplace")


def _is_ignored(path: Path) -> bool:
    return is_byproduct(path) or (path.name.startswith((".", "_")) and not is_partition(path))


def _parts_in(folder: Path) -> list[Path]:
    return [part for entry in sorted(folder.iterdir(), key=natural_order) for part in parts_of(entry)]
