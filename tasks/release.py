"""Tasks that judge a model and make it a version."""

import logging
from itertools import starmap

import msgspec
import numpy as np
import pyarrow as pa

from regrow.checks.profile import profile
from regrow.evaluate.bootstrap import score_with_interval
from regrow.evaluate.gate import Entrant
from regrow.learn.final.checks import trial_rows
from regrow.pipeline.reports import write_report
from regrow.pipeline.retrain import register as registering
from regrow.pipeline.retrain.evaluate import hold_contest
from regrow.pipeline.retrain.outcome import Run, describe, unlisted_columns
from regrow.report.main_charts import main_charts
from regrow.report.stats.facts import gather_facts
from regrow.report.worries import score_worries
from regrow.score.bundle import holdout_table
from regrow.score.documents import Evaluation, Metadata
from regrow.storage.redaction import redacted
from regrow.storage.registry.libraries import PendingLibrary
from regrow.storage.registry.versions import open_version
from regrow.tasks.artifacts import image, publish, score_table, text
from regrow.tasks.base import step
from regrow.tasks.notices import best_effort, notify
from regrow.tasks.workspace import Workspace

log = logging.getLogger(__name__)

_TOP_FEATURES = 5


@step("gate")
def gate(work: Workspace) -> bool:
    """Whether the challenger passes."""
    challenger = Entrant("the new model", work.predictions, work.scorer.preprocessing.threshold)
    work.verdict = hold_contest(
        work.contest,
        work.snapshot.dataset,
        work.metric,
        challenger,
        work.baselines,
        work.project.spec.gate,
        work.settings.threads,
    )
    predictions = work.metric.as_judged(challenger.predictions, challenger.threshold)
    work.score = score_with_interval(work.metric, work.holdout, predictions)
    work.baseline_scores = {
        name: score_with_interval(work.metric, work.holdout, theirs)
        for name, theirs in work.baselines.items()
    }
    return work.verdict.decision == "promoted"


@step("compile")
def compile_model(work: Workspace) -> None:
    """Start building the C library."""
    log.info("Compiling")
    if work.project.spec.compile.seconds:
        rows = trial_rows(work.scorer, work.snapshot.dataset.columns)
        work.library = PendingLibrary(work.project, work.scorer.model_text, rows, work.settings.threads)
        work.cleanup.callback(work.library.close)


@step("register")
def register(work: Workspace) -> None:
    files = _files(work)
    with best_effort(work, "The report has no charts of the data or of SHAP values"):
        files["report.json"] = _report_facts(work)
    work.evaluation = _evaluation(work)
    lineage = registering.lineage_of(work.snapshot, work.learned, work.rival)
    entry = registering.register(work.project, work.snapshot, lineage, work.evaluation, files)
    work.version = entry.version
    work.search.clear()
    scores = score_table(work.metric.name, {entry.version: work.score, **work.baseline_scores})
    with best_effort(work, f"The verdict on {work.version} did not reach Prefect"):
        publish(work.project, "verdict", f"### {entry.version}: {entry.decision}", text(entry.reason), scores)


@step("report")
def report(work: Workspace) -> None:
    path = write_report(work.project, work.version)
    publish(work.project, "report", f"The report of {work.version} is at {text(path)}.")


@step("draw the charts")
def charts(work: Workspace) -> None:
    drawn = main_charts(open_version(work.project, work.version))
    publish(work.project, "charts", f"### {work.version}", *starmap(image, drawn.items()))


@step("check the C library")
def check_library(work: Workspace) -> None:
    if work.library:
        seconds = work.project.spec.compile.seconds
        log.info("The model is saved. Waiting for its C library, for at most %g s", seconds)
        if why_not := work.library.finish(work.version):
            work.notes.append(f"No C library was built; regrow's own scoring does not need one. {why_not}")


def announce(work: Workspace) -> Run:
    """Send the notices, and give the run's answer."""
    run = _conclusion(work)
    assert run.decision != "skipped"
    notify(work.project, run.decision, f"{work.version} {run.decision}. {run.reason}", version=work.version)
    if work.verdict.alert:
        notify(work.project, "alert", work.verdict.alert, version=work.version)
    return run


def _conclusion(work: Workspace) -> Run:
    evaluation = work.evaluation
    top = [importance for importance in evaluation.learning.importances[:_TOP_FEATURES] if importance.gain]
    return describe(
        work.project,
        work.version,
        holdout=f"{evaluation.holdout_rows:,} unseen rows, {evaluation.holdout}",
        baselines={name: score.value for name, score in evaluation.baselines.items()},
        top_features={importance.column: importance.gain for importance in top},
        ingested=tuple(work.receipts),
        worries=tuple(filter(None, [work.verdict.alert, *work.worries, *score_worries(evaluation)])),
        notes=tuple(work.notes),
    )


def _files(work: Workspace) -> dict[str, object]:
    snapshot, scorer, folds = work.snapshot, work.scorer, work.learner.out_of_fold
    holdout_ids = snapshot.row_ids[work.contest.holdout]
    out_of_fold = holdout_table(folds.ids, folds.target, folds.predictions)
    return {
        "model.txt": scorer.model_text,
        "model.json": Metadata(work.project.schema, scorer.preprocessing, work.kernel_fault is None),
        "trials.json": work.learner.trials,
        "profile.json": profile(snapshot.dataset.columns.select(scorer.preprocessing.encoder.inputs)),
        "rows.parquet": pa.table({"row_id": np.sort(snapshot.row_ids[work.learned])}),
        "holdout.parquet": holdout_table(holdout_ids, work.holdout.target, work.predictions),
        "folds.parquet": out_of_fold.append_column("fold", pa.array(folds.folds)),
    }


def _report_facts(work: Workspace) -> str:
    dataset, schema = work.snapshot.dataset, work.project.schema
    facts = gather_facts(dataset, work.holdout, work.predictions, work.scorer, schema, work.settings.threads)
    return msgspec.json.encode(facts).decode()  # as text, or each of its many numbers would get a line


def _evaluation(work: Workspace) -> Evaluation:
    contest, summary = work.contest, work.learner.summary(work.holdout)
    work.notes += summary.notes
    if work.kernel_fault:
        work.worries.append(
            f"{work.kernel_fault} LightGBM itself will score this version, more slowly. Please report this."
        )
    return Evaluation(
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
        notes=tuple(redacted(work.project, note) for note in work.notes),
        ingested=tuple(receipt.sentence() for receipt in work.receipts),
        checks=tuple(dict.fromkeys(work.checks)),
        unlisted=unlisted_columns(work.project),
    )
