"""Starting the runs that are due, each in a process of its own.

Prefect's own runner starts every missed run at once, and its limits leak a slot when a run is killed.
"""

import logging
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

import msgspec
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import SetStateStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Pending, State

from regrow.deployments.claims import claim, claim_path, end_run, settle_claims
from regrow.deployments.listing import read_all
from regrow.deployments.schedules import Served
from regrow.deployments.server.connection import Server, own_environment
from regrow.errors import RegrowError
from regrow.storage.locks import is_locked
from regrow.storage.registry.state import read_registry

log = logging.getLogger(__name__)

_PREAMBLE = "Flow run encountered an exception: "
_GRACE_SECONDS = 5
_TURN_SECONDS = 30 * 60
_LONGEST_RUN = timedelta(hours=24)
_LONGEST_EXIT = timedelta(minutes=1)


@dataclass(frozen=True)
class Job:
    run: FlowRun
    flow: str
    project: Served


class Dispatcher:
    """One run of each flow at a time: two retrains would fight for the cores, yet scoring must not wait for one.

    A run that outlasts its turn may be hung, so the next project's then starts beside it.
    """

    def __init__(self, server: Server, client: SyncPrefectClient, served: Sequence[Served]) -> None:
        self._server, self._client, self._served = server, client, served
        self._running: dict[UUID | None, tuple[Job, subprocess.Popen[bytes]]] = {}
        self._last_turn: dict[UUID | None, float] = {}
        self._faults: dict[str, str] = {}

    def tick(self) -> None:
        for job, process in list(self._running.values()):
            with self._outliving_faults(f"{job.project.name}: watching its {job.flow}"):
                self._watch(job, process)
        for served in self._served:
            with self._outliving_faults(f"{served.name}: looking for crashes"):
                settle_claims(self._server.home, self._client, served.project)
        with self._outliving_faults("A poll of Prefect's server"):
            for job in sorted(self._due(), key=lambda job: self._last_turn.get(job.run.deployment_id, 0)):
                with self._outliving_faults(f"{job.project.name}: starting its {job.flow}"):
                    if self._has_turn(job):
                        self._start(job)

    def stop(self) -> None:
        for job, process in list(self._running.values()):
            with self._outliving_faults(f"{job.project.name}: stopping its {job.flow}"):
                self._cancel(job, process, "regrow serve was stopped.")

    @contextmanager
    def _outliving_faults(self, work: str) -> Iterator[None]:
        """A busy database, a full disk or one project's folder must not hold up the rest. Each is logged once."""
        earlier = self._faults.pop(work, None)
        try:
            yield
        except Exception as error:  # noqa: BLE001
            self._faults[work] = f"{type(error).__name__}: {error}"
            if self._faults[work] != earlier:
                log.warning("%s failed (%s).", work, self._faults[work])

    def _due(self) -> list[Job]:
        """Of the due runs that would do the same, only the last is kept; or the last that a person asked for."""
        owners = {deployment: project for project in self._served for deployment in project.flows}
        # Asking this way shows the deployments as ready in the UI, but it has no second page.
        self._client.get_scheduled_flow_runs_for_deployments(list(owners), limit=1)
        scheduled = FlowRunFilter.model_validate(
            {"deployment_id": {"any_": list(owners)}, "state": {"type": {"any_": ["SCHEDULED"]}}}
        )
        runs = {run.id: run for run in read_all(self._client.read_flow_runs, flow_run_filter=scheduled)}
        alike: dict[tuple[UUID, bytes], list[Job]] = {}
        for run in sorted(runs.values(), key=_due_time):
            assert run.deployment_id
            project = owners[run.deployment_id]
            if run.auto_scheduled and run.run_count == 0 and run.name != project.name:
                self._client.update_flow_run(run.id, name=project.name)
            if _due_time(run) <= datetime.now(UTC):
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

    def _has_turn(self, job: Job) -> bool:
        for deployment, (other, _) in self._running.items():
            is_recent = time.monotonic() - self._last_turn[deployment] < _TURN_SECONDS
            if other.flow == job.flow and (is_recent or other.project is job.project):
                return False
        try:
            # A retrain from a shell holds this lock, and waiting for it here would hold up other projects.
            return not is_locked(job.project.project.lock_path(job.flow))
        except OSError:
            return True  # the run meets the same fault, and tells of it

    def _start(self, job: Job) -> None:
        home = self._server.home
        with claim(home, job.project.project, str(job.run.id)) as claimed:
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
        self._running[job.run.deployment_id] = job, process
        self._last_turn[job.run.deployment_id] = time.monotonic()
        log.info("%s: %s started", job.project.name, job.flow)

    def _watch(self, job: Job, process: subprocess.Popen[bytes]) -> None:
        ended = process.poll() is not None
        if ended:
            settle_claims(self._server.home, self._client, job.project.project)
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
            fault = f". {run.state.message.removeprefix(_PREAMBLE)}" if run.state.message else ""
            said = _verdict(job, run) if run.state.is_completed() else fault
            log.info("%s: %s %s%s", run.name, job.flow, str(run.state.name).lower(), said)
        elif age > _LONGEST_RUN:  # hung, on a query perhaps; the next tick reports it as crashed
            with claim_path(self._server.home, job.project.project, str(run.id)).open("a") as output:
                print("regrow serve ended it after 24 hours, to let other runs start.", file=output)
            process.kill()

    def _cancel(self, job: Job, process: subprocess.Popen[bytes], why: str) -> None:
        self._end(job, process)
        state = self._client.read_flow_run(job.run.id).state
        if state and not (state.is_completed() or state.is_failed() or state.is_paused()):
            end_run(self._client, job.run, Cancelled(message=why))
            log.info("%s: %s cancelled. %s", job.project.name, job.flow, why)

    def _end(self, job: Job, process: subprocess.Popen[bytes]) -> None:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        process.kill()
        process.communicate()
        del self._running[job.run.deployment_id]


def _due_time(run: FlowRun) -> datetime:
    return run.next_scheduled_start_time or run.created or datetime.now(UTC)


def _verdict(job: Job, run: FlowRun) -> str:
    """What the gate said of a retrain's version, with which the run's name ends if it made one."""
    with suppress(RegrowError, OSError):
        if job.flow == "retrain":
            entry = read_registry(job.project.project).entry(run.name.rpartition(" ")[2])
            return f", {entry.decision}. {entry.reason}"
    return ""
