"""scored.json: the files that the scoring flow has scored, so that it scores each content once."""

from datetime import datetime
from pathlib import Path

from msgspec import Struct

from regrow.clock import now
from regrow.storage.file_marks import FileMark, changed, mark_file, stamp, unseen
from regrow.storage.project import Project
from regrow.storage.records import read_record, write_record
from regrow.storage.source_files import matching_files, wait_until_written
from regrow.tables.io.folders import Location, only


class Scoring(Struct, frozen=True):
    file: FileMark
    output: str
    at: datetime


def files_to_score(project: Project, source: str, *, again: bool) -> list[Location]:
    """The files, and the parts of datasets, that were not scored yet; if there is none, `again` takes the newest."""
    done = _history(project)
    outputs = {scoring.output for scoring in done}
    matches = matching_files(project, source)
    tables = [
        table for match in matches if (table := only(match, lambda f: project.name_of(f) not in outputs))
    ]
    seen, fresh = [scoring.file for scoring in done], []
    for table in tables:
        name = project.name_of(Path(table))
        if new := changed(table, name, seen):
            wait_until_written(new)
            if unseen(
                new, seen
            ):  # A dataset that was written anew is scored whole, though some parts are the same.
                seen += mark_file(new, name).with_parts()
                fresh.append(new)
    return fresh or (sorted(tables, key=lambda table: stamp(table)[1])[-1:] if again else [])


def record_scoring(project: Project, file: FileMark, output: Path) -> None:
    scorings = [Scoring(mark, project.name_of(output), now()) for mark in file.with_parts()]
    write_record(_path(project), [*_history(project), *scorings])


def last_scored(project: Project) -> datetime | None:
    return max((scoring.at for scoring in _history(project)), default=None)


def _history(project: Project) -> list[Scoring]:
    return read_record(_path(project), list[Scoring], [])


def _path(project: Project) -> Path:
    return project.state / "scored.json"
