"""`regrow serve`: the server, the projects' deployments and their runs, until it is told to stop."""

import fcntl
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from msgspec import Struct, field

from regrow.deployments import patches
from regrow.deployments.adhoc import pointed_at
from regrow.deployments.server.connection import Home, using_server
from regrow.errors import RegrowError
from regrow.pipeline.status import source_names
from regrow.spec.serving import ScheduleSettings
from regrow.storage.locks import is_locked, locked
from regrow.storage.project import Project
from regrow.tasks.webhooks import warn_of_unset

if TYPE_CHECKING:
    from regrow.deployments.schedules import ProjectDeployments

log = logging.getLogger(__name__)


class ServedProject(Struct, frozen=True):
    name: str
    folder: str
    schedule: ScheduleSettings
    sources: list[str]
    error: str | None = field(name="fault")
    """Why its regrow.toml cannot be used, if it cannot."""


class Serving(Struct, frozen=True):
    url: str
    password_file: str
    projects: list[ServedProject]


def serve(projects: Sequence[Project], port: int, on_ready: Callable[[Serving], None]) -> None:
    """Runs until KeyboardInterrupt."""
    errors = [_spec_error(project) for project in projects]
    if all(errors):
        raise RegrowError("\n".join(map(str, errors)))
    for project in projects:
        warn_of_unset(project)
    if os.environ.get("PREFECT_API_URL"):
        log.warning(
            "regrow serve runs its own server. For the one in PREFECT_API_URL, see prefect.yaml in the docs."
        )
    with _serve_lock(Home()) as port_file, using_server(port) as server:
        print(port, file=port_file, flush=True)
        log.info("Starting Prefect's server")
        from prefect import get_client

        from regrow.deployments.dispatcher import Dispatcher
        from regrow.deployments.schedules import deploy_all

        patches.validate_with_cronsim()
        with pointed_at(server), get_client(sync_client=True) as client:
            served = deploy_all(client, projects)
            described = list(map(_describe, served, errors, strict=True))
            on_ready(Serving(server.url, str(server.home.password_path), described))
            Dispatcher(server, client, served).run()


def _spec_error(project: Project) -> str | None:
    try:
        _ = project.schema
    except Exception as error:  # noqa: BLE001 - one project must not stop the others
        return str(error) if isinstance(error, RegrowError) else f"{project.folder}: {error!r}"
    return None


def _describe(served: ProjectDeployments, error: str | None) -> ServedProject:
    project, schedule = served.project, served.schedule or ScheduleSettings()
    sources = [] if error else source_names(project.spec)
    return ServedProject(served.name, str(project.folder), schedule, sources, error or served.error)


@contextmanager
def _serve_lock(home: Home) -> Iterator[TextIO]:
    """Allow one `serve` for each user. Yields the file in which ad-hoc runs look for its port."""
    with home.serve_lock.open("a") as file:
        with locked(home.start_lock):
            if is_locked(home.serve_lock):
                raise RegrowError(
                    f"regrow serve is already running, on port {home.served_port()}. One serves all your projects: "
                    "stop it, and name every folder in one `regrow serve DIR DIR`."
                )
            file.truncate(0)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file
