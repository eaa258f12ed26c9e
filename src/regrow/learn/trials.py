"""The record of one tried configuration."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct


class Trial(Struct, frozen=True):
    params: dict[str, Any]
    """The searched LightGBM parameters, as values."""
    loss: float | None
    """The cross-validated metric, or 1 minus it where higher is better. None unless complete."""
    rounds: int
    seconds: float
    state: Literal["complete", "pruned", "cut"] = "complete"
    """pruned: hopeless after its first folds. cut: stopped by the deadline. Neither can win."""
    origin: str = "search"
    """Who proposed it: "start", "earlier" (the last run), "grown" (again, on more rows) or the tuner."""
    rows: int = 0
    """The size of the sample it was scored on. Only losses at one size compare."""
    nodes: int = 0
    slots: int = 1
    """How many trials could run at once, and so shared its seconds."""


def best_first(trials: Iterable[Trial]) -> list[Trial]:
    """The complete trials: those on the largest sample first, then by loss."""
    complete = [trial for trial in trials if trial.state == "complete" and trial.loss is not None]
    return sorted(complete, key=lambda trial: (-trial.rows, trial.loss))
