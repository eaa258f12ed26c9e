"""Refusing [learn] settings that cannot work together, before there are any rows to learn from."""

import time
from collections.abc import Collection

import lightgbm as lgb
import numpy as np
import pyarrow as pa
from msgspec import structs

from regrow.errors import SpecError, did_you_mean
from regrow.learn.binning import bin_rows
from regrow.learn.boosting import Booster
from regrow.learn.clashes import clashes
from regrow.learn.examples import Examples
from regrow.learn.features import plain_features
from regrow.learn.functions import names_function
from regrow.learn.metrics import Metric
from regrow.learn.parameters import CUSTOM, Params, under_main_names
from regrow.learn.problem import Problem
from regrow.learn.settings import LearnSettings
from regrow.tables.kinds import Task

_TOY_ROWS = 40
_LATE_ROUND = 100_000


def require_workable(
    settings: LearnSettings, task: Task, classes: int, metric: Metric, numbers: Collection[str]
) -> None:
    """`numbers` names the numeric features."""
    for name in settings.monotone:
        if name not in numbers:
            raise SpecError(f"monotone names {name!r}, not a numeric feature.{did_you_mean(name, numbers)}")
    given = [under_main_names(one) for one in (settings.params, settings.space, settings.by_round)]
    for name in {name for one in given for name in one if sum(name in other for other in given) > 1}:
        raise SpecError(f"{name!r} is under more than one of params, space and by_round. Keep one.")
    if given[0].get("objective") == CUSTOM:
        raise SpecError('Name the function of a custom objective, such as objective = "losses:my_loss".')
    if names_function(given[0].get("objective")) or callable(given[0].get("objective")):
        given[0]["objective"] = CUSTOM  # The user's function never sees made-up rows.
    labels = np.arange(_TOY_ROWS) % classes if classes else 1 + np.arange(_TOY_ROWS) % 2
    groups = np.zeros(_TOY_ROWS, np.int64) if task == "ranking" else None
    toy = Examples(task, pa.table({"x": labels * 1.0}), labels * 1.0, classes, groups=groups)
    monotone = dict.fromkeys(["x"] if settings.monotone else [], 1)
    stand_in = structs.replace(settings, params=given[0], monotone=monotone)
    problem = Problem(toy, stand_in, metric, time.perf_counter)
    for reason in clashes(problem, classes):
        raise SpecError(reason)
    if problem.fixed or settings.monotone:
        _require_accepted(problem, toy, {})
    for name in problem.user_space:
        for value in problem.values_of(name):
            _require_accepted(problem, toy, {name: value})


def _require_accepted(problem: Problem, toy: Examples, searched: Params) -> None:
    """Has LightGBM judge the user's values now, rather than in the middle of a search."""
    given = problem.fixed | searched
    for name in ("num_iterations", "learning_rate"):
        if not isinstance(value := given.get(name, 1), int | float) or value <= 0:
            raise SpecError(f"{name} is {value!r}; give a number above 0.")
    params = problem.params(searched)
    try:
        booster = Booster(problem, bin_rows(problem, plain_features(toy.columns), toy), params)
        if params["objective"] != CUSTOM:
            booster.update()
        for name, schedule in problem.schedules.items():
            for value in dict.fromkeys(map(schedule, (*range(2000), _LATE_ROUND))):
                given = {name: value}
                booster.reset_parameter(given)
    except (lgb.basic.LightGBMError, TypeError) as error:
        reason = str(error).split(" at /")[0].strip()
        given |= {"monotone": True} if problem.settings.monotone else {}
        raise SpecError(f"LightGBM refuses {given!r}: {reason}. Change params, space or by_round.") from error
