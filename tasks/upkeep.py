"""Tasks that let a project be left alone."""

import logging

from regrow.checks.figures import count
from regrow.report.main_charts import main_charts
from regrow.storage.project import Project
from regrow.storage.registry import open_version
from regrow.storage.retention import apply_retention
from regrow.storage.runs import Run
from regrow.tasks.artifacts import image, publish
from regrow.tasks.base import step
from regrow.tasks.notices import notify

log = logging.getLogger(__name__)


@step("draw the charts")
def charts(project: Project, version: str) -> None:
    if drawn := main_charts(open_version(project, version)):
        publish(project, "charts", f"### {version}", *(image(title, svg) for title, svg in drawn.items()))


@step("tidy up")
def tidy(project: Project) -> None:
    removed = apply_retention(project)
    if removed.versions:
        log.info("Pruned %s, as [retention] asks", ", ".join(removed.versions))
    if removed.logs:
        log.info("Removed %s, as [retention] asks", count(removed.logs, "old prediction log"))


def announce(project: Project, run: Run, alert: str | None) -> Run:
    assert run.version and run.decision != "skipped"
    notify(project, run.decision, f"{run.version} {run.decision}. {run.reason}", version=run.version)
    if alert:
        notify(project, "alert", alert, version=run.version)
    return run
