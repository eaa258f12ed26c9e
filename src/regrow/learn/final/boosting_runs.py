"""Somewhere to grow the final model's members: what the final fit asks of it, and the one that is this process."""

from typing import Protocol

from regrow.datasets.dataset import Dataset
from regrow.learn.features.encoding import Plan
from regrow.learn.lgbm.binning import bin_rows
from regrow.learn.lgbm.boosting import Booster, Model
from regrow.learn.lgbm.parameters import Params
from regrow.learn.lgbm.trees import count_nodes
from regrow.learn.problem import Problem
from regrow.tables.schema.encoding import Encoder


class BoostingRun(Protocol):
    """One member, while it is boosted."""

    stride: int
    """The most rounds to ask for between two looks at the clock."""

    @property
    def rounds(self) -> int: ...

    @property
    def nodes(self) -> int: ...

    def advance(self, rounds: int) -> None: ...

    def set_rate(self, rate: float) -> None: ...

    def take_back(self) -> None:
        """Undoes the last round."""

    def finish(self) -> Model: ...


class Ground(Protocol):
    """The learning rows, held where the members grow."""

    encoder: Encoder

    def plant(self, params: Params) -> BoostingRun: ...


class LocalGround:
    def __init__(self, problem: Problem, plan: Plan, dataset: Dataset) -> None:
        self._problem, self._binned = problem, bin_rows(problem, plan, dataset)
        self.encoder = self._binned.encoder

    def plant(self, params: Params) -> BoostingRun:
        return _LocalGrowth(Booster(self._problem, self._binned, params))


class _LocalGrowth:
    stride = 1

    def __init__(self, booster: Booster) -> None:
        self._booster = booster

    @property
    def rounds(self) -> int:
        return self._booster.current_iteration()

    @property
    def nodes(self) -> int:
        return count_nodes(self._booster)

    def advance(self, rounds: int) -> None:
        for _ in range(rounds):
            self._booster.advance()

    def set_rate(self, rate: float) -> None:
        self._booster.reset_parameter({"learning_rate": rate})

    def take_back(self) -> None:
        self._booster.rollback_one_iter()

    def finish(self) -> Model:
        return self._booster
