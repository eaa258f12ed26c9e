"""One member of the final model, grown by lightgbm.dask at the pace that this process sets.

The workers must all stop, and change their rate, in the same round, so none may go by its own clock. Each waits
between rounds for the same commands, through queues on the scheduler.
"""

import io
import logging
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from functools import partial
from typing import Any
from uuid import uuid4

import lightgbm as lgb
from distributed import Client, Queue, Worker, get_worker

from regrow.cluster.background import POLL_SECONDS, in_background, watched
from regrow.cluster.worker_folds import is_cancelled
from regrow.learn.lgbm.boosting import Model
from regrow.learn.lgbm.schedules import Schedule, follow
from regrow.learn.lgbm.trees import count_nodes

log = logging.getLogger(__name__)

_LISTENING_SECONDS, _LEAVING_SECONDS, _RESTART_SECONDS = 10, 1, 20


class Follower:
    """The LightGBM callback of each worker."""

    def __init__(self, schedules: Mapping[str, Schedule]) -> None:
        self.channel, self._schedules, self._until = f"regrow-fit-{uuid4().hex}", schedules, 1

    def __call__(self, env: lgb.callback.CallbackEnv) -> None:
        assert isinstance(env.model, lgb.Booster)
        if env.iteration + 1 >= self._until:
            self._obey(env.model, env.params["num_machines"])
        follow(self._schedules, env.model, env.iteration + 1)

    def _obey(self, booster: lgb.Booster, machines: int) -> None:
        worker = get_worker().address
        reports, commands = Queue(self.channel), Queue(f"{self.channel}-{worker}")
        try:
            while True:
                reports.put([worker, machines, booster.current_iteration(), count_nodes(booster)])
                match _next_command(commands):
                    case ["advance", until]:
                        self._until = until
                        return
                    case ["rate", rate]:
                        booster.reset_parameter({"learning_rate": rate})
                    case ["take back"]:
                        booster.rollback_one_iter()
                    case _:
                        raise lgb.EarlyStopException(-1, [])  # No best round, so all are kept.
        finally:
            reports.close()
            commands.close()


def _next_command(commands: Queue) -> Any:
    while not is_cancelled():
        with suppress(TimeoutError):
            return commands.get(_LISTENING_SECONDS)
    return ["stop"]


class ClusterGrowth:
    stride = 25

    def __init__(
        self,
        client: Client,
        follower: Follower,
        train: Callable[[], Model],
        require_health: Callable[[], None],
    ) -> None:
        """`train` runs lightgbm.dask with this follower. `require_health` raises if waiting is of no more use."""
        self._client, self._channel, self._require_health = client, follower.channel, require_health
        self._commands: dict[str, Queue] = {}
        self._asked = self.rounds = self.nodes = 0
        # Whatever its verbosity, lightgbm.dask prints its steps and warns of its own default n_jobs.
        with redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Parameter n_jobs")
            self._training = in_background(train)
            self._reports = watched(partial(Queue, self._channel, client), self._check)
            watched(self._hear_all, self._check)

    def advance(self, rounds: int) -> None:
        self._asked += rounds
        if self._asked > 1:  # The first round comes unasked.
            self._command("advance", self._asked)

    def set_rate(self, rate: float) -> None:
        self._command("rate", float(rate))

    def take_back(self) -> None:
        self._command("take back")

    def finish(self) -> Model:
        def stop() -> Model:
            self._tell_all(["stop"])
            model = self._training.result()
            for queue in (self._reports, *self._commands.values()):
                queue.close()
            return model

        return watched(stop, self._check)

    def _command(self, *command: object) -> None:
        watched(partial(self._tell_all, list(command)), self._check)
        watched(self._hear_all, self._check)

    def _tell_all(self, command: list[object]) -> None:
        for queue in self._commands.values():
            queue.put(command)

    def _hear_all(self) -> None:
        """Their trees are the same. It is Dask that decides which workers take part, so they say so."""
        heard, machines = 0, 1
        while heard < machines:
            worker, machines, self.rounds, self.nodes = self._reports.get()
            if worker not in self._commands:
                self._commands[worker] = Queue(f"{self._channel}-{worker}", self._client)
            heard += 1

    def _check(self) -> None:
        try:
            if self._training.done():
                self._training.result()  # Raises what stopped it.
            self._require_health()
        except BaseException:
            in_background(partial(self._tell_all, ["stop"]))
            raise


def free_stuck(client: Client, workers: list[str]) -> None:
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
    return any(str(task.key).startswith("_train_part") for task in dask_worker.state.all_running_tasks)
