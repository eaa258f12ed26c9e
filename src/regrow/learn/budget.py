"""The time and the threads that training may use."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from regrow.system.threads import default_threads


class Budget:
    """A stopwatch that runs only inside stages. Every deadline is a value of `spent`."""

    def __init__(
        self, threads: int | None, seconds: float = math.inf, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self.threads, self.seconds = threads or default_threads(), seconds
        self.by_stage: dict[str, float] = {}
        self.cores_are_busy = False
        self._clock = clock
        self._started: float | None = None

    @property
    def spent(self) -> float:
        running = 0 if self._started is None else self._clock() - self._started
        return sum(self.by_stage.values()) + running

    @property
    def left(self) -> float:
        return max(self.seconds - self.spent, 0)

    def after(self, share: float) -> float:
        """The deadline that allows this share of the whole budget from now."""
        return self.spent + share * self.seconds

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._started = started = self._clock()
        try:
            yield
        finally:
            self._started = None
            self.by_stage[name] = self.by_stage.get(name, 0) + self._clock() - started
