"""An ad-hoc retrain, as `regrow train` and `regrow.train` run it."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from regrow.checks.validator import validator_beside
from regrow.deployments.adhoc import connected, has_server, prefect_server
from regrow.errors import SpecError
from regrow.learn.settings import LearnSettings
from regrow.pipeline.ingest.read_once import reading_once
from regrow.spec.choices import Choices
from regrow.storage.project import Project
from regrow.storage.redaction import showing_cells
from regrow.storage.source_files import existing_file

if TYPE_CHECKING:
    from regrow.pipeline.retrain.outcome import Run

log = logging.getLogger(__name__)

_HEAVY = ("regrow.flows.retrain", "regrow.learn.learner")


def train(
    project: Project,
    data: Any,
    choices: Choices,
    *,
    budget: float | None = None,
    threads: int | None = None,
    force: bool = False,
    linger: float = 0,
) -> "Run":
    """`data` is a file's path, a frame, or None. All that can fail quickly does so before Prefect is needed."""
    LearnSettings(budget=1 if budget is None else budget, threads=threads)
    is_new = data is not None and project.outline() is not None
    if is_new and not choices.target and not project.spec_path.exists():
        raise SpecError(
            f"{project.folder} has no regrow.toml yet, so name the column to predict with --target. "
            f"{project.nearby_hint()}".rstrip()
        )
    if not is_new:
        choices.require_agreement(project.spec, str(project.spec_path))

    with ExitStack() as stack:
        # A server that is starting keeps the second core busy, and a notebook keeps its imports.
        beside = not linger and (os.cpu_count() or 1) > (1 if has_server() else 2)
        if beside:
            stack.enter_context(validator_beside())
        # A first run is never skipped, so its server can start while the spec is drafted.
        server = stack.enter_context(prefect_server(linger)) if is_new else None
        file = stack.enter_context(_as_file(project, data))
        notes: list[str] = []
        if is_new:
            stack.enter_context(reading_once())
            notes = _draft(project, file, choices)
        else:
            from regrow.pipeline.retrain.outcome import skip_early
            from regrow.tasks.webhooks import ping

            if not force and (skipped := skip_early(project, file)):
                ping(project)
                return skipped
            server = stack.enter_context(prefect_server(linger))
        log.info("Starting Prefect, for the retrain flow")
        with connected(
            server, project, *_HEAVY, *(["regrow.checks.validation"] if file and not beside else [])
        ):
            from regrow.flows.retrain import retrain

            with showing_cells():
                run = retrain(str(project.folder), str(file) if file else None, budget, threads, force)
    return structs.replace(run, notes=(*notes, *run.notes))


def _draft(project: Project, file: Path | None, choices: Choices) -> list[str]:
    from regrow.pipeline.init import start_project

    assert file
    drafted = start_project(project, file, choices, to_train=True)
    log.info("Drafted %s and %s", project.spec_path, project.suite_path.name)
    return drafted.remarks()


@contextmanager
def _as_file(project: Project, data: Any) -> Iterator[Path | None]:
    """A flow's parameters go through Prefect's API, so a frame travels as a file."""
    if data is None or isinstance(data, str | os.PathLike):
        yield None if data is None else existing_file(Path(data).expanduser()).absolute()
        return
    from regrow.storage.scratch import frame_file

    with frame_file(project, data) as path:
        yield path
