"""The search loop: first the last run's best hyperparameters, then fixed ones, then the tuner's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from msgspec import structs

from regrow.learn.lgbm.matrix import category_columns
from regrow.learn.lgbm.parameters import Params, uses_goss
from regrow.learn.lgbm.search_space import (
    CATEGORY_SPACE,
    DEFAULT_SPACE,
    STARTS,
    TIME_SPACE,
    units_of,
    values_at,
)
from regrow.learn.sample_sizes import SampleSizes
from regrow.learn.search.samplers import TUNERS
from regrow.learn.search.warm_start import WarmStart
from regrow.learn.validation.cross_validation import CrossValidation, CVResult, Stopped
from regrow.learn.validation.incumbent import Incumbent
from regrow.score.documents import Trial, best_first

_WARM_TRIALS, _KEPT_RESULTS = 4, 12
_PATIENCE, _MIN_GAIN = 40, 0.001
"""The search ends after this many trials per slot without this relative gain."""


Result = CVResult | Literal["pruned", "cut"]


@dataclass(frozen=True, eq=False)
class TrialRequest:
    searched: Params
    pruning_limits: tuple[float, ...]
    best_loss: float
    """A result that is no better than this may come back without its boosters."""

    def run(self, cv: CrossValidation, deadline: float) -> Result:
        try:
            return cv.run(self.searched, deadline, self.pruning_limits)
        except Stopped as stop:
            return stop.args[0]


class Runner:
    """Runs one trial at a time in this process. `ClusterRunner` is the subclass for Dask."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._waiting: list[TrialRequest] = []

    @property
    def slots(self) -> int:
        """How many trials can run at once now; at least 1."""
        return 1

    def start(self, cv: CrossValidation, request: TrialRequest) -> None:
        """All the trials that run at once have the same `cv`."""
        self._waiting.append(request)

    def collect(self, cv: CrossValidation, deadline: float) -> list[tuple[TrialRequest, Result]]:
        """Waits for trials to end, and cuts all at the deadline. It may return none, so that `slots` is read again."""
        request = self._waiting.pop(0)
        return [(request, request.run(cv, deadline))]

    def release(self) -> None:
        """Frees any copies of the rows, when the search is over."""


class Search:
    def __init__(
        self,
        sizes: SampleSizes,
        runner: Runner,
        warm_start: WarmStart,
        trials: list[Trial],
        on_trial: Callable[[Trial], None] | None,
    ) -> None:
        """`trials` holds the resumed trials, and new ones are appended to it."""
        self.trials, self.results = trials, list[CVResult]()
        self._problem = problem = sizes.problem
        self._runner, self._on_trial = runner, on_trial
        self._running: dict[TrialRequest, tuple[Trial, float]] = {}
        """Each as if it were cut, with the time of its start."""
        self._history = list(trials)
        """The trials on the current sample."""
        self._without_gain = 0
        space = DEFAULT_SPACE | (CATEGORY_SPACE if category_columns(sizes.features) else {})
        space |= TIME_SPACE if sizes.dataset.times is not None else {}
        if uses_goss(problem.fixed):
            del space["bagging_fraction"]
        self._space = problem.user_space or {name: space[name] for name in space if name not in problem.fixed}
        self._queue = [
            (self._clip(trial.params), "earlier") for trial in best_first(warm_start.trials)[:_WARM_TRIALS]
        ]
        if problem.settings.tuner in ("grid", "greedy"):
            self._queue = []  # These two keep to their own order.
        elif not problem.user_space:
            for index, params in enumerate(warm_start.in_turn(STARTS)):
                adapted = {
                    "lambda_l2": params["lambda_l2"] / problem.outputs,  # More classes, smaller hessians.
                    "learning_rate": params["learning_rate"] * sizes.rate_factor,
                    "min_data_in_leaf": min(params["min_data_in_leaf"], len(sizes.dataset) // 15),
                }
                # Between the last run's best, or a short run would try nothing new.
                self._queue.insert(2 * index + 2, (self._clip(params | adapted), "start"))

    def first(self) -> tuple[Params, str]:
        """The hyperparameters to score first, and their origin."""
        if resumed := best_first(self.trials):
            return self._clip(resumed[0].params), "resumed"
        return self._propose() or ({}, "start")

    def begin(self, incumbent: Incumbent, origin: str, started: float) -> None:
        """Starts on the incumbent's sample, and logs its model as a trial."""
        best, rows = incumbent.best, len(incumbent.cv.dataset)
        if self.results:  # The sample has grown, so the earlier losses cannot be compared with new ones.
            self._queue = [(result.searched, "grown") for result in self.results[1:3]]
            if not self._problem.is_given("num_leaves") and not self._problem.user_space:
                larger = best.searched | {"num_leaves": 3 * best.searched["num_leaves"]}
                self._queue.insert(0, (self._clip(larger), "grown"))
            self._history = []
        self.results, self._without_gain = [best], 0
        if origin != "resumed":
            self._log(best, Trial(best.searched, None, 0, 0, "cut", origin, rows), started)

    def run(self, incumbent: Incumbent, deadline: Callable[[], float]) -> None:
        """Runs trials until the deadline, which can move, or until they stop improving."""
        while True:
            while len(self._running) < self._runner.slots and self._start_trial(incumbent, deadline()):
                pass
            if not self._running:
                return
            for request, result in self._runner.collect(incumbent.cv, deadline()):
                self._rank(incumbent, result)
                self._log(result, *self._running.pop(request))

    def _start_trial(self, incumbent: Incumbent, deadline: float) -> bool:
        settings, slots, now = self._problem.settings, self._runner.slots, self._problem.budget.spent
        if settings.trials:
            is_over = len(self.trials) + len(self._running) >= settings.trials
        else:
            is_over = settings.tuner not in ("grid", "greedy") and self._without_gain >= _PATIENCE * slots
        if is_over or now + incumbent.trial_seconds / 2 > deadline or (proposal := self._propose()) is None:
            return False
        searched, origin = proposal
        # The fixed starts are never pruned, because even a weak one can improve the blend.
        limits = () if origin == "start" else incumbent.cv.pruning_limits(incumbent.best)
        request = TrialRequest(searched, limits, incumbent.best.loss)
        trial = Trial(searched, None, 0, 0, "cut", origin, len(incumbent.cv.dataset), slots=slots)
        self._running[request] = trial, now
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
        incumbent.best = result if result.loss < best.loss else best
        first, *others = sorted([*self.results, result], key=lambda kept: kept.loss)[:_KEPT_RESULTS]
        self.results = [first, *(replace(other, boosters=[]) for other in others)]  # Boosters are large.

    def _propose(self) -> tuple[Params, str] | None:
        # Running trials count as failures for now, which steers the tuner away from them.
        history = [*self._history, *(trial for trial, _ in self._running.values())]
        tried = [trial.params for trial in history]
        while self._queue:
            if (proposal := self._queue.pop(0))[0] not in tried:
                return proposal
        settings = self._problem.settings
        random = np.random.default_rng([settings.seed, len(self.trials) + len(self._running)])
        params = TUNERS[settings.tuner](self._space, history, random) if self._space else None
        return None if params is None else (params, settings.tuner)

    def _clip(self, params: Params) -> Params:
        """The nearest point of the search space."""
        return values_at(self._space, units_of(self._space, STARTS[0] | params))

    def _log(self, result: Result, trial: Trial, started: float) -> None:
        trial = structs.replace(trial, seconds=self._problem.budget.spent - started)
        if isinstance(result, CVResult):
            size = {"rounds": result.rounds, "nodes": result.nodes}
            trial = structs.replace(trial, state="complete", loss=result.loss, **size)
        else:
            trial = structs.replace(trial, state=result)
        self.trials.append(trial)
        self._history.append(trial)
        if self._on_trial:
            self._on_trial(trial)
