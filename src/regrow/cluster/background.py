"""Waiting for the network in threads, so that it never blocks the search or the exit of the process."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context

POLL_SECONDS = 0.25


def in_background[Value](call: Callable[[], Value]) -> Future[Value]:
    """Uses a daemon thread and not a pool, because a call to a dead host may never return."""
    future = Future[Value]()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:  # noqa: BLE001 - it is raised again by `result`
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future


def watched[Value](call: Callable[[], Value], check: Callable[[], None]) -> Value:
    """Waits for the call, unless `check` raises meanwhile."""
    future = in_background(call)
    while not wait([future], POLL_SECONDS).done:
        check()
    return future.result()
