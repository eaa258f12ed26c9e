"""The best model so far, with its features and folds. A change is adopted only if cross-validation supports it."""

import math
from dataclasses import replace

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import FOLDS, make_folds
from regrow.learn.lgbm.matrix import Features, narrowed
from regrow.learn.lgbm.parameters import Params
from regrow.learn.lgbm.units import capped_weights
from regrow.learn.problem import Problem
from regrow.learn.validation.cross_validation import CrossValidation, CVResult, Stopped
from regrow.sampling import sample_rows

_WANTED_VALIDATION_ROWS, _NEEDED_VALIDATION_ROWS = 20_000, 3000
_MAX_VALIDATION_CELLS = 400_000
_WANTED_TRIALS, _NEEDED_TRIALS = 25, 9
_FIRST_TRIAL_SHARE = 0.2
_FIRST_FOLD_SLACK = 0.005
TOLERANCE = 0.001
"""A relative change in the loss that counts as no change."""

Attempt = tuple[CrossValidation, CVResult]


class Incumbent:
    def __init__(
        self,
        problem: Problem,
        features: Features,
        dataset: Dataset,
        searched: Params,
        *,
        row_seconds: float,
        deadline: float = math.inf,
    ) -> None:
        """Scores `searched` on the folds that the settings ask for, or on as many as leave time for a search.

        `row_seconds` is the boosting time per row that the final fit can afford.
        """
        budget, settings = problem.budget, problem.settings
        dataset = replace(dataset, weights=capped_weights(dataset.weights))
        splits = make_folds(dataset, settings.seed, settings.folds)
        if dataset.task != "ranking":
            limit = _MAX_VALIDATION_CELLS // problem.outputs
            splits = [(training, rows[sample_rows(len(rows), limit)]) for training, rows in splits]
        training_rows, validation_rows = map(len, splits[0])
        fold_seconds = row_seconds * training_rows
        if settings.folds:
            fold_seconds = min(fold_seconds, _FIRST_TRIAL_SHARE * budget.seconds / len(splits))
        self.cv = CrossValidation(problem, features, dataset, splits[: settings.folds or 1], fold_seconds)
        self.best = self.cv.run(searched, deadline)
        if settings.folds:
            return
        wanted = min(math.ceil(_WANTED_VALIDATION_ROWS / validation_rows), max(settings.trials or FOLDS, 2))
        fold_fits = budget.left / 2 / self.trial_seconds
        # Many trials on few validation rows would only pick the luckiest.
        needed = min(math.ceil(_NEEDED_VALIDATION_ROWS / validation_rows), fold_fits / _NEEDED_TRIALS)
        affordable = max(fold_fits / _WANTED_TRIALS, needed)
        if (count := int(min(wanted, affordable, len(splits)))) > 1:
            self.cv = self.cv.reusing_bins(problem, splits[:count])
            self.best = self.cv.run(searched, deadline)

    @property
    def features(self) -> Features:
        return self.cv.features

    @property
    def trial_seconds(self) -> float:
        """About how long it takes to score the best hyperparameters again. Early stopping runs past the best round."""
        return 1.5 * self.best.seconds * len(self.cv.folds)

    def has_time(self, deadline: float, trials: float = 1) -> bool:
        return self.cv.problem.budget.spent + self.trial_seconds * trials <= deadline

    def without(self, columns: set[str]) -> Features:
        return narrowed(self.features, lambda part: part.column not in columns)

    def attempt(self, features: Features, deadline: float, limits: tuple[float, ...] = ()) -> Attempt | None:
        """Scores the best hyperparameters on other features, if there is time."""
        features = self.cv.problem.with_level(features)
        cv, cost = self.cv, (len(features) / len(self.features)) ** 0.7
        if not features or features == self.features or not self.has_time(deadline, cost):
            return None
        return self._run(cv.with_features(features), deadline, limits)

    def attempt_better(self, features: Features, deadline: float) -> Attempt | None:
        """As `attempt`, but it gives up if the first fold is worse, which would rule these features out."""
        return self.attempt(features, deadline, (self._first_fold_limit(),))

    def attempt_params(self, params: Params, deadline: float) -> Attempt | None:
        """If the attempt is adopted, all later trials and the final fit use these parameters."""
        cv = self.cv.reusing_bins(replace(self.cv.problem, chosen=params), self.cv.splits)
        return self._run(cv, deadline, cv.pruning_limits(self.best))

    def adopt_if_better(self, tried: Attempt | None) -> bool:
        if tried is None:
            return False
        validation, new, old = self.cv.validation, tried[1].predictions, self.best.predictions
        # Later rows differ from the folds by more than chance, so a change has to gain more.
        margin = validation.noise(new, old) / 2 if self.cv.dataset.times is not None else 0
        if self.best.loss - tried[1].loss <= max(TOLERANCE * self.best.loss, margin):
            return False
        if validation.loss(new[: validation.ends[0]]) > self._first_fold_limit():
            return False
        self.cv, self.best = tried
        return True

    def adopt_if_no_worse(self, features: Features, deadline: float, errors: float = 0) -> bool:
        """The loss may rise by `errors` standard errors."""
        if (tried := self.attempt(features, deadline)) is None:
            return False
        allowed = errors and errors * self.cv.validation.noise(tried[1].predictions, self.best.predictions)
        if tried[1].loss - allowed > self.best.loss * (1 + TOLERANCE):
            return False
        self.cv, self.best = tried
        return True

    def _first_fold_limit(self) -> float:
        """Only the first fold's validation rows had no influence on what was proposed."""
        validation, slack = self.cv.validation, _FIRST_FOLD_SLACK * (self.cv.dataset.times is None)
        return validation.loss(self.best.predictions[: validation.ends[0]]) * (1 + slack)

    def _run(self, cv: CrossValidation, deadline: float, limits: tuple[float, ...] = ()) -> Attempt | None:
        try:
            return cv, cv.run(self.best.searched, deadline, limits)
        except Stopped:
            return None
