"""Tasks that evaluate a model, make it a version, and tell of it."""

import logging
from contextlib import ExitStack
from itertools import starmap

from regrow.figures import figure
from regrow.learn.settings import LearnSettings
from regrow.pipeline.library import PendingLibrary
from regrow.pipeline.reports import write_report
from regrow.pipeline.retrain import register as registering
from regrow.pipeline.retrain.evaluate import evaluate
from regrow.pipeline.retrain.results import Baselines, Evaluated, Ingested, Registered, Split, Trained
from regrow.report.page import main_charts
from regrow.storage.project import Project
from regrow.storage.registry.versions import open_version
from regrow.tasks.artifacts import image, publish, score_table, text
from regrow.tasks.base import step
from regrow.tasks.notices import best_effort, notify

log = logging.getLogger(__name__)

gate = step("gate")(evaluate)


@step("register")
def register(
    project: Project,
    settings: LearnSettings,
    ingested: list[Ingested],
    split: Split,
    baselines: Baselines,
    trained: Trained,
    evaluated: Evaluated,
) -> Registered:
    facts, warnings = None, list[str]()
    with best_effort(project, "The report has no charts of the data or of SHAP values", warnings):
        facts = registering.report_facts(project, split, trained, settings.threads)
    return registering.register(project, ingested, split, baselines, trained, evaluated, facts, warnings)


@step("publish the verdict")
def verdict(project: Project, registered: Registered) -> None:
    version, evaluation = registered.version, registered.evaluation
    heading, reason = f"### {version}: {evaluation.verdict.decision}", text(evaluation.verdict.reason)
    scores = score_table(evaluation.metric, {version: evaluation.score, **evaluation.baselines})
    outlook = evaluation.outlook
    expected = (
        outlook and f"For the next {outlook.period}, expect {figure(outlook.low)} to {figure(outlook.high)}."
    )
    publish(project, "verdict", heading, reason, scores, expected or "")


@step("compile")
def compile_model(
    project: Project, settings: LearnSettings, registered: Registered, cleanup: ExitStack
) -> PendingLibrary:
    """Start building the C library."""
    log.info("Compiling")
    cleanup.enter_context(project.lock("library"))
    model_text = open_version(project, registered.version).model_text
    library = PendingLibrary(project, registered.version, model_text, settings.threads)
    cleanup.callback(library.close)
    return library


@step("check the C library")
def check_library(library: PendingLibrary, split: Split, trained: Trained) -> str | None:
    from regrow.learn.final.checks import trial_rows

    return library.finish(trial_rows(trained.scorer, split.snapshot.dataset.columns))


@step("report")
def report(project: Project, registered: Registered) -> None:
    path = write_report(project, registered.version)
    publish(project, "report", f"The report of {registered.version} is at {text(path)}.")


@step("draw the charts")
def charts(project: Project, registered: Registered) -> None:
    drawn = main_charts(open_version(project, registered.version))
    publish(project, "charts", f"### {registered.version}", *starmap(image, drawn.items()))


def announce(project: Project, registered: Registered) -> None:
    version, verdict = registered.version, registered.evaluation.verdict
    notify(project, verdict.decision, f"{version} {verdict.decision}. {verdict.reason}", version=version)
    if verdict.alert:
        notify(project, "alert", verdict.alert, version=version)
