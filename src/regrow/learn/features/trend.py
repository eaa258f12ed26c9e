"""Finds out whether the latest level of the target lasts, so that the time is worth a feature."""

import math

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import make_folds, sample
from regrow.learn.lgbm.matrix import Features
from regrow.learn.problem import Problem
from regrow.learn.validation.cross_validation import CrossValidation

_PARAMS = {"num_leaves": 15, "learning_rate": 0.2, "num_iterations": 40, "feature_fraction": 1.0}
_FEWEST_ROWS, _MOST_ROWS, _CELLS_PER_SECOND, _LONGEST = 8000, 100_000, 15_000, 60
_GAIN = 0.015
"""Where the time gains less, a level that does not last costs more than one that does would gain."""


def time_helps(problem: Problem, features: Features, dataset: Dataset) -> bool:
    """By small models with and without it, on every forward fold: one fold alone is often fooled by its weather."""
    seconds = (
        min(problem.settings.budget, _LONGEST) if math.isfinite(problem.budget.seconds) else _LONGEST / 6
    )
    count = _CELLS_PER_SECOND * seconds / (len(features) + 1) / problem.outputs
    rows = sample(dataset, int(min(max(count, _FEWEST_ROWS), _MOST_ROWS)), problem.settings.seed)
    splits = make_folds(rows, problem.settings.seed)
    without, with_time = (
        CrossValidation(problem, each, rows, splits, math.inf)
        for each in (features, tuple(dict.fromkeys([*features, *problem.clocks.rising])))
    )
    return without.runs_forward and with_time.run(_PARAMS).loss < (1 - _GAIN) * without.run(_PARAMS).loss
