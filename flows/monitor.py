"""The monitoring flow."""

from prefect import flow

from regrow.monitor.findings import Findings
from regrow.storage.project import Project
from regrow.tasks import monitoring
from regrow.tasks.base import name_flow_run, project_name, tidy
from regrow.tasks.notices import notify_on_failure


@flow(name="monitor", flow_run_name=project_name, persist_result=False, retries=0)
def monitor(project: str, retrain_on_drift: bool | None = None) -> Findings:
    """Look for drift, falling live accuracy, and stale data or models.

    Args:
        project: The folder that holds regrow.toml.
        retrain_on_drift: Whether drift starts a retrain, in place of the spec's choice.
    """
    here = Project(project)
    with notify_on_failure(here.folder):
        findings = monitoring.look(here)
        name_flow_run(findings.version)
        if findings.drifted and (
            here.spec.monitor.retrain_on_drift if retrain_on_drift is None else retrain_on_drift
        ):
            monitoring.ask_for_retrain()
        tidy(here)
        return findings
