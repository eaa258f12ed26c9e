"""The order of the work between the baselines and the final fit, and the time that each step gets."""

import math
from functools import partial

from regrow.learn.earlier import Earlier
from regrow.learn.examples import Examples
from regrow.learn.features import Plan
from regrow.learn.fitting import ROUNDS_GROWTH
from regrow.learn.folds import Outcome, Stopped
from regrow.learn.parameters import Params
from regrow.learn.proposals import PROPOSERS
from regrow.learn.search import Search
from regrow.learn.selection import Selector
from regrow.learn.workbench import Workbench
from regrow.learn.workload import FINAL_SHARE, Workload

_FEATURES_SHARE, _MORE_FEATURES_SHARE = 0.6, 0.3
_DOUBTS_SHARE, _LINK_SHARE = 0.3, 0.15
_LOG_LINK = {"objective": "tweedie", "tweedie_variance_power": 1.4}
_SELECT_SHARE, _SWEEP_SHARE = 0.04, 0.25
_GROWTH, _GROWN_TRIALS = 4, 3
_MUCH_NARROWER = 0.6
_LEAST_FINAL_SHARE, _STARVED_FINAL_SHARE = 0.3, 0.7
_FINAL_FITS = 6
"""What a blend, or a slower learning rate, costs beside one trial's model."""


class Tuning:
    bench: Workbench

    def __init__(
        self, work: Workload, search: Search, selector: Selector, gap: float, earlier: Earlier
    ) -> None:
        self._work, self._selector, self._gap = work, selector, gap
        self._problem, self._budget = work.problem, work.problem.budget
        self._earlier, self._search = earlier, search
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
        if self._problem.may_be_multiplicative(self._work.examples.target):
            self._try_log_link()
        if self._problem.settings.learn_features:
            self._learn_features()
        self._search.begin(self.bench, origin, self._budget.spent - started)
        while self._may_grow():
            self._search.run(self.bench, partial(float, self._part_way(0.4)))
            if not self._grow():
                break
        self._search.run(self.bench, self._search_deadline)
        self.losses["tuned"] = self.bench.best.loss

    def select(self) -> None:
        method, selector = self._problem.settings.selection, self._selector
        deadline = self._budget.seconds - self._final_seconds()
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
        self._selector.drop_doubtful(self.bench, self._part_way(_DOUBTS_SHARE))

    def _try_log_link(self) -> None:
        in_time = self._budget.spent + self.bench.trial_seconds < self._part_way(_LINK_SHARE)
        if in_time and self.bench.choose_if_better(_LOG_LINK, self._search_deadline()):
            self.losses["link"] = self.bench.best.loss

    def _learn_features(self) -> None:
        bench, deadline = self.bench, self._part_way(_FEATURES_SHARE)
        if self._earlier.features:
            if not self._problem.settings.monotone and bench.adopt_if_better(
                self._earlier.plan_from(bench.cv.plan, self._problem.outputs), self._search_deadline()
            ):
                self.losses["features"] = bench.best.loss
            deadline = self._part_way(_MORE_FEATURES_SHARE)
        for propose in PROPOSERS:
            if self._budget.spent + bench.trial_seconds > deadline:
                break
            plan = propose(bench.cv, bench.best, (self._budget.spent + deadline) / 2)
            if bench.adopt_if_better(tuple(dict.fromkeys(plan)), self._search_deadline()):
                self.losses["features"] = bench.best.loss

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

    def _final_seconds(self) -> float:
        """The time to keep for the final fit and the refit."""
        if math.isinf(self._budget.seconds):
            return 0
        work, best = self._work, self.bench.best
        growth = work.final_rows / len(self.bench.cv.splits[0][0])
        fits = min(_FINAL_FITS * growth**ROUNDS_GROWTH, self._problem.settings.node_limit / best.nodes)
        one = fits * best.seconds * growth + 2 * work.pace.binning * work.final_rows
        share = one / work.share_of_train / self._budget.seconds
        # Where time stops even the best trial early, more trials would all be stopped too.
        is_starved = (
            self._search.outcomes and not best.converged and best.seconds > self.bench.cv.fold_seconds
        )
        return (
            min(max(share, _LEAST_FINAL_SHARE), _STARVED_FINAL_SHARE if is_starved else FINAL_SHARE)
            * self._budget.seconds
        )

    def _search_deadline(self) -> float:
        sweeps = self._problem.settings.selection not in ("auto", "none")
        return (
            self._budget.seconds * (1 - (_SWEEP_SHARE if sweeps else _SELECT_SHARE)) - self._final_seconds()
        )

    def _part_way(self, share: float) -> float:
        return self._budget.spent + share * (self._search_deadline() - self._budget.spent)
