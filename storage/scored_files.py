"""scored.json: the files that the scoring flow has scored, so that it scores each content once."""

from datetime import datetime
from pathlib import Path

from msgspec import Struct

from regrow.clock import now
from regrow.storage.project import Project
from regrow.storage.records import read_record, write_record
from regrow.storage.seen import FileMark, mark_file
from regrow.storage.sources import matching_files, wait_until_written


class Scoring(Struct, frozen=True):
    file: FileMark
    output: str
    at: datetime


def files_to_score(project: Project, source: str, *, again: bool) -> list[Path]:
    """The files whose content was not scored yet; if there is none, `again` takes the newest."""
    done = _history(project)
    outputs = {scoring.output for scoring in done}
    files = [path for path in matching_files(project, source) if project.name_of(path) not in outputs]
    unchanged = {(scoring.file.source, scoring.file.size, scoring.file.modified) for scoring in done}
    contents, fresh = {scoring.file.sha256 for scoring in done}, []
    for path in files:
        if (project.name_of(path), path.stat().st_size, path.stat().st_mtime_ns) not in unchanged:
            wait_until_written(path)
            if (content := mark_file(path, "").sha256) not in contents:
                contents.add(content)
                fresh.append(path)
    return fresh or (sorted(files, key=lambda path: path.stat().st_mtime)[-1:] if again else [])


def record_scoring(project: Project, file: FileMark, output: Path) -> None:
    write_record(_path(project), [*_history(project), Scoring(file, project.name_of(output), now())])


def last_scored(project: Project) -> datetime | None:
    return max((scoring.at for scoring in _history(project)), default=None)


def _history(project: Project) -> list[Scoring]:
    return read_record(_path(project), list[Scoring], [])


def _path(project: Project) -> Path:
    return project.state / "scored.json"
