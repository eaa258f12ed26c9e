"""`regrow serve`: the server, the projects' deployments and their runs, until it is told to stop."""

import fcntl
import logging
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from msgspec import Struct

from regrow.deployments.adhoc import pointed_at
from regrow.deployments.server.connection import Server, using_server
from regrow.deployments.server.home import Home
from regrow.errors import RegrowError
from regrow.pipeline.status import source_names
from regrow.spec.serving import ScheduleSettings
from regrow.storage.locks import is_locked, locked
from regrow.storage.project import Project
from regrow.tasks.webhooks import warn_of_unset

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

    from regrow.deployments.schedules import Served

log = logging.getLogger(__name__)

_POLL_SECONDS = 2


class ServedProject(Struct, frozen=True):
    name: str
    folder: str
    schedule: ScheduleSettings
    sources: list[str]
    fault: str | None
    """Why its regrow.toml cannot be used, if it cannot."""


class Serving(Struct, frozen=True):
    url: str
    password_file: str
    projects: list[ServedProject]


def serve(projects: Sequence[Project], port: int, on_ready: Callable[[Serving], None]) -> None:
    """Runs until KeyboardInterrupt."""
    faults = [_fault(project) for project in projects]
    if all(faults):
        raise RegrowError("\n".join(map(str, faults)))
    for project in projects:
        warn_of_unset(project)
    if os.environ.get("PREFECT_API_URL"):
        log.warning(
            "regrow serve runs its own server. For the one in PREFECT_API_URL, see prefect.yaml in the docs."
        )
    with _only_serve(Home()) as announcement, using_server(port) as server:
        print(port, file=announcement, flush=True)
        log.info("Starting Prefect's server")
        from regrow.deployments.cron import check_with_cronsim
        from regrow.deployments.schedules import Served, deployment_names, take_over

        check_with_cronsim()
        served = list(map(Served, projects, deployment_names(projects)))
        with pointed_at(server):
            from prefect import get_client

            with get_client(sync_client=True) as client:
                take_over(client, served)
                for each in served:
                    each.follow_edits(client)
                described = list(map(_described, served, faults))
                on_ready(Serving(server.url, str(server.home.password_path), described))
                _poll(server, client, served)


def _fault(project: Project) -> str | None:
    try:
        _ = project.schema
    except Exception as error:  # noqa: BLE001 - whatever it is, it is this project's alone
        return str(error) if isinstance(error, RegrowError) else f"{project.folder}: {error!r}"
    return None


def _described(served: "Served", fault: str | None) -> ServedProject:
    project, schedule = served.project, served.schedule or ScheduleSettings()
    sources = [] if fault else source_names(project.spec)
    return ServedProject(served.name, str(project.folder), schedule, sources, fault or served.fault)


def _poll(server: Server, client: "SyncPrefectClient", served: Sequence["Served"]) -> None:
    from regrow.deployments.dispatcher import Dispatcher

    dispatcher = Dispatcher(server, client, served)
    try:
        while True:
            dispatcher.tick()
            for project in served:
                project.follow_edits(client)
            time.sleep(_POLL_SECONDS)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        log.info("Stopping")
        dispatcher.stop()


@contextmanager
def _only_serve(home: Home) -> Iterator[TextIO]:
    """Yield the file in which ad-hoc runs look for the port."""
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
