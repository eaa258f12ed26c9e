"""Telling dead runs from live ones, which Prefect cannot: a run's process holds a lock that a kill releases."""

import fcntl
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.states import Crashed

from regrow.deployments.home import Home
from regrow.storage.locks import is_locked, locked
from regrow.storage.project import Project
from regrow.tasks.base import SHELL_TAG
from regrow.tasks.notices import report_fault


def shell_tag() -> str:
    """An ad-hoc run has no id until it starts, so it is claimed by a tag."""
    return f"{SHELL_TAG}{uuid.uuid4().hex[:8]}"


@contextmanager
def claim(home: Home, name: str) -> Iterator[BinaryIO]:
    """`name` is a run's id or tag. The claim lasts while any process has the file open."""
    home.claims.mkdir(exist_ok=True)
    aside = home.claims / f".{name}"
    with aside.open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        aside.rename(home.claims / name)  # so that it is never seen unlocked
        yield file


def settle_claims(home: Home, client: SyncPrefectClient) -> None:
    """Mark as crashed each run whose process ended before the run did."""
    with locked(home.claims / ".settling"):
        for path in home.claims.glob("[!.]*"):
            if not is_locked(path):
                for run in client.read_flow_runs(flow_run_filter=_claimed_by(path)):
                    if run.state and not (run.state.is_final() or run.state.is_scheduled()):
                        _mark_crashed(client, run, path.read_text(errors="replace"))
                path.unlink()


def end_run(client: SyncPrefectClient, run: FlowRun, state: State) -> None:
    """Give a run that has no process, and its unfinished tasks, their last state."""
    for task in client.read_task_runs(
        flow_run_filter=FlowRunFilter.model_validate({"id": {"any_": [run.id]}})
    ):
        if not (task.state and task.state.is_final()):
            client.set_task_run_state(task.id, state.fresh_copy(), force=True)
    client.set_flow_run_state(run.id, state, force=True)


def _claimed_by(path: Path) -> FlowRunFilter:
    return FlowRunFilter.model_validate(
        {"tags" if path.name.startswith(SHELL_TAG) else "id": {"any_": [path.name]}}
    )


def _mark_crashed(client: SyncPrefectClient, run: FlowRun, output: str) -> None:
    reason = "Its process died: it was killed, ran out of memory, or the machine went down."
    if output.strip():
        reason += f" Its last output: {output.strip().splitlines()[-1][:300]}"
    end_run(client, run, Crashed(message=reason))
    if folder := run.parameters.get("project"):
        flow = client.read_flow(run.flow_id).name
        report_fault(Project(folder), "crashed", flow, reason, run.id, unattended=bool(run.deployment_id))
