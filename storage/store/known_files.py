"""The files that the store has taken or refused. It knows each part of a folder, so only new parts are read."""

from dataclasses import astuple, replace
from pathlib import Path

from regrow.storage.file_marks import FileMark, changed_files, new_contents, replaces_known_parts, stamp
from regrow.storage.project import Project
from regrow.storage.store.database import Database
from regrow.tables.io.folders import Folder, Location, located


class KnownFiles:
    def __init__(self, project: Project, database: Database, rules: str) -> None:
        """`rules` is a hash of the spec and the checks. A file that was refused under other rules is tried again."""
        rows = database.run(
            "SELECT source, size, modified, sha256, refusal FROM files WHERE refusal IS NULL OR rules = ?",
            rules,
        )
        self._project = project
        self._stored = {FileMark(*row[:4]) for row in rows if row[4] is None}
        self._tried = {row[:3]: row[4] for row in rows}

    def is_stored(self, location: Location) -> bool:
        """Whether the same bytes were ingested before, under any name."""
        return self._unstored(location) is None

    def is_stored_as_parts(self, path: Path) -> bool:
        """Whether this is a stored folder, or a part of one. Deduplication would miss a part in mid-batch."""
        folders = set(map(str, Path(self._project.name_of(path)).parents))
        is_in_parts = path.is_dir() or any(mark.source in folders for mark in self._stored)
        return is_in_parts and self.is_stored(path)

    def to_read(self, location: Location) -> Location:
        """A file, or the new parts of a folder."""
        location = located(location)
        if isinstance(location, Folder) and isinstance(new := self._unstored(location), Folder):
            name = self._project.name_of(new.path)
            return replace(new, rewritten=replaces_known_parts(new, name, self._stored))
        return location

    def waiting(self, location: Location) -> tuple[Location | None, str | None]:
        """What is left to read, or None if it was tried and has not changed. Also the reason, if it was refused."""
        new = self._unstored(location) if isinstance(location, Folder) else location
        state = new and (self._project.name_of(Path(new)), *stamp(new))
        return (None, self._tried[state]) if state in self._tried else (new, None)

    def _unstored(self, location: Location) -> Location | None:
        new: Location | None = located(location)
        if isinstance(new, Folder):
            new = changed_files(new, self._project.name_of(new.path), self._stored)
        elif not Path(location).is_file():
            return location
        return new and new_contents(new, self._stored)


def remember_stored(database: Database, mark: FileMark) -> None:
    for part in mark.with_parts():
        _insert(database, part, None, None)


def remember_refused(database: Database, mark: FileMark, refusal: str, rules: str) -> None:
    """A folder's parts are not noted, so that all are tried again once one of them is fixed."""
    _insert(database, mark.with_parts()[0], refusal, rules)


def _insert(database: Database, mark: FileMark, refusal: str | None, rules: str | None) -> None:
    database.run(
        "DELETE FROM files WHERE sha256 = ? AND (source = ? OR refusal IS NOT NULL)", mark.sha256, mark.source
    )
    database.run("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", *astuple(mark), refusal, rules)
