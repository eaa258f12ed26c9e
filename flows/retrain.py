"""The retrain flow."""

from pathlib import Path

from prefect import flow

from regrow.errors import DataError
from regrow.pipeline.ingest.intake import Source
from regrow.pipeline.retrain.outcome import Run, skipped_run
from regrow.storage.registry.state import read_registry
from regrow.tasks import data, learning, release, upkeep
from regrow.tasks.base import name_flow_run, project_name, without_pause
from regrow.tasks.notices import best_effort, notify_on_failure
from regrow.tasks.workspace import Workspace, retraining


@flow(name="retrain", flow_run_name=project_name, persist_result=False, retries=0)
def retrain(
    project: str,
    file: str | None = None,
    budget: float | None = None,
    threads: int | None = None,
    force: bool = False,
) -> Run:
    """Ingest what is new, train a challenger, and promote it if it holds up on unseen rows.

    Args:
        project: The folder that holds regrow.toml.
        file: A file to ingest beside the spec's sources.
        budget: Seconds for learning, in place of the spec's.
        threads: How many threads to use, in place of the spec's.
        force: Retrain though nothing is new. It never gets a model past the gate.
    """
    with notify_on_failure(project), retraining(project, budget, threads) as work:
        ingest_all(work, work.project.folder / file if file else None)
        data.snapshot(work)
        if not force and (skipped := skipped_run(work.project, work.snapshot, tuple(work.receipts))):
            name_flow_run("(nothing new)")
            upkeep.tidy(work.project)
            return skipped
        name_flow_run(read_registry(work.project).next_version())

        data.split(work)
        learning.baselines(work)
        learning.tune(work)
        learning.select(work)
        learning.train(work)
        if release.gate(work):
            learning.refit(work)
        release.compile_model(work)
        with without_pause():
            release.register(work)
            with best_effort(work, f"The report of {work.version} was not written"):
                release.report(work)
            with best_effort(work, f"The charts of {work.version} were not drawn"):
                release.charts(work)
            with best_effort(work, f"The C library of {work.version} was not kept"):
                release.check_library(work)
            with best_effort(work, "Old versions and logs were not removed"):
                upkeep.tidy(work.project)
            return release.announce(work)


def ingest_all(work: Workspace, file: Path | None) -> None:
    """A bad source fails the run, but only after the good ones are stored; later runs pass it by."""
    faults = []
    with work.project.lock("ingest", "Waiting for an ingest to end"):
        sources: list[Source] = [*work.intake.waiting_files(), *work.project.spec.databases]
        for source in sources:
            try:
                ingest(work, source, to_train=False)
            except DataError as error:
                work.intake.refuse(source, error)
                faults.append(error)
        if file and not work.intake.is_stored(file):
            ingest(work, file, to_train=True)
    if faults:
        raise faults[0]


def ingest(work: Workspace, source: Source, *, to_train: bool) -> None:
    data.read(work, source)
    data.validate(work)
    data.store(work, to_train=to_train)
