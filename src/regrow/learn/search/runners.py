"""Somewhere to run trials: what the search asks of it, and the one that is this process."""

from dataclasses import dataclass
from typing import Literal, Protocol

from regrow.learn.lgbm.parameters import Params
from regrow.learn.search.cross_validation import CrossValidation, Outcome, Stopped

Result = Outcome | Literal["pruned", "cut"]


@dataclass(frozen=True, eq=False)
class Order:
    """A trial to be run."""

    searched: Params
    bars: tuple[float, ...]
    """It is pruned if its loss after as many folds is above one of these."""
    to_beat: float
    """The best loss so far. An outcome that is no better may come without its models."""

    def run(self, cv: CrossValidation, deadline: float) -> Result:
        try:
            return cv.run(self.searched, deadline, self.bars)
        except Stopped as stop:
            return "pruned" if stop.hopeless else "cut"


class Runner(Protocol):
    @property
    def slots(self) -> int:
        """How many trials it can have under way now; at least 1."""

    def start(self, cv: CrossValidation, order: Order) -> None:
        """All the trials that are under way together share their folds."""

    def collect(self, deadline: float) -> list[tuple[Order, Result]]:
        """Waits for trials to end, and cuts all at the deadline. It may give none, so that `slots` is read again."""

    def release(self) -> None:
        """The search is over, so its rows are no longer needed."""


class InProcess:
    slots = 1

    def __init__(self) -> None:
        self._waiting: list[tuple[CrossValidation, Order]] = []

    def start(self, cv: CrossValidation, order: Order) -> None:
        self._waiting.append((cv, order))

    def collect(self, deadline: float) -> list[tuple[Order, Result]]:
        cv, order = self._waiting.pop()
        return [(order, order.run(cv, deadline))]

    def release(self) -> None:
        """It has made no copy of them."""
