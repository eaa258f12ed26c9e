"""The retrain flow."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from msgspec import structs
from prefect import flow

from regrow.checks.leaks import Leak
from regrow.flows.ingesting import ingest_all
from regrow.learn.settings import LearnSettings
from regrow.pipeline.ingest.events import with_event_tables
from regrow.pipeline.ingest.intake import Intake
from regrow.pipeline.ingest.tables import update_champions_history
from regrow.pipeline.retrain.outcome import Run, finished_run, skipped_run
from regrow.pipeline.retrain.results import Registered, Split, Trained
from regrow.pipeline.retrain.training import settings_for
from regrow.storage.project import Project
from regrow.storage.registry.state import read_registry
from regrow.tasks import data, learning, release
from regrow.tasks.base import name_flow_run, project_name, tidy, without_pause
from regrow.tasks.notices import best_effort, notify_on_failure

_retrain_flow = flow(name="retrain", flow_run_name=project_name, persist_result=False, retries=0)


@_retrain_flow
def retrain(
    project: str,
    file: str | None = None,
    budget: float | None = None,
    threads: int | None = None,
    force: bool = False,
) -> Run:
    """Ingest what is new, train a challenger, and promote it if it holds up on the holdout.

    Args:
        project: The folder that holds regrow.toml.
        file: A file to ingest beside the spec's sources.
        budget: Seconds for learning, in place of the spec's.
        threads: How many threads to use, in place of the spec's.
        force: Retrain though nothing is new. It never gets a model past the gate.
    """
    return _retrain(Intake(Project(project)), None, file, budget, threads, force)


def retrain_with(intake: Intake, leaks: Sequence[Leak] | None) -> Callable[..., Run]:
    """The same flow, for a caller in this process who has done some work already. Parameters cannot carry that."""

    @_retrain_flow
    def retrain(
        project: str, file: str | None, budget: float | None, threads: int | None, force: bool
    ) -> Run:
        return _retrain(intake, leaks, file, budget, threads, force)

    return retrain


def _retrain(
    intake: Intake,
    leaks: Sequence[Leak] | None,
    file: str | None,
    budget: float | None,
    threads: int | None,
    force: bool,
) -> Run:
    project = intake.project
    with notify_on_failure(project.folder), ExitStack() as held:
        project.require_spec()
        held.enter_context(project.lock("retrain", "Waiting for another retrain of this project to end"))
        intake = intake.beside(project := with_event_tables(project, {}))
        settings = settings_for(project, budget, threads)

        ingested = ingest_all(intake, project.folder / file if file else None)
        receipts = tuple(batch.receipt for batch in ingested)
        snapshot = data.snapshot(project, ingested)
        if not force and (skipped := skipped_run(project, snapshot, receipts)):
            name_flow_run("(nothing new)")
            tidy(project)
            return skipped
        name_flow_run(read_registry(project).next_version())

        split = data.split(project, snapshot, settings.threads, leaks)
        if snapshot.dataset.history:
            split = learning.history(project, settings, split)
        with learning.workers(project, settings) as workers:
            baselines = learning.baselines(project, settings, split, workers)
            tuned = learning.tune(project, settings, baselines)
            selected = learning.select_features(project, tuned)
            trained = learning.train(settings, split, selected)
            evaluated = release.gate(project, settings, split, baselines, trained)
            if evaluated.may_use_champions_recipe:
                trained = learning.train_as_champion(settings, split, trained, evaluated)
                evaluated = release.gate(project, settings, split, baselines, trained)
            if evaluated.verdict.decision == "promoted":
                trained = learning.refit(settings, split, trained, evaluated)
        with without_pause():
            registered = release.register(project, settings, ingested, split, baselines, trained, evaluated)
            return finished_run(project, _release(project, settings, split, trained, registered), receipts)


def _release(
    project: Project, settings: LearnSettings, split: Split, trained: Trained, registered: Registered
) -> Registered:
    """The version is saved by now, so a task that fails here only adds a warning."""
    update_champions_history(project, tidy=True)
    version, warnings, library, note = registered.version, list(registered.warnings), None, None
    with ExitStack() as cleanup:
        if registered.evaluation.verdict.decision == "promoted" and project.spec.compile.seconds:
            with best_effort(project, f"The C library of {version} was not built", warnings):
                library = release.compile_model(project, settings, registered, cleanup)
        with best_effort(project, f"The verdict on {version} did not reach Prefect", warnings):
            release.verdict(project, registered)
        with best_effort(project, f"The report of {version} was not written", warnings):
            release.report(project, registered)
        with best_effort(project, f"The charts of {version} were not drawn", warnings):
            release.charts(project, registered)
        if library:
            with best_effort(project, f"The C library of {version} was not kept", warnings):
                note = release.check_library(library, split, trained)
    with best_effort(project, "Old versions and logs were not removed", warnings):
        tidy(project)
    release.announce(project, registered)
    return structs.replace(
        registered, warnings=tuple(warnings), notes=(*registered.notes, *filter(None, [note]))
    )
