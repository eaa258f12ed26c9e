"""How the budget is divided between the search, the selection and the final fits."""

import math

from regrow.learn.budget.sample_sizes import FINAL_SHARE, SampleSizes
from regrow.learn.final.fitting import ROUNDS_GROWTH
from regrow.learn.search.incumbent import Incumbent

_SELECT_SHARE, _SWEEP_SHARE = 0.04, 0.25
_LEAST_FINAL_SHARE, _STARVED_FINAL_SHARE = 0.3, 0.7
_FINAL_FITS = 6
"""What a blend, or a slower learning rate, costs beside one trial's model."""


class Deadlines:
    """Its deadlines move with the cost of the workbench's best model."""

    def __init__(self, work: SampleSizes) -> None:
        self._work, self._budget, self._settings = work, work.problem.budget, work.problem.settings
        self.search_has_begun = False

    def search_deadline(self, incumbent: Incumbent) -> float:
        sweeps = self._settings.selection not in ("auto", "none")
        share = 1 - (_SWEEP_SHARE if sweeps else _SELECT_SHARE)
        return self._budget.seconds * share - self._final_seconds(incumbent)

    def part_way(self, incumbent: Incumbent, share: float) -> float:
        """The deadline that allows this share of the time left for the search."""
        return self._budget.spent + share * (self.search_deadline(incumbent) - self._budget.spent)

    def selection_deadline(self, incumbent: Incumbent) -> float:
        return self._budget.seconds - self._final_seconds(incumbent)

    def _final_seconds(self, incumbent: Incumbent) -> float:
        """The time to keep for the final fit and the refit."""
        if math.isinf(self._budget.seconds):
            return 0
        work, best = self._work, incumbent.best
        growth = work.final_rows / len(incumbent.cv.splits[0][0])
        fits = min(_FINAL_FITS * growth**ROUNDS_GROWTH, self._settings.node_limit / best.nodes)
        one = fits * best.seconds * growth + 2 * work.throughput.binning * work.final_rows
        share = one / work.share_of_train / self._budget.seconds
        # Where time stops even the best trial early, more trials would all be stopped too.
        is_starved = self.search_has_begun and not best.converged and best.seconds > incumbent.cv.fold_seconds
        most = _STARVED_FINAL_SHARE if is_starved else FINAL_SHARE
        return min(max(share, _LEAST_FINAL_SHARE), most) * self._budget.seconds
