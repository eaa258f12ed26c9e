"""How fast this machine learns from this table, and so how many rows fit in a given time."""

import math
from dataclasses import dataclass

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.learn.features.encoding import Plan
from regrow.learn.lgbm.binning import Binned, bin_rows
from regrow.learn.lgbm.boosting import Booster
from regrow.learn.lgbm.parameters import Params
from regrow.learn.problem import Problem

LEAST_ROWS = 200
_PROBE_SHARE = 0.02
_PROBE_ROUNDS = 3
_PROBE_CELLS = 40_000
_ENOUGH_ROWS = 300_000
_CROWDED = 3
"""LightGBM's threads wait for each other at every split, so sharing a core slows them many times over."""
_FEW_ROUNDS = 12


@dataclass(frozen=True)
class Throughput:
    """Seconds for each row."""

    binning: float = 0
    boosting: float = 0

    def rows(self, seconds: float, rounds: int, *, rather: int = 0) -> int:
        """How many rows can be binned and boosted. Up to `rather` rows, it is rounds that give way."""
        if math.isinf(seconds):
            return 2**62
        full, few = (seconds / max(self.binning + n * self.boosting, 1e-12) for n in (rounds, _FEW_ROUNDS))
        return int(max(full, min(few, rather), LEAST_ROWS))


def measure_pace(problem: Problem, plan: Plan, dataset: Dataset) -> Throughput:
    """Times a few rounds on growing samples; small ones overstate the cost of a row."""
    budget = problem.budget
    if math.isinf(budget.seconds):
        return Throughput()
    deadline, rows = budget.after(_PROBE_SHARE), max(_PROBE_CELLS // len(plan), LEAST_ROWS // 2)
    check_threads = problem.threads_for(len(dataset) * len(plan)) > 1
    while True:
        some, started = sample(dataset, rows, 1), budget.spent
        binned = bin_rows(problem, plan, some)
        binning, rounds = budget.spent - started, _time_rounds(problem, binned, {})
        if check_threads and sum(_time_rounds(problem, binned, {"num_threads": 2})) > _CROWDED * sum(rounds):
            problem.threads = 1
            problem.notes.append(
                "The cores were busy with other work, so one thread was faster than several."
            )
        check_threads = False
        if rows >= min(len(dataset), _ENOUGH_ROWS) or budget.spent + 3 * (binning + sum(rounds)) > deadline:
            return Throughput(binning / len(some), min(rounds) / len(some))
        rows *= 4


def _time_rounds(problem: Problem, binned: Binned, params: Params) -> list[float]:
    booster, times = Booster(problem, binned, problem.params({}) | params), list[float]()
    while len(times) < _PROBE_ROUNDS and sum(times) < _PROBE_SHARE * problem.budget.seconds:
        before = problem.budget.spent
        booster.advance()
        times.append(problem.budget.spent - before)
    return times
