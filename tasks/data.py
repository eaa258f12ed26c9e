"""Tasks that bring rows in and choose those to learn from."""

import logging

import pyarrow as pa
from msgspec.structs import astuple

from regrow.datasets.from_rows import require_enough_rows
from regrow.pipeline.ingest.intake import Source, require_passed
from regrow.pipeline.retrain.evaluate import worries
from regrow.pipeline.retrain.holdout import plan_contest
from regrow.storage.redaction import redacted
from regrow.storage.registry.state import read_registry
from regrow.storage.store.snapshot import take_snapshot
from regrow.tasks.artifacts import publish, table, text
from regrow.tasks.base import step
from regrow.tasks.workspace import Workspace

log = logging.getLogger(__name__)


@step("read", lambda parameters: f"read {parameters['work'].intake.name_of(parameters['source'])}")
def read(work: Workspace, source: Source) -> None:
    log.info("Reading %s", work.intake.name_of(source))
    work.incoming = work.intake.read(source)


@step("validate")
def validate(work: Workspace) -> None:
    """Fails if the batch does, so that the UI shows where."""
    work.validation = validation = work.intake.validate(work.incoming)
    flagged = [result for result in validation.results if result.status != "passed"]
    work.checks += validation.results
    publish(
        work.project,
        "validation",
        f"### {text(work.incoming.source)}",
        f"{validation.checks - len(flagged):,} of {validation.checks:,} expectations passed. "
        f"{len(validation.bad_rows):,} rows are bad.",
        *(text(redacted(work.project, one)) for one in (*validation.failures, *validation.warnings)),
        table(["Expectation", "Column", "Status", "Detail"], map(astuple, flagged)),
    )
    require_passed(validation)


@step("store")
def store(work: Workspace, *, to_train: bool) -> None:
    receipt = work.intake.store(work.incoming, work.validation, to_train=to_train)
    del work.incoming
    pa.default_memory_pool().release_unused()
    work.receipts.append(receipt)
    work.notes += receipt.notes
    notes = (redacted(work.project, note) for note in receipt.notes)
    publish(work.project, "batch", *map(text, (receipt.sentence(), *notes)))


@step("snapshot")
def snapshot(work: Workspace) -> None:
    work.snapshot = taken = take_snapshot(work.project)
    dataset = taken.dataset
    require_enough_rows(dataset.task, dataset.target, dataset.groups, "The store", taken.unsettled)


@step("split")
def split(work: Workspace) -> None:
    registry, dataset = read_registry(work.project), work.snapshot.dataset
    work.rival, work.contest = registry.champion, plan_contest(work.project, work.snapshot, registry)
    contest = work.contest
    work.learning, work.holdout = dataset.take(contest.learn), dataset.take(contest.holdout)
    work.worries += worries(work.learning)
    sentence = f"Learning from {len(contest.learn):,} rows; holding out {len(contest.holdout):,}, {contest.description}"
    log.info("%s", sentence)
    publish(work.project, "split", *map(text, (f"{sentence}.", *work.worries)))
