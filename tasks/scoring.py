"""Tasks that score files as they arrive, each one once and never over an earlier output."""

import logging
import re
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

from prefect.runtime import flow_run

from regrow.clock import now
from regrow.history.scoring import STALE_ROWS
from regrow.pipeline.predict import Scored, predict_entities, predict_file
from regrow.score.model import Model
from regrow.score.outputs import Outputs
from regrow.storage.event_tables import event_stores
from regrow.storage.file_marks import FileMark, mark_file
from regrow.storage.project import Project
from regrow.storage.records import read_store_summary, set_alert
from regrow.storage.registry.versions import load_model
from regrow.storage.scored_files import files_to_score, last_scored, record_scoring, was_scored
from regrow.tables.io.folders import Location
from regrow.tasks.artifacts import publish, text
from regrow.tasks.base import step
from regrow.tasks.notices import notify

log = logging.getLogger(__name__)

_STALE = "nothing to score"


@step("find files")
def find_files(project: Project, source: str, *, again: bool) -> list[Location]:
    return files_to_score(project, source, again=again)


@step("score", lambda parameters: f"score {parameters['project'].name_of(Path(parameters['file']))}")
def score_file(project: Project, model: Model, file: Location, output: str) -> str:
    mark = mark_file(file, project.name_of(Path(file)))
    path = _unused(project.folder / _filled(project, output, Path(file), model.version))
    outputs = Outputs(project.spec.schedule.score_keep)
    scored = predict_file(
        project, model, file, path, outputs, threads=project.spec.learn.threads, refuse_broken=True
    )
    return _announced(project, mark, path, scored)


@step("score")
def score_entities(project: Project, version: str | None, output: str, *, again: bool) -> list[str]:
    """Once for each state of the log."""
    log_store = event_stores(project)[0]
    mark = FileMark(log_store.name, 0, 0, read_store_summary(log_store).state)
    if was_scored(project, mark) and not again:
        report_nothing_new(project, log_store.name)
        return []
    model = load_model(project, version)
    path = _unused(project.folder / _filled(project, output, Path(log_store.name), model.version))
    scored = predict_entities(
        project, model, None, path, Outputs(), threads=project.spec.learn.threads, refuse_broken=True
    )
    return [_announced(project, mark, path, scored)]


def _announced(project: Project, mark: FileMark, path: Path, scored: Scored) -> str:
    record_scoring(project, mark, path)
    set_alert(project, _STALE, None)
    if set_alert(
        project,
        STALE_ROWS,
        stale := " ".join(each for each in scored.warnings if each.startswith("The history")) or None,
    ):
        notify(project, "alert", str(stale))
    sentence = f"Scored {scored.rows:,} rows of {mark.source} with {scored.version}: {path}"
    log.info("%s", sentence)
    publish(project, "scores", text(sentence))
    notify(project, "scored", sentence, version=scored.version, output=str(path))
    return str(path)


def report_nothing_new(project: Project, source: str) -> None:
    """Yesterday's file under today's date would be a silent wrong result, so nothing is written."""
    last = last_scored(project)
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
