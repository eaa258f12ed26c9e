"""The usable workers: those that are connected and have the same code. Threads do all waiting for the network."""

import logging
import pickle
import pkgutil
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import suppress
from contextvars import copy_context
from functools import partial

import cloudpickle
from distributed import Client

from regrow.cluster import worker_folds
from regrow.errors import RegrowError, SpecError
from regrow.evaluate.user_functions import Function, blaming

log = logging.getLogger(__name__)

Check = Callable[[], None]
"""Raises if a worker is lost or too late."""

# The request uses only the standard library, because a process without regrow could not unpickle anything else.
_BUILD = f"{worker_folds.__name__}:BUILD"
POLL_SECONDS, _IMPORT_SECONDS = 0.25, 30
_SAME_BUILD = "Install the same regrow[dask] there, and restart it."


class WorkerPool:
    """Watches the scheduler from a thread, so that asking for `workers` never waits on the network."""

    def __init__(self, client: Client, functions: Sequence[Function]) -> None:
        """`functions` are the user's own, which every worker must be able to load."""
        self._client, self._stopped = client, threading.Event()
        with blaming(
            "Packing your objective or metric for the cluster",
            "It must not use an open file, lock or connection of its module.",
        ):
            self._functions = cloudpickle.dumps(functions)
        self._checks: dict[str, futures.Future[None]] = {}

    @property
    def workers(self) -> list[str]:
        checks = self._checks if self._client.status == "running" else {}
        return [worker for worker, check in checks.items() if check.done() and not check.exception()]

    def open(self, seconds: float) -> None:
        """Waits this long for a first worker. An unusable worker is an error now. One that joins later is ignored."""
        address, deadline = self._client.scheduler.address, time.monotonic() + seconds
        while not self._refresh():
            if time.monotonic() > deadline:
                raise RegrowError(
                    f"The Dask scheduler at {address} has no workers. Start some with `dask worker {address}`, "
                    "raise wait under [cluster], or remove [cluster] to train on this machine."
                )
            time.sleep(POLL_SECONDS)
        # The scheduler unpickles every task, so it needs regrow too.
        ask = partial(self._client.run_on_scheduler, pkgutil.resolve_name, _BUILD)
        scheduler = in_background(partial(_require_same_build, f"The Dask scheduler at {address}", ask))
        done, _ = futures.wait([scheduler, *self._checks.values()], _IMPORT_SECONDS, futures.FIRST_EXCEPTION)
        for check in done:
            check.result()
        in_background(self._watch)

    def close(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        seen = set[str]()
        try:
            while not self._stopped.wait(POLL_SECONDS):
                if self._client.status == "running":
                    with suppress(OSError):
                        self._refresh()
                for worker, check in self._checks.items():
                    if worker not in seen and check.done():
                        seen.add(worker)
                        if isinstance(error := check.exception(), RegrowError):
                            log.warning("A new worker gets no trials. %s", error)
        finally:
            self._checks = {}  # Without this thread, nobody would notice if a worker died during a trial.

    def _refresh(self) -> bool:
        self._checks = {
            worker: self._checks.get(worker) or in_background(partial(self._check_worker, worker))
            for worker in self._client.nthreads()
        }
        return bool(self._checks)

    def _check_worker(self, worker: str) -> None:
        who = f"The Dask worker at {worker}"
        submit = partial(self._client.submit, workers=[worker], pure=False)
        _require_same_build(who, submit(pkgutil.resolve_name, _BUILD).result)
        if error := submit(pickle.loads, self._functions).exception():
            raise SpecError(
                f"{who} cannot load your objective or metric ({error}). Install what it imports on every worker."
            )


def _require_same_build(who: str, ask: Function) -> None:
    try:
        build = ask()
    except ImportError as error:
        raise RegrowError(f"{who} cannot import regrow ({error}). {_SAME_BUILD}") from None
    if build != worker_folds.BUILD:
        raise RegrowError(f"{who} has {build}, but this machine has {worker_folds.BUILD}. {_SAME_BUILD}")


def in_background[Value](call: Callable[[], Value]) -> futures.Future[Value]:
    """Uses a daemon thread and not a pool, because a call to a dead host may never return."""
    future = futures.Future[Value]()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:  # noqa: BLE001 - it is raised again by `result`
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future


def watched[Value](call: Callable[[], Value], check: Check) -> Value:
    """Waits for the call, unless `check` raises meanwhile."""
    future = in_background(call)
    while not futures.wait([future], POLL_SECONDS).done:
        check()
    return future.result()
