"""Tasks that bring rows in, and choose those to train on."""

import logging
from collections.abc import Sequence

from msgspec.structs import astuple

from regrow.checks.leaks import Leak
from regrow.checks.settings import Validation
from regrow.pipeline.ingest.cut_offs import make_rows, require_rows
from regrow.pipeline.ingest.intake import Intake, Source, require_passed
from regrow.pipeline.retrain.results import Ingested, Split
from regrow.pipeline.retrain.training import split_snapshot
from regrow.storage.project import Project
from regrow.storage.redaction import redacted
from regrow.storage.store.batches import Incoming
from regrow.storage.store.snapshot import Snapshot, take_snapshot
from regrow.tasks.artifacts import publish, table, text
from regrow.tasks.base import step

log = logging.getLogger(__name__)


@step("read", lambda parameters: f"read {parameters['intake'].name_of(parameters['source'])}")
def read(intake: Intake, source: Source) -> Incoming:
    log.info("Reading %s", intake.name_of(source))
    return intake.read(source)


@step("validate")
def validate(intake: Intake, incoming: Incoming) -> Validation:
    """Fails if the batch does, so that the UI shows where."""
    validation = intake.validate(incoming)
    flagged = [result for result in validation.results if result.status != "passed"]
    publish(
        intake.project,
        "validation",
        f"### {text(incoming.source)}",
        f"{validation.checks - len(flagged):,} of {validation.checks:,} expectations passed. "
        f"{len(validation.bad_rows):,} rows are bad.",
        *(text(redacted(intake.project, line)) for line in (*validation.failures, *validation.warnings)),
        table(["Expectation", "Column", "Status", "Detail"], map(astuple, flagged)),
    )
    require_passed(validation)
    return validation


@step("store")
def store(intake: Intake, incoming: Incoming, validation: Validation, *, to_train: bool) -> Ingested:
    receipt = intake.store(incoming, validation, to_train=to_train)
    notes = (redacted(intake.project, note) for note in receipt.notes)
    publish(intake.project, "batch", *map(text, (receipt.sentence(), *notes)))
    return Ingested(receipt, validation.results, notes=receipt.notes)


@step("make rows")
def rows_from_log(project: Project, after: Sequence[Ingested]) -> list[Ingested]:
    """The events come through their store; `after` is for the graph in the UI."""
    with project.lock("ingest", "Waiting for an ingest to end"):
        receipt = make_rows(project)
    require_rows(project)
    return [Ingested(receipt, ())] if receipt else []


@step("snapshot")
def snapshot(project: Project, after: Sequence[Ingested]) -> Snapshot:
    """The rows come through the store; `after` is for the graph in the UI."""
    return take_snapshot(project)


@step("split")
def split(project: Project, snapshot: Snapshot, threads: int | None, leaks: Sequence[Leak] | None) -> Split:
    split = split_snapshot(project, snapshot, threads, leaks)
    sentence = f"Training on {len(split.training):,} rows; holding out {len(split.holdout):,}, {split.plan.description}"
    log.info("%s", sentence)
    publish(project, "split", *map(text, (f"{sentence}.", *split.warnings)))
    return split
