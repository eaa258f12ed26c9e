"""An ad-hoc retrain, as `regrow train` and `regrow.train` run it."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from regrow.checks.validator import validate_here, validator_process
from regrow.deployments.adhoc import connected, has_server, prefect_server
from regrow.errors import SpecError
from regrow.learn.settings import LearnSettings
from regrow.spec.choices import Choices
from regrow.storage.project import Project
from regrow.storage.redaction import showing_cells
from regrow.storage.source_files import existing_file

if TYPE_CHECKING:
    from regrow.pipeline.retrain.outcome import Run

log = logging.getLogger(__name__)


def train(
    project: Project,
    data: Any,
    choices: Choices,
    *,
    events: Sequence[tuple[str | None, Any]] = (),
    budget: float | None = None,
    threads: int | None = None,
    force: bool = False,
    linger: float = 0,
) -> Run:
    """`data` is a file's path, a frame, or None. So are the `events`, each with its table's name if that is given.

    All that can fail quickly does so before Prefect is needed.
    """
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
        has_free_core = not linger and (os.cpu_count() or 1) > (1 if has_server() else 2)
        validator = stack.enter_context(validator_process()) if has_free_core else validate_here
        # A first run is never skipped, so its server can start while the spec is drafted.
        server = stack.enter_context(prefect_server(linger)) if is_new else None
        file = None if data is None else _as_file(project, data, stack)
        event_files: dict[Path, str] = {}
        if events:
            from regrow.pipeline.ingest.events import name_tables

            event_files = name_tables(
                project, {_as_file(project, rows, stack): name for name, rows in events}
            )
        table, leaks, notes = None, None, list[str]()
        if is_new and file:
            from regrow.pipeline.init import start_project

            drafted, table = start_project(project, file, choices, event_files, to_train=True)
            log.info(
                "Drafted %s",
                f"{project.spec_path} and {project.suite_path.name}" if drafted else project.spec_path,
            )
            if drafted:
                leaks, notes = drafted.leaks if table.rows else None, drafted.remarks()
            del drafted
        if event_files:
            from regrow.pipeline.ingest.tables import ingest_events

            project = ingest_events(project, event_files, validator)
        if not (is_new and file):
            from regrow.pipeline.retrain.outcome import skip_early
            from regrow.tasks.webhooks import ping

            if not force and (skipped := skip_early(project, file)):
                ping(project)
                return skipped
            server = stack.enter_context(prefect_server(linger))

        log.info("Starting Prefect, for the retrain flow")
        # The slow imports happen now, while the server starts.
        from regrow.flows.retrain import retrain_with
        from regrow.pipeline.ingest.intake import Intake

        import_module("regrow.learn.learner")
        if file and validator is validate_here:
            import_module("regrow.checks.validation")
        retrain = retrain_with(Intake(Project(project.folder), validator, table), leaks)
        del table  # The intake lets go of it once it is stored.
        with connected(server, project), showing_cells():
            run = retrain(str(project.folder), file and str(file), budget, threads, force)
    return structs.replace(run, notes=(*notes, *run.notes))


def _as_file(project: Project, data: Any, stack: ExitStack) -> Path:
    """A flow's parameters go through Prefect's API, so a frame travels as a file."""
    if isinstance(data, str | os.PathLike):
        return existing_file(Path(data).expanduser()).absolute()
    from regrow.storage.scratch import frame_file

    return stack.enter_context(frame_file(project, data))
