"""Tasks that score files as they arrive, each one once and never over an earlier output."""

import logging
import re
from datetime import datetime
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

from msgspec import Struct
from prefect.runtime import flow_run

from regrow.clock import now
from regrow.score.model import Model
from regrow.score.outputs import Outputs
from regrow.storage.predictions import predict_file
from regrow.storage.project import Project
from regrow.storage.records import read_record, set_alert, write_record
from regrow.storage.seen import FileMark, mark_file
from regrow.storage.sources import matching_files, wait_until_written
from regrow.tasks.artifacts import publish, text
from regrow.tasks.base import step
from regrow.tasks.notices import notify

log = logging.getLogger(__name__)

_STALE = "nothing to score"


class Scoring(Struct, frozen=True):
    file: FileMark
    output: str
    at: datetime


@step("find files")
def find_files(project: Project, source: str, *, again: bool) -> list[Path]:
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


@step("score", lambda parameters: f"score {parameters['project'].name_of(parameters['file'])}")
def score_file(project: Project, model: Model, file: Path, output: str) -> str:
    mark = mark_file(file, project.name_of(file))
    path = _unused(project.folder / _filled(project, output, file, model.version))
    outputs = Outputs(project.spec.schedule.score_keep)
    scored = predict_file(
        project, model, file, path, outputs, threads=project.spec.learn.threads, refuse_broken=True
    )
    write_record(_history_path(project), [*_history(project), Scoring(mark, project.name_of(path), now())])
    set_alert(project, _STALE, None)
    sentence = f"Scored {scored.rows:,} rows of {mark.source} with {model.version}: {path}"
    log.info("%s", sentence)
    publish(project, "scores", text(sentence))
    notify(project, "scored", sentence, version=model.version, output=str(path))
    return str(path)


def report_nothing_new(project: Project, source: str) -> None:
    """Yesterday's file under today's date would be a silent wrong result, so nothing is written."""
    last = max((scoring.at for scoring in _history(project)), default=None)
    since = f"since {last:%Y-%m-%d %H:%M} UTC" if last else "yet"
    sentence = (
        f"No scores were written: {source!r} has had nothing new {since}. Check the job that exports it."
    )
    if last and (now() - last).total_seconds() < 3600 * project.spec.schedule.score_patience_hours:
        log.info("Nothing is new in %r", source)
        return
    log.warning("%s", sentence)
    if set_alert(project, _STALE, sentence):
        notify(project, "alert", sentence)


def _filled(project: Project, pattern: str, file: Path, version: str) -> Path:
    """The date is the one that the run was due on, however late it started."""
    due = flow_run.scheduled_start_time.astimezone(ZoneInfo(project.spec.schedule.time_zone))
    values = {"date": f"{due:%Y-%m-%d}", "time": f"{due:%H%M}", "name": file.stem, "version": version}
    return Path(re.sub(r"\{(\w+)\}", lambda found: values[found[1]], str(Path(pattern).expanduser())))


def _unused(path: Path) -> Path:
    if not path.exists():
        return path
    other = next(p for number in count(2) if not (p := path.with_stem(f"{path.stem}-{number}")).exists())
    log.warning("%s is there already, so these scores go to %s.", path, other.name)
    return other


def _history(project: Project) -> list[Scoring]:
    return read_record(_history_path(project), list[Scoring], [])


def _history_path(project: Project) -> Path:
    return project.state / "scored.json"
