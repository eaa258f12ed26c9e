"""How fast this machine trains on this table, and so how many rows each step can use."""

import math

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.learn.boosting import BinnedData, Booster, bin_rows
from regrow.learn.lgbm.matrix import Features
from regrow.learn.problem import Problem

FINAL_SHARE = 0.6
"""The largest share of the budget that is normally kept for the final fit and the refit together."""

_TRIAL_SHARE, _CHEAP_TRIAL_SHARE = 0.03, 0.006
_ROUNDS, _FEW_ROUNDS = 100, 12
_MIN_ROWS, _MANY_ROWS, _FIRST_SEARCH_ROWS = 200, 20_000, 100_000
_MAX_SEARCH_CELLS = 10_000_000
_SCREENED_CELLS_PER_SECOND = 300_000
_PROBE_SHARE, _PROBE_ROUNDS, _PROBE_CELLS, _MAX_PROBE_ROWS = 0.02, 3, 40_000, 300_000
_BUSY_SLOWDOWN = 3
"""LightGBM's threads wait for each other at every split, so a shared core makes them many times slower."""


class SampleSizes:
    """Times LightGBM on these features, and sizes the samples to fit the budget."""

    def __init__(self, problem: Problem, features: Features, dataset: Dataset, train_share: float) -> None:
        """`train_share` is the first fit's share of the time for the final fit and the refit."""
        self.problem, self.features, self.dataset, self.train_share = problem, features, dataset, train_share
        self.binning, self._boosting = _measure(problem, features, dataset)
        """Seconds per row, for binning and for one round."""
        seconds = problem.budget.seconds
        train_seconds = FINAL_SHARE * train_share * seconds
        self.final_rows = min(len(dataset), self.rows_in(train_seconds, _ROUNDS, wanted=_MANY_ROWS))
        per_row = train_seconds / self.final_rows
        self.row_seconds = max(per_row - self.binning, 0.3 * per_row)
        """The boosting time per row that the final fit can afford."""
        self.max_search_rows = min(self.final_rows, max(_MAX_SEARCH_CELLS // len(features), _MIN_ROWS))
        rows = self.rows_in(_TRIAL_SHARE * seconds, _ROUNDS, wanted=_MANY_ROWS // 4)
        if 2 * rows < self.max_search_rows:  # The sample will grow, so it can start small.
            rows = min(max(rows // 3, min(rows, _MANY_ROWS // 2)), _FIRST_SEARCH_ROWS)
        self.first_search_rows = min(rows, self.max_search_rows)
        trial_seconds = _ROUNDS * self._boosting * self.first_search_rows
        self.rate_factor = min(max(trial_seconds / (_CHEAP_TRIAL_SHARE * seconds), 1), 2)
        """Raises the learning rates of the first trials, if trials are slow."""

    def rows_in(self, seconds: float, rounds: int, *, wanted: int = 0) -> int:
        """How many rows can be binned and boosted in this time. To reach `wanted`, it assumes fewer rounds."""
        if math.isinf(seconds):
            return 2**62
        full, few = (seconds / max(self.binning + n * self._boosting, 1e-12) for n in (rounds, _FEW_ROUNDS))
        return int(max(full, min(few, wanted), _MIN_ROWS))

    def final_sample(self, seconds: float) -> Dataset:
        return sample_or_all(self.problem, self.dataset, self.rows_in(seconds, _ROUNDS, wanted=_MANY_ROWS))


def sample_or_all(problem: Problem, dataset: Dataset, rows: int) -> Dataset:
    """A sample of this size, or the whole dataset if that is only a little larger."""
    return dataset if rows > 0.7 * len(dataset) else sample(dataset, rows, problem.settings.seed)


def screening_sample(problem: Problem, features: Features, dataset: Dataset) -> Dataset:
    """For tests that need no model, and so can afford more rows."""
    cells = min(_SCREENED_CELLS_PER_SECOND * problem.budget.seconds, _MAX_SEARCH_CELLS)
    return sample_or_all(problem, dataset, max(int(cells / len(features)), _MIN_ROWS))


def _measure(problem: Problem, features: Features, dataset: Dataset) -> tuple[float, float]:
    """Times a few rounds on growing samples, because a small one overstates the cost of a row."""
    budget = problem.budget
    if math.isinf(budget.seconds):
        return 0, 0
    deadline, rows = budget.after(_PROBE_SHARE), max(_PROBE_CELLS // len(features), _MIN_ROWS // 2)
    check_threads = problem.threads_for(len(dataset) * len(features)) > 1
    while True:
        probe, started = sample(dataset, rows, 1), budget.spent
        binned = bin_rows(problem, features, probe)
        binning, times = budget.spent - started, _time_rounds(problem, binned)
        boosting = sum(times)
        if check_threads and sum(_time_rounds(problem, binned, num_threads=2)) > _BUSY_SLOWDOWN * boosting:
            budget.threads, budget.cores_are_busy = 1, True
        check_threads = False
        if rows >= min(len(dataset), _MAX_PROBE_ROWS) or budget.spent + 3 * (binning + boosting) > deadline:
            return binning / len(probe), min(times) / len(probe)
        rows *= 4


def _time_rounds(problem: Problem, binned: BinnedData, **params: int) -> list[float]:
    booster, times = Booster(problem, binned, problem.params({}) | params), list[float]()
    while len(times) < _PROBE_ROUNDS and sum(times) < _PROBE_SHARE * problem.budget.seconds:
        before = problem.budget.spent
        booster.advance()
        times.append(problem.budget.spent - before)
    return times
