"""Running the trials that the search asks for."""

from dataclasses import dataclass
from typing import Literal

from regrow.learn.lgbm.parameters import Params
from regrow.learn.validation.cross_validation import CrossValidation, CVResult, Stopped

Result = CVResult | Literal["pruned", "cut"]


@dataclass(frozen=True, eq=False)
class TrialRequest:
    searched: Params
    pruning_limits: tuple[float, ...]
    best_loss: float
    """A result that is no better than this may come back without its boosters."""

    def run(self, cv: CrossValidation, deadline: float) -> Result:
        try:
            return cv.run(self.searched, deadline, self.pruning_limits)
        except Stopped as stop:
            return "pruned" if stop.pruned else "cut"


class Runner:
    """Runs one trial at a time in this process. `ClusterRunner` is the subclass for Dask."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._waiting: list[TrialRequest] = []

    @property
    def slots(self) -> int:
        """How many trials can run at once now; at least 1."""
        return 1

    def start(self, cv: CrossValidation, request: TrialRequest) -> None:
        """All the trials that run at once have the same `cv`."""
        self._waiting.append(request)

    def collect(self, cv: CrossValidation, deadline: float) -> list[tuple[TrialRequest, Result]]:
        """Waits for trials to end, and cuts all at the deadline. It may return none, so that `slots` is read again."""
        request = self._waiting.pop(0)
        return [(request, request.run(cv, deadline))]

    def release(self) -> None:
        """Frees any copies of the rows, when the search is over."""
