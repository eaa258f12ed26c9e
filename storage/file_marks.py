"""The size, time and hash of a file or folder, by which regrow recognises it."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from regrow.tables.io.folders import Folder, Location, files_of, only, partition_folders, partition_values


@dataclass(frozen=True)
class FileMark:
    source: str
    size: int
    modified: int
    sha256: str

    def with_parts(self) -> list[FileMark]:
        return [self]


@dataclass(frozen=True)
class FolderMark(FileMark):
    parts: tuple[FileMark, ...]
    rewritten: bool

    def with_parts(self) -> list[FileMark]:
        return [FileMark(self.source, self.size, self.modified, self.sha256), *self.parts]


def stamp(location: Location) -> tuple[int, int]:
    """Its size and the time of its last change. Renaming a partition counts as a change of its folder."""
    statuses = [file.stat() for file in files_of(location)]
    times = [status.st_mtime_ns for status in statuses]
    if isinstance(location, Folder):
        folders = {folder for part in location.parts for folder in partition_folders(part)}
        times += [folder.stat().st_mtime_ns for folder in (location.path, *folders)]
    return sum(status.st_size for status in statuses), max(times)


def mark_file(location: Location, source: str) -> FileMark:
    size, modified = stamp(location)
    if isinstance(location, Folder):
        parts = tuple(mark_file(part, _name(location, source, part)) for part in location.parts)
        digest = hashlib.sha256(" ".join(part.sha256 for part in parts).encode())
        return FolderMark(source, size, modified, digest.hexdigest(), parts, location.rewritten)
    with location.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    if partition := partition_values(location):  # The same bytes in another partition are other rows.
        digest.update(ascii(partition).encode())
    return FileMark(source, size, modified, digest.hexdigest())


def changed_files(location: Location, source: str, known: Collection[FileMark]) -> Location | None:
    """Its files whose name, size and time match no known mark."""
    stamps = {(mark.source, mark.size, mark.modified) for mark in known}
    return only(location, lambda file: (_name(location, source, file), *stamp(file)) not in stamps)


def new_contents(location: Location, known: Collection[FileMark]) -> Location | None:
    """Its files whose bytes match no known mark, under any name."""
    sizes, contents = {mark.size for mark in known}, {mark.sha256 for mark in known}
    return only(
        location, lambda file: stamp(file)[0] not in sizes or mark_file(file, "").sha256 not in contents
    )


def replaces_known_parts(folder: Folder, source: str, known: Collection[FileMark]) -> bool:
    """Whether a known part has changed or gone in a partition that has new parts, as after a compaction."""
    names = {Path(_name(folder, source, part)) for part in folder.parts}
    partitions = {name.parent for name in names}
    beside = (name for mark in known if (name := Path(mark.source)).parent in partitions)
    return any(name in names or not (folder.path / name.relative_to(source)).exists() for name in beside)


def _name(location: Location, source: str, file: Path) -> str:
    return str(source / file.relative_to(location))
