"""scored.json: the files that the scoring flow has scored, so that it scores each content once."""

from datetime import datetime
from pathlib import Path

from msgspec import Struct

from regrow.clock import now
from regrow.errors import RegrowError
from regrow.storage.file_marks import FileMark, changed_files, mark_file, new_contents, stamp
from regrow.storage.project import Project
from regrow.storage.records import read_derived, write_record
from regrow.storage.source_files import matching_files, wait_until_written
from regrow.tables.io.folders import Location, only


class Scoring(Struct, frozen=True):
    file: FileMark
    output: str
    at: datetime


def files_to_score(project: Project, source: str, *, again: bool) -> list[Location]:
    """The files, and the parts of datasets, that are not scored yet. If there is none, `again` takes the newest."""
    history = _history(project)
    outputs = {scoring.output for scoring in history}
    matches = matching_files(project, source)
    tables = [
        table for match in matches if (table := only(match, lambda f: project.name_of(f) not in outputs))
    ]
    known, to_score = [scoring.file for scoring in history], []
    for table in tables:
        name = project.name_of(Path(table))
        if new := changed_files(table, name, known):
            wait_until_written(new)
            # A rewritten dataset is scored whole, even if some of its parts are the same.
            if new_contents(new, known):
                known += mark_file(new, name).with_parts()
                to_score.append(new)
    return to_score or (sorted(tables, key=lambda table: stamp(table)[1])[-1:] if again else [])


def record_scoring(project: Project, file: FileMark, output: Path) -> None:
    scorings = [Scoring(mark, project.name_of(output), now()) for mark in file.with_parts()]
    write_record(project.scored_path, [*_history(project), *scorings])


def was_scored(project: Project, mark: FileMark) -> bool:
    return any(scoring.file == mark for scoring in _history(project))


def last_scored(project: Project) -> datetime | None:
    return max((scoring.at for scoring in _history(project)), default=None)


def _history(project: Project) -> list[Scoring]:
    path = project.scored_path
    if not path.exists():
        return []
    if (history := read_derived(path, list[Scoring])) is None:
        raise RegrowError(
            f"{path} is damaged. Restore it from a backup, or delete it to go on without what it recorded."
        )
    return history
