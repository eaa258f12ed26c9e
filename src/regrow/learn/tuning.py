"""The order of the work between the baselines and the final fit."""

import math
from functools import partial

from regrow.learn.earlier import Earlier
from regrow.learn.examples import Examples
from regrow.learn.features import Plan
from regrow.learn.folds import Outcome, Stopped
from regrow.learn.improvements import try_learned_features, try_log_link
from regrow.learn.parameters import Params
from regrow.learn.search import Search
from regrow.learn.selection import Selector
from regrow.learn.timetable import Timetable
from regrow.learn.workbench import Workbench
from regrow.learn.workload import Workload

_DOUBTS_SHARE, _SMALL_SAMPLE_SHARE = 0.3, 0.4
_GROWTH, _GROWN_TRIALS = 4, 3
_MUCH_NARROWER = 0.6


class Tuning:
    bench: Workbench

    def __init__(
        self, work: Workload, search: Search, selector: Selector, gap: float, earlier: Earlier
    ) -> None:
        self._work, self._selector, self._gap = work, selector, gap
        self._problem, self._budget = work.problem, work.problem.budget
        self._earlier, self._search, self._times = earlier, search, Timetable(work)
        self.losses: dict[str, float] = {}

    @property
    def outcomes(self) -> list[Outcome]:
        """The candidates for the final model. The runners-up were scored before the last selection."""
        return [self.bench.best, *self._search.outcomes[1:]]

    @property
    def exhausted(self) -> bool:
        """Whether the search ended for a reason other than time."""
        return self._budget.spent + self.bench.trial_seconds < self._search_deadline()

    def tune(self) -> None:
        started, (searched, origin) = self._budget.spent, self._search.first()
        self._move_to(self._work.plan, self._work.first_search_sample(), searched)
        if self._problem.settings.selection == "auto":
            self._drop_noise()
        bench, times = self.bench, self._times
        if self._problem.may_be_multiplicative(self._work.examples.target) and try_log_link(bench, times):
            self.losses["link"] = bench.best.loss
        if self._problem.settings.learn_features and try_learned_features(bench, times, self._earlier):
            self.losses["features"] = bench.best.loss
        self._search.begin(bench, origin, self._budget.spent - started)
        times.search_has_begun = True
        while self._may_grow():
            self._search.run(self.bench, partial(float, times.part_way(self.bench, _SMALL_SAMPLE_SHARE)))
            if not self._grow():
                break
        self._search.run(self.bench, self._search_deadline)
        self.losses["tuned"] = self.bench.best.loss

    def select(self) -> None:
        method, selector = self._problem.settings.selection, self._selector
        deadline = self._times.selection_deadline(self.bench)
        if method == "auto":
            selector.drop_slight(self.bench, deadline)
        elif method != "none":
            selector.sweep(self.bench, method, deadline)
        self.losses["selected"] = self.bench.best.loss

    def _move_to(self, plan: Plan, examples: Examples, searched: Params, deadline: float = math.inf) -> bool:
        """Takes up another sample, unless the deadline comes first. Earlier losses then no longer compare."""
        row_seconds = self._work.row_seconds
        try:
            self.bench = Workbench(
                self._problem,
                plan,
                examples,
                searched,
                gap=self._gap,
                row_seconds=row_seconds,
                deadline=deadline,
            )
        except Stopped:
            return False
        self.losses = {"start": self.bench.best.loss}
        return True

    def _drop_noise(self) -> None:
        work, bench = self._work, self.bench
        if not self._selector.drop_noise(bench, work.screening_sample(work.plan), self._search_deadline()):
            return
        self.losses["screened"] = bench.best.loss
        if len(bench.cv.plan) < _MUCH_NARROWER * len(work.plan) and math.isfinite(self._budget.seconds):
            work.size_for(bench.cv.plan)
            self._move_to(work.plan, work.first_search_sample(), bench.best.searched, self._search_deadline())
        self._selector.drop_doubtful(self.bench, self._times.part_way(self.bench, _DOUBTS_SHARE))

    def _may_grow(self) -> bool:
        return self._work.max_search_rows > 2 * len(self.bench.cv.examples)

    def _grow(self) -> bool:
        """Moves to a larger sample, if there is time for a few trials on it."""
        bench, started = self.bench, self._budget.spent
        trials = (self._search_deadline() - started) / max(1.5 * bench.best.seconds, 1e-6)
        growth = min(trials / _GROWN_TRIALS, _GROWTH)
        if growth < 2:
            return False
        rows = min(int(growth * len(bench.cv.examples)), self._work.max_search_rows)
        some = self._work.sample(rows)
        if not self._move_to(bench.cv.plan, some, bench.best.searched, self._search_deadline()):
            return False
        self._search.begin(self.bench, "grown", self._budget.spent - started)
        return True

    def _search_deadline(self) -> float:
        return self._times.search_deadline(self.bench)
