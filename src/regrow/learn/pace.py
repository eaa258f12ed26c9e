"""How fast this machine learns from this table, and so how many rows fit in a given time."""

import math
from dataclasses import dataclass

from regrow.learn.binning import bin_rows
from regrow.learn.examples import Examples
from regrow.learn.features import Plan
from regrow.learn.problem import Problem
from regrow.learn.splits import sample

LEAST_ROWS = 200
_PROBE_SHARE = 0.02
_PROBE_ROUNDS = 3
_PROBE_CELLS = 40_000
_ENOUGH_ROWS = 30_000
_FEW_ROUNDS = 12


@dataclass(frozen=True)
class Pace:
    """Seconds for each row."""

    binning: float = 0
    boosting: float = 0

    def rows(self, seconds: float, rounds: int, *, rather: int = 0) -> int:
        """How many rows can be binned and boosted. Up to `rather` rows, it is rounds that give way."""
        if math.isinf(seconds):
            return 2**62
        full, few = (seconds / max(self.binning + n * self.boosting, 1e-12) for n in (rounds, _FEW_ROUNDS))
        return int(max(full, min(few, rather), LEAST_ROWS))


def measure_pace(problem: Problem, plan: Plan, examples: Examples) -> Pace:
    """Times a few rounds on growing samples; small ones overstate the cost of a row."""
    budget = problem.budget
    if math.isinf(budget.seconds):
        return Pace()
    deadline, rows = budget.after(_PROBE_SHARE), max(_PROBE_CELLS // len(plan), LEAST_ROWS // 2)
    pool = sample(examples, min(4 * _ENOUGH_ROWS, 64 * rows), 0)
    while True:
        some, started = sample(pool, rows, 1), budget.spent
        binned = bin_rows(problem, plan, some)
        booster = problem.booster(problem.params({}), binned.rows)
        ready, rounds = budget.spent, []
        for _ in range(_PROBE_ROUNDS):
            before = budget.spent
            booster.update()
            rounds.append(budget.spent - before)
        if rows >= min(len(pool), _ENOUGH_ROWS) or budget.spent + 3 * (budget.spent - started) > deadline:
            return Pace((ready - started) / len(some), min(rounds) / len(some))
        rows *= 4
