"""Starting the runs that are due, each in a process of its own.

Prefect's own runner starts every missed run at once, and its limits leak a slot when a run is killed.
"""

import logging
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

import msgspec
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import SetStateStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Pending, State

from regrow.deployments.claims import claim, end_run, settle_claims
from regrow.deployments.schedules import Served
from regrow.deployments.server import Server, own_environment
from regrow.errors import RegrowError
from regrow.storage.ledger import read_ledger
from regrow.storage.locks import is_locked

log = logging.getLogger(__name__)

_PREAMBLE = "Flow run encountered an exception: "
_GRACE_SECONDS = 5
_LONGEST_RUN = timedelta(hours=24)
_LONGEST_EXIT = timedelta(minutes=1)


@dataclass(frozen=True)
class Job:
    run: FlowRun
    flow: str
    project: Served


class Dispatcher:
    """One run of each flow at a time: two retrains would fight for the cores, yet scoring must not wait for one."""

    def __init__(self, server: Server, client: SyncPrefectClient, served: Sequence[Served]) -> None:
        self._server, self._client, self._served = server, client, served
        self._running: dict[str, tuple[Job, subprocess.Popen[bytes]]] = {}
        self._last_turn: dict[UUID | None, float] = {}

    def tick(self) -> None:
        for job, process in list(self._running.values()):
            self._watch(job, process)
        settle_claims(self._server.home, self._client)
        for job in sorted(self._due(), key=lambda job: self._last_turn.get(job.run.deployment_id, 0)):
            # A retrain from a shell holds this lock, and waiting for it here would hold up other projects.
            if job.flow not in self._running and not is_locked(job.project.project.lock_path(job.flow)):
                self._start(job)

    def stop(self) -> None:
        for job, process in list(self._running.values()):
            self._cancel(job, process, "regrow serve was stopped.")

    def _due(self) -> list[Job]:
        """Of the due runs that would do the same, only the last is kept; or the last that a person asked for."""
        owners = {deployment: project for project in self._served for deployment in project.flows}
        alike: dict[tuple[UUID, bytes], list[Job]] = {}
        for scheduled in self._client.get_scheduled_flow_runs_for_deployments(list(owners)):
            run = FlowRun.model_validate(scheduled.model_dump())
            assert run.deployment_id and run.next_scheduled_start_time
            project = owners[run.deployment_id]
            if run.auto_scheduled and run.run_count == 0 and run.name != project.name:
                self._client.update_flow_run(run.id, name=project.name)
            if run.next_scheduled_start_time <= datetime.now(UTC):
                work = (
                    run.deployment_id,
                    msgspec.json.encode([run.parameters, run.run_count], order="sorted"),
                )
                alike.setdefault(work, []).append(Job(run, project.flows[run.deployment_id], project))
        for jobs in alike.values():
            jobs.sort(key=lambda job: not job.run.auto_scheduled)
            for job in jobs[:-1]:
                skipped: State = Cancelled(
                    name="Skipped", message="Another run that is due does the same work."
                )
                self._client.set_flow_run_state(job.run.id, skipped)
        return [jobs[-1] for jobs in alike.values()]

    def _start(self, job: Job) -> None:
        home = self._server.home
        with claim(home, str(job.run.id)) as claimed:
            if self._client.set_flow_run_state(job.run.id, Pending()).status != SetStateStatus.ACCEPT:
                return  # it was cancelled a moment ago
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "regrow.deployments.run_process", str(job.run.id)],
                cwd=home.folder,
                env=own_environment(home) | self._server.client_settings(),
                stdin=subprocess.PIPE,
                stdout=claimed,  # which hands the claim over, and keeps the last words of a crash
                stderr=claimed,
                start_new_session=True,
            )
        self._running[job.flow] = job, process
        self._last_turn[job.run.deployment_id] = time.monotonic()
        log.info("%s: %s started", job.project.name, job.flow)

    def _watch(self, job: Job, process: subprocess.Popen[bytes]) -> None:
        ended = process.poll() is not None
        if ended:
            settle_claims(self._server.home, self._client)
        try:
            run = self._client.read_flow_run(job.run.id)
        except ObjectNotFound:  # deleted in the UI
            self._end(job, process)
            return
        assert run.state
        age = datetime.now(UTC) - run.state.timestamp
        if run.state.is_cancelling() or run.state.is_cancelled():
            self._cancel(job, process, "It was cancelled in the UI.")
        elif ended or (run.state.is_final() and age > _LONGEST_EXIT):
            self._end(job, process)
            fault = f". {str(run.state.message).removeprefix(_PREAMBLE)}"
            said = _verdict(job, run) if run.state.is_completed() else fault
            log.info("%s: %s %s%s", run.name, job.flow, str(run.state.name).lower(), said)
        elif age > _LONGEST_RUN:  # hung, on a query perhaps; the next tick reports it as crashed
            with (self._server.home.claims / str(run.id)).open("a") as output:
                print("regrow serve ended it after 24 hours, to let other runs start.", file=output)
            process.kill()

    def _cancel(self, job: Job, process: subprocess.Popen[bytes], why: str) -> None:
        self._end(job, process)
        state = self._client.read_flow_run(job.run.id).state
        if state and not (state.is_completed() or state.is_failed()):
            end_run(self._client, job.run, Cancelled(message=why))
            log.info("%s: %s cancelled. %s", job.project.name, job.flow, why)

    def _end(self, job: Job, process: subprocess.Popen[bytes]) -> None:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        process.kill()
        process.communicate()
        del self._running[job.flow]


def _verdict(job: Job, run: FlowRun) -> str:
    """What the gate said of a retrain's version, with which the run's name ends if it made one."""
    with suppress(RegrowError):
        if job.flow == "retrain":
            entry = read_ledger(job.project.project).entry(run.name.rpartition(" ")[2])
            return f", {entry.decision}. {entry.reason}"
    return ""
