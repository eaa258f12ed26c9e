"""Starting the runs that are due, each in a process of its own.

Prefect's own runner does not fit. It starts every missed run, and has one limit for all flows. It knows its
processes only in memory, so after a kill and a restart their runs stay Running.
"""

import logging
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import UUID

import msgspec
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import SetStateStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Pending

from regrow.deployments.claims import claim, claim_path, end_run, mark_crashed_runs, read_all
from regrow.deployments.schedules import ProjectDeployments
from regrow.deployments.server.connection import Server, own_environment
from regrow.errors import RegrowError
from regrow.storage.locks import is_locked
from regrow.storage.registry.state import read_registry

log = logging.getLogger(__name__)

_FAILURE_PREFIX = "Flow run encountered an exception: "
_DUPLICATE = "Another run that is due does the same work."
_POLL_SECONDS = 2
_GRACE_SECONDS = 5
_TURN_SECONDS = 30 * 60
_LONGEST_RUN = timedelta(hours=24)
_LONGEST_EXIT = timedelta(minutes=1)


class Job(NamedTuple):
    run: FlowRun
    flow: str
    owner: ProjectDeployments


class Dispatcher:
    """Runs one job of each flow at a time, so retrains do not compete for cores and scoring never waits for one.

    Projects take turns. A run that is longer than its turn may hang, so the next project's run then starts too.
    """

    def __init__(
        self, server: Server, client: SyncPrefectClient, served: Sequence[ProjectDeployments]
    ) -> None:
        self._server, self._client, self._served = server, client, served
        self._running: dict[UUID | None, tuple[Job, subprocess.Popen[bytes]]] = {}
        self._last_turn: dict[UUID | None, float] = {}
        self._errors: dict[str, str] = {}

    def run(self) -> None:
        """Runs until KeyboardInterrupt."""
        try:
            while True:
                self.tick()
                for served in self._served:
                    served.follow_edits(self._client)
                time.sleep(_POLL_SECONDS)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            log.info("Stopping")
            self.stop()

    def tick(self) -> None:
        for job, process in list(self._running.values()):
            with self._log_errors(f"{job.owner.name}: watching its {job.flow}"):
                self._watch(job, process)
        for served in self._served:
            with self._log_errors(f"{served.name}: looking for crashes"):
                mark_crashed_runs(self._server.home, self._client, served.project)
        with self._log_errors("A poll of Prefect's server"):
            for job in sorted(self._due(), key=lambda job: self._last_turn.get(job.run.deployment_id, 0)):
                with self._log_errors(f"{job.owner.name}: starting its {job.flow}"):
                    if self._has_turn(job):
                        self._start(job)

    def stop(self) -> None:
        for job, process in list(self._running.values()):
            with self._log_errors(f"{job.owner.name}: stopping its {job.flow}"):
                self._cancel(job, process, "regrow serve was stopped.")

    @contextmanager
    def _log_errors(self, work: str) -> Iterator[None]:
        """Log an error once and go on, so that a busy database or one broken project does not stop the rest."""
        earlier = self._errors.pop(work, None)
        try:
            yield
        except Exception as error:  # noqa: BLE001
            self._errors[work] = f"{type(error).__name__}: {error}"
            if self._errors[work] != earlier:
                log.warning("%s failed (%s).", work, self._errors[work])

    def _due(self) -> list[Job]:
        """The runs to start. Of duplicates, the last is kept, but one started by hand wins over the schedule's."""
        owners = {deployment: owner for owner in self._served for deployment in owner.flows}
        # This call makes the UI show the deployments as ready. It has no paging, so its result is not used.
        self._client.get_scheduled_flow_runs_for_deployments(list(owners), limit=1)
        scheduled = FlowRunFilter.model_validate(
            {"deployment_id": {"any_": list(owners)}, "state": {"type": {"any_": ["SCHEDULED"]}}}
        )
        runs = {run.id: run for run in read_all(self._client.read_flow_runs, flow_run_filter=scheduled)}
        duplicates: dict[bytes, list[Job]] = {}
        for run in sorted(runs.values(), key=_due_time):
            assert run.deployment_id
            owner = owners[run.deployment_id]
            if run.auto_scheduled and run.run_count == 0 and run.name != owner.name:
                self._client.update_flow_run(run.id, name=owner.name)
            if _due_time(run) <= datetime.now(UTC):
                key = msgspec.json.encode([run.deployment_id, run.parameters, run.run_count], order="sorted")
                duplicates.setdefault(key, []).append(Job(run, owner.flows[run.deployment_id], owner))
        for jobs in duplicates.values():
            jobs.sort(key=lambda job: not job.run.auto_scheduled)
            for job in jobs[:-1]:
                self._client.set_flow_run_state(job.run.id, Cancelled(name="Skipped", message=_DUPLICATE))
        return [jobs[-1] for jobs in duplicates.values()]

    def _has_turn(self, job: Job) -> bool:
        for deployment, (other, _) in self._running.items():
            is_recent = time.monotonic() - self._last_turn[deployment] < _TURN_SECONDS
            if other.flow == job.flow and (is_recent or other.owner is job.owner):
                return False
        try:
            # A retrain from a shell holds this lock, and waiting for it here would delay other projects.
            return not is_locked(job.owner.project.lock_path(job.flow))
        except OSError:
            return True  # the run will meet the same error, and report it

    def _start(self, job: Job) -> None:
        home = self._server.home
        with claim(home, job.owner.project, str(job.run.id)) as claimed:
            if self._client.set_flow_run_state(job.run.id, Pending()).status != SetStateStatus.ACCEPT:
                return  # it was cancelled a moment ago
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "regrow.deployments.run_process", str(job.run.id)],
                cwd=home.folder,
                env=own_environment(home) | self._server.client_settings(),
                stdin=subprocess.PIPE,
                stdout=claimed,  # the child now holds the claim, which also keeps its last output
                stderr=claimed,
                start_new_session=True,
            )
        self._running[job.run.deployment_id] = job, process
        self._last_turn[job.run.deployment_id] = time.monotonic()
        log.info("%s: %s started", job.owner.name, job.flow)

    def _watch(self, job: Job, process: subprocess.Popen[bytes]) -> None:
        ended = process.poll() is not None
        if ended:
            mark_crashed_runs(self._server.home, self._client, job.owner.project)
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
            message = f". {run.state.message.removeprefix(_FAILURE_PREFIX)}" if run.state.message else ""
            outcome = _verdict(job, run) if run.state.is_completed() else message
            log.info("%s: %s %s%s", run.name, job.flow, str(run.state.name).lower(), outcome)
        elif age > _LONGEST_RUN:  # it hangs, perhaps on a query; the next tick reports it as crashed
            with claim_path(self._server.home, job.owner.project, str(run.id)).open("a") as output:
                print("regrow serve ended it after 24 hours, to let other runs start.", file=output)
            process.kill()

    def _cancel(self, job: Job, process: subprocess.Popen[bytes], reason: str) -> None:
        self._end(job, process)
        state = self._client.read_flow_run(job.run.id).state
        if state and not (state.is_completed() or state.is_failed() or state.is_paused()):
            end_run(self._client, job.run, Cancelled(message=reason))
            log.info("%s: %s cancelled. %s", job.owner.name, job.flow, reason)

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
    """The gate's verdict on the version that was registered during a retrain, if there is one."""
    with suppress(RegrowError, OSError):
        if job.flow == "retrain" and run.start_time and run.end_time:
            for entry in reversed(read_registry(job.owner.project).versions):
                if run.start_time <= entry.created <= run.end_time:
                    return f", {entry.decision}. {entry.reason}"
    return ""
