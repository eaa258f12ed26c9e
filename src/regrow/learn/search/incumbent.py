"""The features and folds in use, with the best model on them so far. Changes must earn their place."""

import math
from contextlib import suppress
from dataclasses import replace

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import make_folds
from regrow.learn.features.encoding import Plan, columns_of
from regrow.learn.lgbm.parameters import Params
from regrow.learn.lgbm.units import tempered
from regrow.learn.problem import Problem
from regrow.learn.search.cross_validation import CrossValidation, Outcome, Stopped
from regrow.sampling import sample_rows

_WANTED_UNSEEN_ROWS, _NEEDED_UNSEEN_ROWS = 20_000, 3000
_MAX_UNSEEN_CELLS = 400_000
_WANTED_TRIALS, _NEEDED_TRIALS = 25, 6
_FIRST_TRIAL_SHARE = 0.2
_LEAST_GAIN = 0.001
NO_LOSS = 0.001
"""A relative rise in loss that counts as none."""


class Incumbent:
    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        dataset: Dataset,
        searched: Params,
        *,
        gap: float,
        row_seconds: float,
        deadline: float = math.inf,
    ) -> None:
        """Scores `searched` on one fold, then on as many as leave time for a search, or as `folds` asks.

        `row_seconds` is the boosting time for each row that the final fit can afford.
        """
        budget, settings = problem.budget, problem.settings
        dataset = replace(dataset, weights=tempered(dataset.weights))
        splits = make_folds(dataset, gap, settings.seed, settings.folds)
        if dataset.task != "ranking":
            most = _MAX_UNSEEN_CELLS // problem.outputs
            splits = [(learning, unseen[sample_rows(len(unseen), most)]) for learning, unseen in splits]
        fold_seconds = row_seconds * len(splits[0][0])
        if settings.folds:
            fold_seconds = min(fold_seconds, _FIRST_TRIAL_SHARE * budget.seconds / len(splits))
        self.cv = CrossValidation(problem, plan, dataset, splits[: settings.folds or 1], fold_seconds)
        self.best = self.cv.run(searched, deadline)
        if settings.folds:
            return
        wanted = min(
            math.ceil(_WANTED_UNSEEN_ROWS / len(splits[0][1])), max(settings.trials or len(splits), 2)
        )
        fold_fits = budget.left / 2 / max(1.5 * self.best.seconds, 1e-6)
        # Many trials judged on few rows would only pick the luckiest.
        needed = min(math.ceil(_NEEDED_UNSEEN_ROWS / len(splits[0][1])), fold_fits / _NEEDED_TRIALS)
        affordable = max(fold_fits / _WANTED_TRIALS, needed)
        if (count := int(min(wanted, affordable, len(splits)))) > 1:
            self.cv = self.cv.with_splits(splits[:count])
            self.best = self.cv.run(searched, deadline)

    @property
    def features(self) -> Plan:
        return self.cv.plan

    @property
    def trial_seconds(self) -> float:
        """About what scoring the best configuration again would take; early stopping runs past its end."""
        return 1.5 * self.best.seconds * len(self.cv.folds)

    def attempt(self, plan: Plan, deadline: float) -> tuple[CrossValidation, Outcome] | None:
        """The best configuration on other features, if there is time."""
        seconds = self.trial_seconds * (len(plan) / len(self.cv.plan)) ** 0.7
        if not plan or plan == self.cv.plan or self.cv.problem.budget.spent + seconds > deadline:
            return None
        cv = self.cv.with_plan(plan)
        try:
            return cv, cv.run(self.best.searched, deadline)
        except Stopped:
            return None

    def adopt_if_better(self, plan: Plan, deadline: float) -> bool:
        return self._adopt_if_better(self.attempt(plan, deadline))

    def choose_if_better(self, params: Params, deadline: float) -> bool:
        """Settles these parameters for all later trials, if they help the best configuration."""
        problem, tried = self.cv.problem, None
        before, problem.chosen = problem.chosen, problem.chosen | params
        with suppress(Stopped):
            tried = self.cv, self.cv.run(self.best.searched, deadline, self.cv.bars(self.best))
        if not (adopted := self._adopt_if_better(tried)):
            problem.chosen = before
        return adopted

    def _adopt_if_better(self, tried: tuple[CrossValidation, Outcome] | None) -> bool:
        if tried is None:
            return False
        validation, new, old = self.cv.validation, tried[1].predictions, self.best.predictions
        if self.best.loss - tried[1].loss <= max(
            _LEAST_GAIN * self.best.loss, validation.noise(new, old) / 2
        ):
            return False
        # Only the first fold's unseen rows had no say in what was proposed.
        if validation.loss(new[: validation.ends[0]]) > validation.loss(old[: validation.ends[0]]):
            return False
        self.cv, self.best = tried
        return True

    def adopt_if_no_worse(self, plan: Plan, deadline: float, errors: float = 0) -> bool:
        """`errors` is how many standard errors of a loss are forgiven."""
        if (tried := self.attempt(plan, deadline)) is None:
            return False
        forgiven = errors and errors * self.cv.validation.noise(tried[1].predictions, self.best.predictions)
        if tried[1].loss - forgiven > self.best.loss * (1 + NO_LOSS):
            return False
        self.cv, self.best = tried
        return True

    def without(self, columns: set[str]) -> Plan:
        return tuple(feature for feature in self.cv.plan if columns.isdisjoint(columns_of([feature])))
