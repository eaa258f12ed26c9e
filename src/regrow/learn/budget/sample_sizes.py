"""How much of the table the budget can take on."""

import math

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.learn.budget.throughput import LEAST_ROWS, measure_pace
from regrow.learn.features.encoding import Plan
from regrow.learn.features.selection import Selector
from regrow.learn.problem import Problem

FINAL_SHARE = 0.55
"""The most of the budget that is kept for the final fit and the refit together."""

_TRIAL_SHARE, _CHEAP_SHARE = 0.03, 0.006
_ROUNDS = 100
_MANY_ROWS = 20_000
_MAX_SEARCH_CELLS = 10_000_000
_FIRST_SEARCH_ROWS = 100_000
_ALWAYS_FEATURES, _FEATURES_A_SECOND = 100, 15
_CELLS_A_SECOND = 300_000
"""Cells to look over, before anything is timed, for each second of budget."""


class SampleSizes:
    def __init__(
        self, problem: Problem, plan: Plan, dataset: Dataset, selector: Selector, refit_ratio: float
    ) -> None:
        self.problem, self.dataset = problem, dataset
        self.share_of_train = 1 / (1 + refit_ratio)
        """Of the time for final fits, what the first may take."""
        self._train_seconds = FINAL_SHARE * self.share_of_train * problem.budget.seconds
        self.size_for(plan if problem.settings.selection == "none" else self._narrowed(plan, selector))

    def size_for(self, plan: Plan) -> None:
        """Times these features, and sizes the samples to suit."""
        dataset, seconds = self.dataset, self.problem.budget.seconds
        self.plan, self.throughput = plan, measure_pace(self.problem, plan, dataset)
        self.final_rows = min(
            len(dataset), self.throughput.rows(self._train_seconds, _ROUNDS, rather=_MANY_ROWS)
        )
        self.max_search_rows = min(self.final_rows, max(_MAX_SEARCH_CELLS // len(plan), LEAST_ROWS))
        rows = self.throughput.rows(_TRIAL_SHARE * seconds, _ROUNDS, rather=_MANY_ROWS // 4)
        if 2 * rows < self.max_search_rows:  # The sample will grow, so it can start small.
            rows = min(max(rows // 3, min(rows, _MANY_ROWS // 2)), _FIRST_SEARCH_ROWS)
        self._search_rows = min(rows, self.max_search_rows)

    @property
    def row_seconds(self) -> float:
        """The boosting time for each row that the final fit can afford."""
        return max(
            self._train_seconds / self.final_rows - self.throughput.binning,
            0.3 * self._train_seconds / self.final_rows,
        )

    @property
    def haste(self) -> float:
        """How much to raise the learning rates of the starts, where trials are dear."""
        seconds = _ROUNDS * self.throughput.boosting * self._search_rows
        return min(max(seconds / (_CHEAP_SHARE * self.problem.budget.seconds), 1), 2)

    def first_search_sample(self) -> Dataset:
        return self.sample(self._search_rows)

    def screening_sample(self, plan: Plan) -> Dataset:
        """For tests that need no model, and so can afford more rows."""
        cells = min(_CELLS_A_SECOND * self.problem.budget.seconds, _MAX_SEARCH_CELLS)
        return self.sample(max(int(cells / len(plan)), LEAST_ROWS))

    def final_sample(self, seconds: float) -> Dataset:
        return self.sample(self.throughput.rows(seconds, _ROUNDS, rather=_MANY_ROWS))

    def sample(self, rows: int) -> Dataset:
        """Nearly all the rows might as well be all."""
        rows = len(self.dataset) if rows > 0.7 * len(self.dataset) else rows
        return sample(self.dataset, rows, self.problem.settings.seed)

    def _narrowed(self, plan: Plan, selector: Selector) -> Plan:
        some = self.screening_sample(plan)
        plan = selector.drop_redundant(plan, some)
        room = _ALWAYS_FEATURES + _FEATURES_A_SECOND * self.problem.budget.seconds
        if math.isfinite(room) and len(plan) > 1.5 * room:
            self.problem.notes.append(
                f"The budget allowed only the strongest {int(room):,} of {len(plan):,} features."
            )
            return selector.keep_strongest(plan, some, int(room))
        return plan
