"""The search loop: first the last run's best hyperparameters, then fixed ones, then the tuner's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regrow.learn.lgbm.parameters import Params, uses_goss
from regrow.learn.lgbm.search_space import CATEGORY_SPACE, DEFAULT_SPACE, STARTS, units_of, values_at
from regrow.learn.sample_sizes import SampleSizes
from regrow.learn.search.runners import Result, Runner, TrialRequest
from regrow.learn.search.samplers import TUNERS
from regrow.learn.validation.cross_validation import CVResult
from regrow.learn.validation.incumbent import Incumbent
from regrow.score.training_summary import Trial, best_first

_WARM_TRIALS, _KEPT_RESULTS = 4, 12
_PATIENCE, _MIN_GAIN = 40, 0.001
"""The search ends after this many trials per slot without this relative gain."""


class _Start(NamedTuple):
    origin: str
    time: float
    slots: int = 1


class Search:
    def __init__(
        self,
        sizes: SampleSizes,
        runner: Runner,
        last_run: Sequence[Trial],
        trials: list[Trial],
        on_trial: Callable[[Trial], None] | None,
    ) -> None:
        """`trials` holds the resumed trials, and new ones are appended to it."""
        self._trials, self.results = trials, list[CVResult]()
        self._problem = problem = sizes.problem
        self._runner, self._on_trial = runner, on_trial
        self._running: dict[TrialRequest, _Start] = {}
        self._history = list(trials)
        """The trials on the current sample."""
        self._without_gain = 0
        has_categories = any(
            part.reading == "category" for feature in sizes.features for part in feature.parts
        )
        space = DEFAULT_SPACE | (CATEGORY_SPACE if has_categories else {})
        if uses_goss(problem.fixed):
            del space["bagging_fraction"]
        self._space = problem.user_space or {name: space[name] for name in space if name not in problem.fixed}
        self._queue = [(self._clip(trial.params), "earlier") for trial in best_first(last_run)[:_WARM_TRIALS]]
        if problem.settings.tuner in ("grid", "greedy"):
            self._queue = []  # These two keep to their own order.
        elif not problem.user_space:
            for params in STARTS:
                adapted = {
                    "lambda_l2": params["lambda_l2"] / problem.outputs,  # More classes, smaller hessians.
                    "learning_rate": params["learning_rate"] * sizes.rate_factor,
                    "min_data_in_leaf": min(params["min_data_in_leaf"], len(sizes.dataset) // 15),
                }
                self._queue.append((self._clip(params | adapted), "start"))

    def first(self) -> tuple[Params, str]:
        """The hyperparameters to score first, and their origin."""
        if resumed := best_first(self._trials):
            return self._clip(resumed[0].params), "resumed"
        return self._propose() or ({}, "start")

    def begin(self, incumbent: Incumbent, origin: str, seconds: float) -> None:
        """Starts on the incumbent's sample, and logs its model as a trial."""
        best = incumbent.best
        if self.results:  # The sample has grown, so the earlier losses cannot be compared with new ones.
            self._queue = [(result.searched, "grown") for result in self.results[1:3]]
            if not self._problem.is_given("num_leaves") and not self._problem.user_space:
                larger = best.searched | {"num_leaves": 3 * best.searched["num_leaves"]}
                self._queue.insert(0, (self._clip(larger), "grown"))
            self._history = []
        self.results, self._without_gain = [best], 0
        if origin != "resumed":
            self._log(incumbent, best.searched, best, _Start(origin, self._problem.budget.spent - seconds))

    def run(self, incumbent: Incumbent, deadline: Callable[[], float]) -> None:
        """Runs trials until the deadline, which can move, or until they stop improving."""
        while True:
            while len(self._running) < self._runner.slots and self._start_trial(incumbent, deadline()):
                pass
            if not self._running:
                return
            for request, result in self._runner.collect(incumbent.cv, deadline()):
                self._rank(incumbent, result)
                self._log(incumbent, request.searched, result, self._running.pop(request))

    def _start_trial(self, incumbent: Incumbent, deadline: float) -> bool:
        settings, slots, now = self._problem.settings, self._runner.slots, self._problem.budget.spent
        if settings.trials:
            is_over = len(self._trials) + len(self._running) >= settings.trials
        else:
            is_over = settings.tuner not in ("grid", "greedy") and self._without_gain >= _PATIENCE * slots
        if is_over or now + incumbent.trial_seconds / 2 > deadline or (proposal := self._propose()) is None:
            return False
        searched, origin = proposal
        # The fixed starts are never pruned, because even a weak one can improve the blend.
        limits = () if origin == "start" else incumbent.cv.pruning_limits(incumbent.best)
        request = TrialRequest(searched, limits, incumbent.best.loss)
        self._running[request] = _Start(origin, now, slots)
        self._runner.start(incumbent.cv, request)
        return True

    def _rank(self, incumbent: Incumbent, result: Result) -> None:
        self._without_gain += 1
        if not isinstance(result, CVResult):
            return
        best = incumbent.best
        # The first round's loss sets a floor, so that a nearly perfect model does not gain for ever.
        if best.loss - result.loss > _MIN_GAIN * max(best.loss, best.curve[0][1] / 10):
            self._without_gain = 0
        incumbent.keep_if_best(result)
        first, *others = sorted([*self.results, result], key=lambda kept: kept.loss)[:_KEPT_RESULTS]
        self.results = [first, *(replace(other, boosters=[]) for other in others)]  # Boosters are large.

    def _propose(self) -> tuple[Params, str] | None:
        # Running trials count as failures for now, which steers the tuner away from them.
        running = [
            Trial(request.searched, None, 0, 0, "cut", start.origin)
            for request, start in self._running.items()
        ]
        history = [*self._history, *running]
        tried = [trial.params for trial in history]
        while self._queue:
            if (proposal := self._queue.pop(0))[0] not in tried:
                return proposal
        settings = self._problem.settings
        random = np.random.default_rng([settings.seed, len(self._trials) + len(running)])
        params = TUNERS[settings.tuner](self._space, history, random) if self._space else None
        return None if params is None else (params, settings.tuner)

    def _clip(self, params: Params) -> Params:
        """The nearest point of the search space."""
        return values_at(self._space, units_of(self._space, STARTS[0] | params))

    def _log(self, incumbent: Incumbent, searched: Params, result: Result, start: _Start) -> None:
        rows, seconds = len(incumbent.cv.dataset), self._problem.budget.spent - start.time
        if isinstance(result, CVResult):
            loss, rounds, nodes = result.loss, result.rounds, result.nodes
            trial = Trial(searched, loss, rounds, seconds, "complete", start.origin, rows, nodes, start.slots)
        else:
            trial = Trial(searched, None, 0, seconds, result, start.origin, rows, slots=start.slots)
        self._trials.append(trial)
        self._history.append(trial)
        if self._on_trial:
            self._on_trial(trial)
