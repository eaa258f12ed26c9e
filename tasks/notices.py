"""Telling the user what happened while they were away: Prefect events, the webhook, and alerts in `status`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import UUID

from prefect.events import emit_event
from prefect.runtime import deployment, flow_run

from regrow.errors import RegrowError
from regrow.spec.serving import EventName
from regrow.storage.project import Project
from regrow.storage.records import read_alerts, set_alert
from regrow.storage.redaction import redacted
from regrow.tasks import webhooks
from regrow.tasks.base import recorded

log = logging.getLogger(__name__)


@contextmanager
def notify_on_failure(folder: Path) -> Iterator[None]:
    """Around a flow's body: it is recorded, a failure is reported, and a success is pinged."""
    project = Project(folder)  # its own, so that a run that waits for a lock reads the spec afterwards
    with recorded():
        webhooks.warn_of_unset(project)
        try:
            yield
        except Exception as error:
            report_failure(
                project,
                "failed",
                flow_run.flow_name,
                _reason(project, error),
                flow_run.id,
                unattended=bool(deployment.id),
            )
            raise
        set_alert(project, _topic(flow_run.flow_name), None)
        webhooks.ping(project)


@contextmanager
def best_effort(project: Project, loss: str, warnings: list[str]) -> Iterator[None]:
    """Around work that must not cost a retrain its model. An error becomes one of the `warnings`, and an alert."""
    try:
        yield
    except Exception as error:
        warnings.append(f"{loss}. {_reason(project, error).rstrip('.')}.")
        log.exception("%s", warnings[-1])
        notify(project, "alert", warnings[-1])


def notify(project: Project, happening: EventName, message: str, **details: str) -> None:
    details = {"project": str(project.folder), "message": message, "run": flow_run.id, **details}
    resource = {
        "prefect.resource.id": f"regrow.project.{project.folder}",
        "prefect.resource.name": project.folder.name,
    }
    emit_event(f"regrow.{happening}", resource, payload=details)
    webhooks.post(project, happening, message, details)


def report_failure(
    project: Project, happening: EventName, flow: str, reason: str, run: UUID | str, *, unattended: bool
) -> None:
    """An `unattended` run's error also shows in `regrow status`, until that flow next succeeds."""
    message = f"A {flow} run {happening}. {reason}"
    notify(project, happening, message, run=str(run))
    if unattended:
        with suppress(RegrowError, OSError):
            others = [
                alert.message
                for topic, alert in read_alerts(project).items()
                if topic not in (_topic(flow), webhooks.MISSED)
            ]
            if not any(reason in other for other in others):
                webhooks.keep_alert(project, _topic(flow), message)


def _reason(project: Project, error: Exception) -> str:
    """A library's error may quote a cell too."""
    if isinstance(error, RegrowError):
        return str(error)
    return redacted(project, f"{type(error).__name__}: {error}")


def _topic(flow: str) -> str:
    return f"{flow} run"
