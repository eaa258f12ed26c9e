"""One member of the final model, boosted by lightgbm.dask under the control of this process.

All workers must stop, or change their learning rate, in the same round, so none may use its own clock.
Between rounds, each waits for the same commands, which come through queues on the scheduler.
"""

import io
import logging
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing, redirect_stdout, suppress
from functools import partial
from typing import Any
from uuid import uuid4

import lightgbm as lgb
from distributed import Client, Queue, Worker, get_worker

from regrow.cluster.worker_folds import is_cancelled
from regrow.cluster.worker_pool import POLL_SECONDS, Check, in_background, watched
from regrow.learn.boosting import Model, count_nodes
from regrow.learn.lgbm.parameters import Params
from regrow.learn.lgbm.schedules import Schedule, apply_schedules

log = logging.getLogger(__name__)

_LISTENING_SECONDS, _LEAVING_SECONDS, _RESTART_SECONDS = 10, 1, 20


class WorkerCallback:
    """The LightGBM callback of each worker."""

    def __init__(self, schedules: Mapping[str, Schedule]) -> None:
        self.channel, self._schedules, self._until = f"regrow-fit-{uuid4().hex}", schedules, 1

    def __call__(self, env: lgb.callback.CallbackEnv) -> None:
        assert isinstance(env.model, lgb.Booster)
        if env.iteration + 1 >= self._until:
            self._run_commands(env.model, env.params["num_machines"])
        apply_schedules(self._schedules, env.model, env.iteration + 1)

    def _run_commands(self, booster: lgb.Booster, machines: int) -> None:
        worker = get_worker().address
        reports, commands = Queue(self.channel), Queue(f"{self.channel}-{worker}")
        with closing(reports), closing(commands):
            while True:
                reports.put([worker, machines, booster.current_iteration(), count_nodes(booster)])
                match _next_command(commands):
                    case ["advance", until]:
                        self._until = until
                        return
                    case ["reset", params]:
                        booster.reset_parameter(params)
                    case ["roll back"]:
                        booster.rollback_one_iter()
                    case _:
                        raise lgb.EarlyStopException(-1, [])  # No best round, so all are kept.


def _next_command(commands: Queue) -> Any:
    while not is_cancelled():
        with suppress(TimeoutError):
            return commands.get(_LISTENING_SECONDS)
    return ["stop"]


class ClusterBooster:
    """A `BoostingRun` on the workers."""

    stride = 25

    def __init__(self, client: Client, channel: str, train: Callable[[], Model], check_health: Check) -> None:
        """`train` runs lightgbm.dask with a callback that listens on this channel."""
        self._client, self._channel, self._check_health = client, channel, check_health
        self._commands: dict[str, Queue] = {}
        self._asked = self._rounds = self.nodes = 0
        # Whatever its verbosity, lightgbm.dask prints its steps and warns of its own default n_jobs.
        with redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Parameter n_jobs")
            self._training = in_background(train)
            self._reports = watched(partial(Queue, self._channel, client), self._check)
            watched(self._read_reports, self._check)

    def current_iteration(self) -> int:
        return self._rounds

    def advance(self, rounds: int) -> None:
        self._asked += rounds
        if self._asked > 1:  # The workers run the first round without a command.
            self._command("advance", self._asked)

    def reset_parameter(self, params: Params) -> None:
        self._command("reset", {name: float(value) for name, value in params.items()})

    def rollback_one_iter(self) -> None:
        self._command("roll back")

    def finish(self) -> Model:
        def stop() -> Model:
            self._broadcast(["stop"])
            model = self._training.result()
            for queue in (self._reports, *self._commands.values()):
                queue.close()
            return model

        return watched(stop, self._check)

    def _command(self, *command: object) -> None:
        watched(partial(self._broadcast, list(command)), self._check)
        watched(self._read_reports, self._check)

    def _broadcast(self, command: list[object]) -> None:
        for queue in self._commands.values():
            queue.put(command)

    def _read_reports(self) -> None:
        """All workers have the same trees. Dask decides how many take part, so their reports give that number."""
        received, machines = 0, 1
        while received < machines:
            worker, machines, self._rounds, self.nodes = self._reports.get()
            if worker not in self._commands:
                self._commands[worker] = Queue(f"{self._channel}-{worker}", self._client)
            received += 1

    def _check(self) -> None:
        try:
            if self._training.done():
                self._training.result()  # Raises what stopped it.
            self._check_health()
        except BaseException:
            in_background(partial(self._broadcast, ["stop"]))
            raise


def restart_stuck(client: Client, workers: list[str]) -> None:
    """After a failed fit. LightGBM can read for ever from a peer that has gone, and only a restart ends that."""
    deadline = time.monotonic() + _LEAVING_SECONDS
    while (stuck := _still_fitting(client, workers)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    known = client.scheduler_info(n_workers=-1)["workers"]
    for worker in stuck:
        remedy = "Restarting it." if known[worker]["nanny"] else "It has no nanny, so restart it yourself."
        log.warning("The Dask worker at %s is stuck in LightGBM. %s", worker, remedy)
    if restartable := [worker for worker in stuck if known[worker]["nanny"]]:
        client.restart_workers(restartable, _RESTART_SECONDS, raise_for_error=False)


def _still_fitting(client: Client, workers: list[str]) -> list[str]:
    answers = client.run(_is_fitting, workers=list(client.nthreads(workers)), on_error="ignore")
    return [worker for worker, is_fitting in answers.items() if is_fitting]


def _is_fitting(dask_worker: Worker) -> bool:
    """If lightgbm.dask renames its task, a stuck worker is only not restarted."""
    return any(str(task.key).startswith("_train_part") for task in dask_worker.state.all_running_tasks)
