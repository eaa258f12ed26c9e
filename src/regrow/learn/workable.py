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
from regrow.learn.examples import Examples
from regrow.learn.features import plain_features
from regrow.learn.functions import names_function
from regrow.learn.metrics import Metric
from regrow.learn.parameters import (
    CLASS_WEIGHTS,
    CUSTOM,
    LOG_LINK,
    Params,
    main_boosting,
    main_objective,
    under_main_names,
)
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
    _require_compatible(problem, classes)
    if problem.fixed or settings.monotone:
        _require_accepted(problem, toy, {})
    for name in problem.user_space:
        for value in problem.values_of(name):
            _require_accepted(problem, toy, {name: value})


def _require_compatible(problem: Problem, classes: int) -> None:
    settings, task, metric = problem.settings, problem.task, problem.metric
    objectives = set(map(main_objective, problem.values_of("objective")))
    boostings = set(map(main_boosting, problem.values_of("boosting")))
    weightings = list(filter(problem.is_given, CLASS_WEIGHTS))
    lists = problem.values_of("class_weight")
    numbers = [
        *problem.values_of("scale_pos_weight"),
        *(n for one in lists if isinstance(one, list) for n in one),
    ]
    alphas = problem.values_of("alpha") or [metric.at if metric.family == "quantile" else 0.9]
    rescales = problem.is_given("sigmoid") or problem.is_given("reg_sqrt")
    searches_custom = "objective" in problem.user_space and any(
        ":" in one or one == CUSTOM for one in objectives
    )
    refusals = {
        f"transform is for regression, not a {task} task. Remove it.": settings.transform
        and task != "regression",
        "transform cannot join an objective that rescales the target itself. Keep one.": settings.transform
        and (objectives & {*LOG_LINK} or rescales),
        f"threshold is for two classes, not a {task} task. Remove it.": settings.threshold
        and task != "binary",
        f"Class weights need classes, and a {task} task has none. To weight rows, set weight.": weightings
        and not classes,
        f"{' and '.join(weightings)} each set the class weights. Keep one.": len(weightings) > 1,
        "scale_pos_weight is for two classes. Use class_weight or is_unbalance.": classes > 2
        and problem.is_given("scale_pos_weight"),
        "class_weight is for more than two classes. Use scale_pos_weight or is_unbalance.": classes == 2
        and lists,
        f"class_weight takes a list of {classes} numbers, in the order of classes.": any(
            not isinstance(one, list) or len(one) != classes for one in lists
        ),
        "Class weights must be numbers above 0.": not all(
            isinstance(one, int | float) and 0 < one < np.inf for one in numbers
        ),
        "is_unbalance must be true or false.": not set(map(type, problem.values_of("is_unbalance")))
        <= {bool},
        "Class weights are undone in the probabilities, which cannot be done with a custom objective, sigmoid or "
        "continue_training. Keep one, or weight rows with weight.": weightings
        and (CUSTOM in objectives or rescales or settings.continue_training),
        "A custom objective cannot be searched. Fix it under params.": searches_custom,
        "rf fits every tree to the same gradients, so it takes no custom objective. Keep one.": "rf"
        in boostings
        and CUSTOM in objectives,
        "dart and rf rescale their trees as they go, so they cannot follow by_round. Keep one.": problem.schedules
        and boostings & {"dart", "rf"},
        "A bagging_fraction under by_round cannot join goss or bagging_freq. Keep one.": "bagging_fraction"
        in problem.schedules
        and (
            "goss" in boostings
            or problem.is_given("data_sample_strategy")
            or problem.is_given("bagging_freq")
        ),
        "continue_training adds trees to the champion's own raw scores, so it cannot be used with rf, sigmoid, "
        "reg_sqrt or a searched objective. Keep one.": settings.continue_training
        and ("rf" in boostings or rescales or "objective" in problem.user_space),
        "The quantile objective would be tuned and judged against its own aim by another metric. Set the same "
        'share in both, such as metric = "quantile@90%" for alpha = 0.9.': objectives == {"quantile"}
        and metric.family != "custom"
        and alphas != [metric.at if metric.family == "quantile" else 0.5],
    }
    for reason, applies in refusals.items():
        if applies:
            raise SpecError(reason)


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
