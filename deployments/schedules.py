"""A project's deployments, kept up to date with its regrow.toml."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import DeploymentFilter
from prefect.client.schemas.schedules import CronSchedule
from prefect.client.schemas.sorting import DeploymentSort

from regrow.deployments.claims import read_all
from regrow.errors import RegrowError
from regrow.flows.monitor import monitor
from regrow.flows.retrain import retrain
from regrow.flows.score import score
from regrow.spec.serving import ScheduleSettings
from regrow.spec.settings import digest_of
from regrow.storage.project import Project
from regrow.tasks.artifacts import text
from regrow.tasks.webhooks import keep_alert

log = logging.getLogger(__name__)

_FLOWS: tuple[Flow, ...] = (retrain, score, monitor)
_TAG = "regrow"
_TOPIC = "schedule"


class ProjectDeployments:
    """A project under `regrow serve`. Each of its flows has a deployment called `name`."""

    def __init__(self, project: Project, name: str) -> None:
        self.project, self.name = project, name
        self.schedule: ScheduleSettings | None = None
        """The schedule that this process last deployed."""
        self.flows: dict[UUID, str] = {}
        """The name of each deployment's flow."""
        self.error: str | None = None
        """Why the current regrow.toml is not in effect."""

    def follow_edits(self, client: SyncPrefectClient) -> None:
        """Deploy the schedule if it has changed. A broken spec keeps its last one, so its runs fail visibly."""
        earlier, message = self.schedule, None
        try:
            if (schedule := Project(self.project.folder).spec.schedule) != earlier:
                self._deploy(client, schedule)
                if earlier or self.error:
                    log.info("%s: the edited schedule is in effect", self.name)
            keep_alert(self.project, _TOPIC, None)
        except RegrowError as error:  # needs no alert: `regrow status` reads the spec itself
            message = str(error)
        except Exception as error:  # noqa: BLE001 - one project must not stop the others
            message = f"regrow serve could not schedule {self.project.folder} ({error!r})."
            keep_alert(self.project, _TOPIC, message)
        if message and message != self.error:
            log.warning("%s Its last schedule stays in effect.", message)
        self.error = message

    def _deploy(self, client: SyncPrefectClient, schedule: ScheduleSettings) -> None:
        """Overdue runs and a pause set in the UI are kept. Future runs are scheduled again."""
        for flow in _FLOWS:
            line = schedule.cron_lines().get(flow.name)
            crons = [CronSchedule(cron=line, timezone=schedule.time_zone)] if line else []
            deployment = client.create_deployment(
                client.create_flow(flow),
                self.name,
                schedules=[DeploymentScheduleCreate(schedule=cron, slug="regrow-toml") for cron in crons],
                parameters={"project": str(self.project.folder)},
                parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
                enforce_parameter_schema=True,
                entrypoint=f"{flow.fn.__module__}.{flow.fn.__name__}",
                description=f"{(flow.description or '').splitlines()[0]}\n\n{text(self.project.folder)}",
                tags=[_TAG],
            )
            self.flows[deployment] = flow.name
        self.schedule = schedule


def deployment_names(projects: Sequence[Project]) -> list[str]:
    """Each folder's name. Equal names get the parent folder's in front or, if still equal, a hash at the end."""
    names = [_safe_name(project.folder.name) for project in projects]
    for longer in (
        lambda folder: _safe_name(f"{folder.parent.name}-{folder.name}"),
        lambda folder: _safe_name(f"{folder.name}-{digest_of(str(folder))[:6]}"),
    ):
        counts = Counter(names)
        names = [
            longer(p.folder) if counts[name] > 1 else name for p, name in zip(projects, names, strict=True)
        ]
    return names


def deploy_all(client: SyncPrefectClient, projects: Sequence[Project]) -> list[ProjectDeployments]:
    """Reuse the deployments of the last `serve`. Delete those of other projects, since nothing would run them."""
    served = list(map(ProjectDeployments, projects, deployment_names(projects), strict=True))
    owners = {(each.name, str(each.project.folder)): each for each in served}
    ours = DeploymentFilter.model_validate({"tags": {"all_": [_TAG]}})
    for deployment in read_all(
        client.read_deployments, deployment_filter=ours, sort=DeploymentSort.CREATED_DESC
    ):
        if owner := owners.get((deployment.name, deployment.parameters.get("project", ""))):
            owner.flows[deployment.id] = client.read_flow(deployment.flow_id).name
        else:
            client.delete_deployment(deployment.id)
    for deployments in served:
        deployments.follow_edits(client)
    return served


def _safe_name(name: str) -> str:
    """Prefect refuses these characters in a name."""
    return re.sub(r"[/%&<>]", "-", name).strip() or "project"
