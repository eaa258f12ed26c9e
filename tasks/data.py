"""Tasks that bring rows in and choose those to learn from."""

import logging

import pyarrow as pa
from msgspec.structs import astuple

from regrow.learn.rows import require_examples
from regrow.storage.contest import plan_contest
from regrow.storage.intake import Source, require_passed
from regrow.storage.judging import worries
from regrow.storage.ledger import read_ledger
from regrow.storage.redaction import redacted
from regrow.storage.snapshot import take_snapshot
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
    examples = taken.examples
    require_examples(examples.task, examples.target, examples.groups, "The store", taken.unsettled)


@step("split")
def split(work: Workspace) -> None:
    ledger, examples = read_ledger(work.project), work.snapshot.examples
    work.rival, work.contest = ledger.champion, plan_contest(work.project, work.snapshot, ledger)
    contest = work.contest
    work.learning, work.holdout = examples.take(contest.learn), examples.take(contest.holdout)
    work.worries += worries(work.learning)
    sentence = f"Learning from {len(contest.learn):,} rows; holding out {len(contest.holdout):,}, {contest.description}"
    log.info("%s", sentence)
    publish(work.project, "split", *map(text, (f"{sentence}.", *work.worries)))
