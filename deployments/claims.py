"""Finding the runs whose process has died, which Prefect cannot do.

A run's process holds a lock on a file, its claim. If the lock is free and the run has not ended, it crashed.
"""

import fcntl
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import httpx
from prefect import get_client, tags
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.states import Crashed

from regrow.deployments.server.connection import Home, Server
from regrow.spec.settings import digest_of
from regrow.storage.locks import is_locked, locked
from regrow.storage.project import Project
from regrow.tasks.base import SHELL_TAG
from regrow.tasks.notices import report_failure

_PAGE_SIZE = 200


def claim_path(home: Home, project: Project, name: str) -> Path:
    """`name` is a run's id or tag."""
    return home.claims / f"{digest_of(bytes(project.folder))}.{name}"


@contextmanager
def claim(home: Home, project: Project, name: str) -> Iterator[BinaryIO]:
    """The claim lasts while any process has the file open."""
    home.claims.mkdir(exist_ok=True)
    hidden = home.claims / f".{name}"
    with hidden.open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        hidden.rename(claim_path(home, project, name))  # so that it is never seen unlocked
        yield file


@contextmanager
def shell_claim(server: Server, project: Project) -> Iterator[None]:
    """An ad-hoc run has no id until it starts, so it is claimed by a tag."""
    tag = f"{SHELL_TAG}{uuid.uuid4().hex[:8]}"
    with server.explain_errors(httpx.HTTPError):
        try:
            with claim(server.home, project, tag), tags(tag):
                yield
        finally:
            if server.is_running():
                with get_client(sync_client=True) as client:
                    mark_crashed_runs(server.home, client, project)


def mark_crashed_runs(home: Home, client: SyncPrefectClient, project: Project) -> None:
    """Mark as crashed each of the project's runs whose process ended before the run did.

    Other projects are left alone, because their webhooks may not be in this process's environment.
    """
    with locked(home.claims / ".settling"):
        for path in home.claims.glob(claim_path(home, project, "*").name):
            if not is_locked(path):
                name = path.suffix[1:]
                claimed = _runs_with("tags" if name.startswith(SHELL_TAG) else "id", name)
                for run in filter(_needs_process, client.read_flow_runs(flow_run_filter=claimed)):
                    _mark_crashed(client, project, run, path.read_text(errors="replace"))
                path.unlink()


def _needs_process(run: FlowRun) -> bool:
    """A deployment's run has no process while it is paused, and gets a new one when it is resumed."""
    state = run.state
    return state is not None and not (
        state.is_final() or state.is_scheduled() or (state.is_paused() and run.deployment_id)
    )


def end_run(client: SyncPrefectClient, run: FlowRun, state: State) -> None:
    """Set the final state of a run that has no process, and of its unfinished tasks."""
    for task in read_all(client.read_task_runs, flow_run_filter=_runs_with("id", run.id)):
        if not (task.state and task.state.is_final()):
            client.set_task_run_state(task.id, state.fresh_copy(), force=True)
    client.set_flow_run_state(run.id, state, force=True)


def read_all[Item](read: Callable[..., list[Item]], **filters: Any) -> list[Item]:
    """Call one of the client's `read_...` methods for every page of results."""
    found: list[Item] = []
    while True:
        found += (page := read(**filters, limit=_PAGE_SIZE, offset=len(found)))
        if len(page) < _PAGE_SIZE:
            return found


def _runs_with(field: str, value: object) -> FlowRunFilter:
    return FlowRunFilter.model_validate({field: {"any_": [value]}})


def _mark_crashed(client: SyncPrefectClient, project: Project, run: FlowRun, output: str) -> None:
    reason = "Its process died: it was killed, ran out of memory, or the machine went down."
    if output.strip():
        reason += f" Its last output: {output.strip().splitlines()[-1][:300]}"
    end_run(client, run, Crashed(message=reason))
    flow = client.read_flow(run.flow_id).name
    reloaded = Project(project.folder)  # regrow.toml may have changed
    report_failure(reloaded, "crashed", flow, reason, run.id, unattended=bool(run.deployment_id))
