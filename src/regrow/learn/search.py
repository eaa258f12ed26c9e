"""The search for parameters: known good starts, then the tuner."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from regrow.learn.folds import Outcome, Stopped
from regrow.learn.parameters import Params, uses_goss
from regrow.learn.space import CATEGORY_SPACE, OWN_SPACE, STARTS, active, units_of, values_at
from regrow.learn.trials import Trial, best_first
from regrow.learn.tuners import TUNERS
from regrow.learn.workbench import Workbench
from regrow.learn.workload import Workload

_EARLIER = 4
_RUNNERS_UP = 12
_PATIENCE = 40
_GAIN = 0.001


class Search:
    def __init__(
        self,
        work: Workload,
        earlier: Sequence[Trial],
        trials: list[Trial],
        on_trial: Callable[[Trial], None] | None,
    ) -> None:
        """`trials` holds those already done, and gets the new ones."""
        self.trials, self.outcomes = trials, list[Outcome]()
        self._problem = problem = work.problem
        self._on_trial = on_trial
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
                leaf = min(params["min_data_in_leaf"], len(work.examples) // 15)
                adapted = params | {"lambda_l2": penalty, "learning_rate": rate, "min_data_in_leaf": leaf}
                self._queue.append((self._within(adapted), "start"))
        self._history = list(trials)
        self._stale = 0

    def first(self) -> tuple[Params, str]:
        """What to score first, and who proposed it."""
        if self._resumed:
            return self._within(self._resumed[0].params), "resumed"
        return self._next() or ({}, "start")

    def begin(self, bench: Workbench, origin: str, seconds: float) -> None:
        """Takes up a workbench, whose model counts as a trial. Losses from another no longer compare."""
        if self.outcomes:
            self._queue = [(one.searched, "grown") for one in self.outcomes[1:3]]
            if not self._problem.is_given("num_leaves") and not self._problem.user_space:
                leaves = {"num_leaves": 3 * bench.best.searched["num_leaves"]}
                self._queue.insert(0, (self._within(bench.best.searched | leaves), "grown"))
            self._history = []
        self.outcomes, self._stale = [bench.best], 0
        if origin != "resumed":
            self._record(bench, bench.best, origin, seconds)

    def run(self, bench: Workbench, deadline: Callable[[], float]) -> None:
        """Until the deadline, which moves with the best model's cost, or until nothing is gained."""
        budget, settings = self._problem.budget, self._problem.settings
        patient = settings.trials or settings.tuner in ("grid", "greedy")
        while len(self.trials) < (settings.trials or np.inf) and (patient or self._stale < _PATIENCE):
            started = budget.spent
            if started + bench.trial_seconds / 2 > deadline() or (proposal := self._next()) is None:
                return
            searched, origin = proposal
            self._stale += 1
            try:
                # The starts are there for their variety as well, so only the tuner's are pruned.
                rival = None if origin == "start" else bench.best
                outcome = bench.cv.run(searched, deadline(), rival)
            except Stopped as stop:
                seconds, rows = budget.spent - started, len(bench.cv.examples)
                self._log(
                    Trial(searched, None, 0, seconds, "pruned" if stop.hopeless else "cut", origin, rows)
                )
                continue
            # Beside the first round's loss, so that a nearly perfect model does not gain for ever.
            if bench.best.loss - outcome.loss > _GAIN * max(bench.best.loss, bench.best.curve[0][1] / 10):
                self._stale = 0
            if outcome.loss < bench.best.loss:
                bench.best = outcome
            self._record(bench, outcome, origin, budget.spent - started)
            self.outcomes = sorted([*self.outcomes, outcome], key=lambda one: one.loss)
            # Only the best needs its boosters, which are large.
            self.outcomes[1:] = [replace(one, boosters=[]) for one in self.outcomes[1:_RUNNERS_UP]]

    def _next(self) -> tuple[Params, str] | None:
        tried = [trial.params for trial in self._history]
        while self._queue:
            if (proposal := self._queue.pop(0))[0] not in tried:
                return proposal
        settings = self._problem.settings
        random = np.random.default_rng([settings.seed, len(self.trials)])
        params = TUNERS[settings.tuner](self._space, self._history, random) if self._space else None
        return None if params is None else (params, settings.tuner)

    def _within(self, params: Params) -> Params:
        return active(values_at(self._space, units_of(self._space, STARTS[0] | params)))

    def _record(self, bench: Workbench, outcome: Outcome, origin: str, seconds: float) -> None:
        rows = len(bench.cv.examples)
        self._log(
            Trial(
                outcome.searched,
                outcome.loss,
                outcome.rounds,
                seconds,
                "complete",
                origin,
                rows,
                outcome.nodes,
            )
        )

    def _log(self, trial: Trial) -> None:
        self.trials.append(trial)
        self._history.append(trial)
        if self._on_trial:
            self._on_trial(trial)
