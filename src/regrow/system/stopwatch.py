"""The clock of the time budget. It stands still while a kernel is compiled, which happens once on each machine."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: list[float] = []


def working_time() -> float:
    return time.perf_counter() - sum(_pauses)


@contextmanager
def paused() -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    finally:
        _pauses.append(time.perf_counter() - started)
