"""The search for parameters: known good starts, then the tuner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regrow.learn.budget.sample_sizes import SampleSizes
from regrow.learn.lgbm.parameters import Params, uses_goss
from regrow.learn.search.cross_validation import Outcome
from regrow.learn.search.incumbent import Incumbent
from regrow.learn.search.runners import Order, Result, Runner
from regrow.learn.search.samplers import TUNERS
from regrow.learn.search.space import CATEGORY_SPACE, OWN_SPACE, STARTS, active, units_of, values_at
from regrow.score.training_summary import Trial, best_first

_EARLIER = 4
_RUNNERS_UP = 12
_PATIENCE = 40
"""Trials without a gain, for each that can run at once."""
_GAIN = 0.001


@dataclass(frozen=True)
class _UnderWay:
    origin: str
    started: float
    slots: int


class Search:
    def __init__(
        self,
        work: SampleSizes,
        runner: Runner,
        earlier: Sequence[Trial],
        trials: list[Trial],
        on_trial: Callable[[Trial], None] | None,
    ) -> None:
        """`trials` holds those already done, and gets the new ones."""
        self.trials, self.outcomes = trials, list[Outcome]()
        self._problem = problem = work.problem
        self._runner, self._on_trial = runner, on_trial
        self._under_way: dict[Order, _UnderWay] = {}
        has_categories = any(part.reading == "category" for feature in work.plan for part in feature.parts)
        own = OWN_SPACE | (CATEGORY_SPACE if has_categories else {})
        if uses_goss(problem.fixed):
            del own["bagging_fraction"]
        self._space = problem.user_space or {name: own[name] for name in own if name not in problem.fixed}
        self._resumed = best_first(trials)
        self._queue = [(self._within(trial.params), "earlier") for trial in best_first(earlier)[:_EARLIER]]
        if problem.settings.tuner in ("grid", "greedy"):
            self._queue = []  # Their order is the method.
        elif not problem.user_space:
            for params in STARTS:
                # With more classes, each row weighs less against the penalty.
                penalty, rate = params["lambda_l2"] / problem.outputs, params["learning_rate"] * work.haste
                leaf = min(params["min_data_in_leaf"], len(work.dataset) // 15)
                adapted = params | {"lambda_l2": penalty, "learning_rate": rate, "min_data_in_leaf": leaf}
                self._queue.append((self._within(adapted), "start"))
        self._history = list(trials)
        self._stale = 0

    def first(self) -> tuple[Params, str]:
        """What to score first, and who proposed it."""
        if self._resumed:
            return self._within(self._resumed[0].params), "resumed"
        return self._next() or ({}, "start")

    def begin(self, incumbent: Incumbent, origin: str, seconds: float) -> None:
        """Takes up a workbench, whose model counts as a trial. Losses from another no longer compare."""
        if self.outcomes:
            self._queue = [(one.searched, "grown") for one in self.outcomes[1:3]]
            if not self._problem.is_given("num_leaves") and not self._problem.user_space:
                leaves = {"num_leaves": 3 * incumbent.best.searched["num_leaves"]}
                self._queue.insert(0, (self._within(incumbent.best.searched | leaves), "grown"))
            self._history = []
        self.outcomes, self._stale = [incumbent.best], 0
        if origin != "resumed":
            self._log(incumbent, incumbent.best.searched, incumbent.best, origin, seconds)

    def run(self, incumbent: Incumbent, deadline: Callable[[], float]) -> None:
        """Until the deadline, which moves with the best model's cost, or until nothing is gained."""
        while True:
            while len(self._under_way) < self._runner.slots and self._start_another(incumbent, deadline()):
                pass
            if not self._under_way:
                return
            for order, result in self._runner.collect(deadline()):
                self._take(incumbent, order, result)

    def _start_another(self, incumbent: Incumbent, deadline: float) -> bool:
        settings, slots, started = self._problem.settings, self._runner.slots, self._problem.budget.spent
        if settings.trials:
            is_over = len(self.trials) + len(self._under_way) >= settings.trials
        else:
            is_over = settings.tuner not in ("grid", "greedy") and self._stale >= _PATIENCE * slots
        if is_over or started + incumbent.trial_seconds / 2 > deadline or (proposal := self._next()) is None:
            return False
        searched, origin = proposal
        # The starts are there for their variety as well, so only the tuner's are pruned.
        order = Order(
            searched, () if origin == "start" else incumbent.cv.bars(incumbent.best), incumbent.best.loss
        )
        self._under_way[order] = _UnderWay(origin, started, slots)
        self._runner.start(incumbent.cv, order)
        return True

    def _take(self, incumbent: Incumbent, order: Order, result: Result) -> None:
        begun, best = self._under_way.pop(order), incumbent.best
        self._stale += 1
        if isinstance(result, Outcome):
            # Beside the first round's loss, so that a nearly perfect model does not gain for ever.
            if best.loss - result.loss > _GAIN * max(best.loss, best.curve[0][1] / 10):
                self._stale = 0
            if result.loss < best.loss:
                incumbent.best = result
            self.outcomes = sorted([*self.outcomes, result], key=lambda one: one.loss)
            # Only the best needs its boosters, which are large.
            self.outcomes[1:] = [replace(one, boosters=[]) for one in self.outcomes[1:_RUNNERS_UP]]
        seconds = self._problem.budget.spent - begun.started
        self._log(incumbent, order.searched, result, begun.origin, seconds, begun.slots)

    def _next(self) -> tuple[Params, str] | None:
        # Trials under way count as failures for now, which steers the tuner away from them.
        unfinished = [
            Trial(one.searched, None, 0, 0, "cut", at.origin) for one, at in self._under_way.items()
        ]
        history = [*self._history, *unfinished]
        tried = [trial.params for trial in history]
        while self._queue:
            if (proposal := self._queue.pop(0))[0] not in tried:
                return proposal
        settings = self._problem.settings
        random = np.random.default_rng([settings.seed, len(self.trials) + len(unfinished)])
        params = TUNERS[settings.tuner](self._space, history, random) if self._space else None
        return None if params is None else (params, settings.tuner)

    def _within(self, params: Params) -> Params:
        return active(values_at(self._space, units_of(self._space, STARTS[0] | params)))

    def _log(
        self,
        incumbent: Incumbent,
        searched: Params,
        result: Result,
        origin: str,
        seconds: float,
        slots: int = 1,
    ) -> None:
        rows = len(incumbent.cv.dataset)
        if isinstance(result, Outcome):
            trial = Trial(
                searched, result.loss, result.rounds, seconds, "complete", origin, rows, result.nodes, slots
            )
        else:
            trial = Trial(searched, None, 0, seconds, result, origin, rows, slots=slots)
        self.trials.append(trial)
        self._history.append(trial)
        if self._on_trial:
            self._on_trial(trial)
