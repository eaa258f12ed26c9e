"""Tasks that judge a model and make it a version."""

import logging

import msgspec
import numpy as np
import pyarrow as pa

from regrow.checks.profile import profile, sampled
from regrow.learn.intervals import score_with_interval
from regrow.report.facts import gather_facts
from regrow.score.bundle import holdout_table
from regrow.score.documents import Card, Evaluation
from regrow.score.parity import disagreement
from regrow.storage import registering
from regrow.storage.judging import hold_contest
from regrow.storage.libraries import PendingLibrary
from regrow.storage.reports import write_report
from regrow.storage.runs import Run, describe
from regrow.tasks.artifacts import publish, table, text
from regrow.tasks.base import step
from regrow.tasks.workspace import Workspace

log = logging.getLogger(__name__)

_PARITY_ROWS = 2000
_TOP_FEATURES = 5


@step("gate")
def gate(work: Workspace) -> bool:
    """Whether the challenger passes."""
    predictions = work.metric.as_judged(work.predictions, work.scorer.recipe.threshold)
    work.verdict = hold_contest(
        work.contest,
        work.snapshot.examples,
        work.metric,
        predictions,
        work.baselines["constant"],
        work.project.spec.gate,
    )
    work.score = score_with_interval(work.metric, work.holdout, predictions)
    work.baseline_scores = {
        name: score_with_interval(work.metric, work.holdout, theirs)
        for name, theirs in work.baselines.items()
    }
    return work.verdict.decision == "promoted"


@step("compile")
def compile_model(work: Workspace) -> None:
    """Start building the C library, and check the vector kernel against LightGBM."""
    log.info("Compiling")
    scorer = work.scorer
    rows = scorer.recipe.encoder.encode(sampled(work.snapshot.examples.columns, _PARITY_ROWS))
    if work.project.spec.compile.seconds:
        work.library = PendingLibrary(work.project, scorer.model_text, rows, work.settings.threads)
        work.cleanup.callback(work.library.close)
    fault = disagreement(scorer.forest, scorer.model_text, rows)
    work.kernel_agrees = fault is None
    if fault:
        work.worries.append(
            f"{fault} LightGBM itself will score this version, more slowly. Please report this."
        )


@step("register")
def register(work: Workspace) -> None:
    snapshot, contest, scorer = work.snapshot, work.contest, work.scorer
    summary, folds = work.learner.summary(work.holdout), work.learner.out_of_fold
    work.notes += summary.notes
    work.evaluation = Evaluation(
        metric=work.metric.name,
        higher_is_better=work.metric.higher_is_better,
        score=work.score,
        baselines=work.baseline_scores,
        verdict=work.verdict,
        holdout=contest.description,
        holdout_rows=len(contest.holdout),
        learning_rows=len(contest.learn),
        final_rows=len(work.learned),
        learning=summary,
        worries=tuple(work.worries),
        notes=tuple(work.notes),
        ingested=tuple(receipt.sentence() for receipt in work.receipts),
        checks=tuple(dict.fromkeys(work.checks)),
    )
    facts = gather_facts(
        snapshot.examples, work.holdout, work.predictions, scorer, work.project.schema, work.settings.threads
    )
    files = {
        "model.txt": scorer.model_text,
        "model.json": Card(work.project.schema, scorer.recipe, work.kernel_agrees),
        "report.json": msgspec.json.encode(facts).decode(),
        "trials.json": work.learner.trials,
        "profile.json": profile(snapshot.examples.columns.select(scorer.recipe.encoder.inputs)),
        "rows.parquet": pa.table({"row_id": np.sort(snapshot.row_ids[work.learned])}),
        "holdout.parquet": holdout_table(
            snapshot.row_ids[contest.holdout], work.holdout.target, work.predictions
        ),
        "folds.parquet": holdout_table(folds.ids, folds.target, folds.predictions).append_column(
            "fold", pa.array(folds.folds)
        ),
    }
    lineage = registering.lineage_of(snapshot, work.learned, work.rival)
    entry = registering.register(work.project, snapshot, lineage, work.evaluation, files)
    work.version = entry.version
    work.search.clear()
    scores = {entry.version: work.score, **work.baseline_scores}
    publish(
        work.project,
        "verdict",
        f"### {entry.version}: {entry.decision}",
        text(entry.reason),
        table(
            ["Model", text(work.metric.name), "95% from", "to"],
            [(name, s.value, s.low, s.high) for name, s in scores.items()],
        ),
    )


@step("report")
def report(work: Workspace) -> None:
    path = write_report(work.project, work.version)
    publish(work.project, "report", f"The report of {work.version} is at {text(path)}.")


@step("check the C library")
def check_library(work: Workspace) -> None:
    if work.library:
        log.info(
            "The model is saved. Waiting for its C library, for at most %g s",
            work.project.spec.compile.seconds,
        )
        if why_not := work.library.finish(work.version):
            work.notes.append(f"No C library was built; regrow's own scoring does not need one. {why_not}")


def conclusion(work: Workspace) -> Run:
    evaluation = work.evaluation
    top = [importance for importance in evaluation.learning.importances[:_TOP_FEATURES] if importance.gain]
    return describe(
        work.project,
        work.version,
        holdout=f"{evaluation.holdout_rows:,} unseen rows, {evaluation.holdout}",
        baselines={name: score.value for name, score in evaluation.baselines.items()},
        top_features={importance.column: importance.gain for importance in top},
        ingested=tuple(work.receipts),
        worries=tuple(filter(None, [work.verdict.alert, *work.worries])),
        notes=tuple(work.notes),
    )
