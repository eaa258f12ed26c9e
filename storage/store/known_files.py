"""The files that the store has taken or refused. Of a folder it knows each part, and so reads only new ones."""

from dataclasses import astuple, replace
from pathlib import Path

from regrow.storage.file_marks import FileMark, changed, replaces_seen_parts, stamp, unseen
from regrow.storage.project import Project
from regrow.storage.store.database import Database
from regrow.tables.io.folders import Folder, Location, located


class KnownFiles:
    def __init__(self, project: Project, database: Database, rules: str) -> None:
        """A refusal counts only if it was under these rules."""
        rows = database.run(
            "SELECT source, size, modified, sha256, refusal FROM files WHERE refusal IS NULL OR rules = ?",
            rules,
        )
        self._project = project
        self._stored = {FileMark(*row[:4]) for row in rows if row[4] is None}
        self._tried = {row[:3]: row[4] for row in rows}

    def is_stored(self, location: Location) -> bool:
        """Whether these very bytes were ingested before, under any name."""
        return self._unstored(location) is None

    def is_stored_as_parts(self, path: Path) -> bool:
        """The store knows rows again by the batch that they start, which a part of a folder need not do."""
        folders = set(map(str, Path(self._project.name_of(path)).parents))
        is_in_parts = path.is_dir() or any(mark.source in folders for mark in self._stored)
        return is_in_parts and self.is_stored(path)

    def to_read(self, location: Location) -> Location:
        """A file, or the new parts of a folder."""
        location = located(location)
        if isinstance(location, Folder) and isinstance(new := self._unstored(location), Folder):
            name = self._project.name_of(new.path)
            return replace(new, rewritten=replaces_seen_parts(new, name, self._stored))
        return location

    def waiting(self, location: Location) -> tuple[Location | None, str | None]:
        """The same, unless it was tried just as it is now; and why it was refused, if it was."""
        new = self._unstored(location) if isinstance(location, Folder) else location
        state = new and (self._project.name_of(Path(new)), *stamp(new))
        return (None, self._tried[state]) if state in self._tried else (new, None)

    def _unstored(self, location: Location) -> Location | None:
        new: Location | None = located(location)
        if isinstance(new, Folder):
            new = changed(new, self._project.name_of(new.path), self._stored)
        elif not Path(location).is_file():
            return location
        return new and unseen(new, self._stored)


def remember_stored(database: Database, mark: FileMark) -> None:
    for one in mark.with_parts():
        _insert(database, one, None, None)


def remember_refused(database: Database, mark: FileMark, refusal: str, rules: str) -> None:
    """A folder's parts are not noted, so that all are tried again once one of them is mended."""
    _insert(database, mark.with_parts()[0], refusal, rules)


def _insert(database: Database, mark: FileMark, refusal: str | None, rules: str | None) -> None:
    database.run(
        "DELETE FROM files WHERE sha256 = ? AND (source = ? OR refusal IS NOT NULL)", mark.sha256, mark.source
    )
    database.run("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", *astuple(mark), refusal, rules)
