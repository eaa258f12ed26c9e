"""The order of the work between the baselines and the final fit."""

import math
from functools import partial

from regrow.datasets.dataset import Dataset
from regrow.learn.budget.deadlines import Deadlines
from regrow.learn.budget.sample_sizes import SampleSizes
from regrow.learn.features.encoding import Plan
from regrow.learn.features.generation import PROPOSERS
from regrow.learn.features.selection import Selector
from regrow.learn.lgbm.parameters import Params
from regrow.learn.search.cross_validation import Outcome, Stopped
from regrow.learn.search.incumbent import Incumbent
from regrow.learn.search.loop import Search
from regrow.learn.search.warm_start import WarmStart

_DOUBTS_SHARE, _SMALL_SAMPLE_SHARE = 0.3, 0.4
_GROWTH, _GROWN_TRIALS = 4, 3
_MUCH_NARROWER = 0.6


class Tuning:
    incumbent: Incumbent

    def __init__(
        self, work: SampleSizes, search: Search, selector: Selector, gap: float, earlier: WarmStart
    ) -> None:
        self._work, self._selector, self._gap = work, selector, gap
        self._problem, self._budget = work.problem, work.problem.budget
        self._earlier, self._search, self._times = earlier, search, Deadlines(work)
        self.losses: dict[str, float] = {}

    @property
    def outcomes(self) -> list[Outcome]:
        """The candidates for the final model. The runners-up were scored before the last selection."""
        return [self.incumbent.best, *self._search.outcomes[1:]]

    @property
    def exhausted(self) -> bool:
        """Whether the search ended for a reason other than time."""
        return self._budget.spent + self.incumbent.trial_seconds < self._search_deadline()

    def tune(self) -> None:
        started, (searched, origin) = self._budget.spent, self._search.first()
        self._move_to(self._work.plan, self._work.first_search_sample(), searched)
        if self._problem.settings.selection == "auto":
            self._drop_noise()
        incumbent, times = self.incumbent, self._times
        if self._problem.may_be_multiplicative(self._work.dataset.target) and try_log_link(incumbent, times):
            self.losses["link"] = incumbent.best.loss
        if self._problem.settings.learn_features and try_learned_features(incumbent, times, self._earlier):
            self.losses["features"] = incumbent.best.loss
        self._search.begin(incumbent, origin, self._budget.spent - started)
        times.search_has_begun = True
        while self._may_grow():
            self._search.run(
                self.incumbent, partial(float, times.part_way(self.incumbent, _SMALL_SAMPLE_SHARE))
            )
            if not self._grow():
                break
        self._search.run(self.incumbent, self._search_deadline)
        self.losses["tuned"] = self.incumbent.best.loss

    def select(self) -> None:
        method, selector = self._problem.settings.selection, self._selector
        deadline = self._times.selection_deadline(self.incumbent)
        if method == "auto":
            selector.drop_slight(self.incumbent, deadline)
        elif method != "none":
            selector.sweep(self.incumbent, method, deadline)
        self.losses["selected"] = self.incumbent.best.loss

    def _move_to(self, plan: Plan, dataset: Dataset, searched: Params, deadline: float = math.inf) -> bool:
        """Takes up another sample, unless the deadline comes first. Earlier losses then no longer compare."""
        row_seconds = self._work.row_seconds
        try:
            self.incumbent = Incumbent(
                self._problem,
                plan,
                dataset,
                searched,
                gap=self._gap,
                row_seconds=row_seconds,
                deadline=deadline,
            )
        except Stopped:
            return False
        self.losses = {"start": self.incumbent.best.loss}
        return True

    def _drop_noise(self) -> None:
        work, incumbent = self._work, self.incumbent
        if not self._selector.drop_noise(
            incumbent, work.screening_sample(work.plan), self._search_deadline()
        ):
            return
        self.losses["screened"] = incumbent.best.loss
        if len(incumbent.cv.plan) < _MUCH_NARROWER * len(work.plan) and math.isfinite(self._budget.seconds):
            work.size_for(incumbent.cv.plan)
            self._move_to(
                work.plan, work.first_search_sample(), incumbent.best.searched, self._search_deadline()
            )
        self._selector.drop_doubtful(self.incumbent, self._times.part_way(self.incumbent, _DOUBTS_SHARE))

    def _may_grow(self) -> bool:
        return self._work.max_search_rows > 2 * len(self.incumbent.cv.dataset)

    def _grow(self) -> bool:
        """Moves to a larger sample, if there is time for a few trials on it."""
        incumbent, started = self.incumbent, self._budget.spent
        trials = (self._search_deadline() - started) / max(1.5 * incumbent.best.seconds, 1e-6)
        growth = min(trials / _GROWN_TRIALS, _GROWTH)
        if growth < 2:
            return False
        rows = min(int(growth * len(incumbent.cv.dataset)), self._work.max_search_rows)
        some = self._work.sample(rows)
        if not self._move_to(incumbent.cv.plan, some, incumbent.best.searched, self._search_deadline()):
            return False
        self._search.begin(self.incumbent, "grown", self._budget.spent - started)
        return True

    def _search_deadline(self) -> float:
        return self._times.search_deadline(self.incumbent)


_LINK_SHARE, _FEATURES_SHARE, _MORE_FEATURES_SHARE = 0.15, 0.6, 0.3
_LOG_LINK = {"objective": "tweedie", "tweedie_variance_power": 1.4}


def try_log_link(incumbent: Incumbent, times: Deadlines) -> bool:
    in_time = incumbent.cv.problem.budget.spent + incumbent.trial_seconds < times.part_way(
        incumbent, _LINK_SHARE
    )
    return in_time and incumbent.choose_if_better(_LOG_LINK, times.search_deadline(incumbent))


def try_learned_features(incumbent: Incumbent, times: Deadlines, earlier: WarmStart) -> bool:
    """The last run's first, which then leave less time for new ones."""
    problem, deadline, kept = incumbent.cv.problem, times.part_way(incumbent, _FEATURES_SHARE), False
    if earlier.features:
        if not problem.settings.monotone:
            plan = earlier.plan_from(incumbent.cv.plan, problem.outputs)
            kept = incumbent.adopt_if_better(plan, times.search_deadline(incumbent))
        deadline = times.part_way(incumbent, _MORE_FEATURES_SHARE)
    for propose in PROPOSERS:
        if problem.budget.spent + incumbent.trial_seconds > deadline:
            break
        plan = propose(incumbent.cv, incumbent.best, (problem.budget.spent + deadline) / 2)
        kept |= incumbent.adopt_if_better(tuple(dict.fromkeys(plan)), times.search_deadline(incumbent))
    return kept
