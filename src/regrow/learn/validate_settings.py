"""Checks that the [learn] settings suit the task and each other. It needs no real rows."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain

import lightgbm as lgb
import numpy as np
import pyarrow as pa
from msgspec import structs

from regrow.datasets.dataset import Dataset
from regrow.errors import SpecError, did_you_mean
from regrow.evaluate.metrics import Metric
from regrow.evaluate.user_functions import names_function
from regrow.learn.boosting import Booster, bin_rows
from regrow.learn.lgbm.matrix import plain_features
from regrow.learn.lgbm.parameters import BY_SIGN, CLASS_WEIGHTS, CUSTOM, LOG_LINK, Params, under_main_names
from regrow.learn.problem import Problem, make_problem
from regrow.learn.settings import LearnSettings
from regrow.tables.kinds import Task

_TOY_ROWS = 40
_LATE_ROUND = 100_000


def validate_settings(
    settings: LearnSettings, task: Task, classes: int, metric: Metric, numbers: Collection[str]
) -> None:
    """`numbers` names the numeric features."""
    for name in settings.monotone:
        if name not in numbers:
            raise SpecError(f"monotone names {name!r}, not a numeric feature.{did_you_mean(name, numbers)}")
    given = [under_main_names(table) for table in (settings.params, settings.space, settings.by_round)]
    for name, count in Counter(chain(*given)).items():
        if count > 1:
            raise SpecError(f"{name!r} is under more than one of params, space and by_round. Keep one.")
    if given[0].get("objective") == CUSTOM:
        raise SpecError('Name the function of a custom objective, such as objective = "losses:my_loss".')
    if names_function(given[0].get("objective")) or callable(given[0].get("objective")):
        given[0]["objective"] = CUSTOM  # The user's function never sees made-up rows.
    labels = np.arange(_TOY_ROWS) % classes if classes else 1 + np.arange(_TOY_ROWS) % 2
    groups = np.zeros(_TOY_ROWS, np.int64) if task == "ranking" else None
    toy = Dataset(task, pa.table({"x": labels * 1.0}), labels * 1.0, classes, groups=groups)
    monotone = dict.fromkeys(["x"] if settings.monotone else [], 1)
    problem = make_problem(toy, structs.replace(settings, params=given[0], monotone=monotone), metric)
    for conflicts in (_of_target, _of_class_weights, _of_boosting, _of_quantile, _of_monotone):
        for reason in conflicts(problem):
            raise SpecError(reason)
    if problem.fixed or settings.monotone:
        _require_accepted(problem, toy, {})
    for name in problem.user_space:
        for value in problem.values_of(name):
            _require_accepted(problem, toy, {name: value})


def _require_accepted(problem: Problem, toy: Dataset, searched: Params) -> None:
    """Lets LightGBM check the user's values now, so that they cannot fail in the middle of a search."""
    given = problem.fixed | searched
    for name in ("num_iterations", "learning_rate"):
        if not isinstance(value := given.get(name, 1), int | float) or value <= 0:
            raise SpecError(f"{name} is {value!r}; give a number above 0.")
    params = problem.params(searched)
    try:
        booster = Booster(problem, bin_rows(problem, plain_features(toy), toy), params)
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


def _of_target(problem: Problem) -> Iterator[str]:
    settings, task = problem.settings, problem.task
    if settings.transform and task != "regression":
        yield f"transform is for regression, not a {task} task. Remove it."
    if settings.transform and (problem.objectives & {*LOG_LINK} or _rescales(problem)):
        yield "transform cannot be used with an objective that rescales the target itself. Keep one."
    if settings.threshold and task != "binary":
        yield f"threshold is for two classes, not a {task} task. Remove it."


def _of_class_weights(problem: Problem) -> Iterator[str]:
    if not (given := list(filter(problem.is_given, CLASS_WEIGHTS))):
        return
    lists = problem.values_of("class_weight")
    classes = 0 if problem.class_counts is None else len(problem.class_counts)
    if not classes:
        yield f"Class weights need classes, and a {problem.task} task has none. To weight rows, set weight."
    if len(given) > 1:
        yield f"{' and '.join(given)} each set the class weights. Keep one."
    if classes > 2 and "scale_pos_weight" in given:
        yield "scale_pos_weight is for two classes. Use class_weight or is_unbalance."
    if classes == 2 and lists:
        yield "class_weight is for more than two classes. Use scale_pos_weight or is_unbalance."
    if not all(isinstance(value, list) and len(value) == classes for value in lists):
        yield f"class_weight takes a list of {classes} numbers, in the order of classes."
        return
    weights = [*problem.values_of("scale_pos_weight"), *chain(*lists)]
    if not all(isinstance(weight, int | float) and 0 < weight < math.inf for weight in weights):
        yield "Class weights must be numbers above 0."
    if not all(isinstance(value, bool) for value in problem.values_of("is_unbalance")):
        yield "is_unbalance must be true or false."
    if CUSTOM in problem.objectives or _rescales(problem) or problem.settings.continue_training:
        yield (
            "Class weights are undone in the probabilities, which cannot be done with a custom objective, "
            "sigmoid or continue_training. Keep one, or weight rows with weight."
        )


def _of_boosting(problem: Problem) -> Iterator[str]:
    boostings, objectives = problem.boostings, problem.objectives
    searches_objective = "objective" in problem.user_space
    if searches_objective and any(":" in value or value == CUSTOM for value in objectives):
        yield "A custom objective cannot be searched. Fix it under params."
    if "rf" in boostings and CUSTOM in objectives:
        yield "rf fits every tree to the same gradients, so it takes no custom objective. Keep one."
    if problem.schedules and boostings & {"dart", "rf"}:
        yield "dart and rf rescale their trees as they go, so they cannot follow by_round. Keep one."
    samples = "goss" in boostings or problem.is_given("data_sample_strategy", "bagging_freq")
    if "bagging_fraction" in problem.schedules and samples:
        yield "A bagging_fraction under by_round cannot be used with goss or bagging_freq. Keep one."
    if problem.settings.continue_training and ("rf" in boostings or _rescales(problem) or searches_objective):
        yield (
            "continue_training adds trees to the champion's own raw scores, so it cannot be used with rf, "
            "sigmoid, reg_sqrt or a searched objective. Keep one."
        )


def _of_quantile(problem: Problem) -> Iterator[str]:
    metric = problem.metric
    if problem.objectives != {"quantile"} or metric.family == "custom":
        return
    of_metric, default = (metric.at, metric.at) if metric.family == "quantile" else (0.5, 0.9)
    if (problem.values_of("alpha") or [default]) != [of_metric]:
        yield (
            "The quantile objective and the metric must aim at the same quantile. Set the "
            'same share in both, such as metric = "quantile@90%" for alpha = 0.9.'
        )


def _of_monotone(problem: Problem) -> Iterator[str]:
    if not problem.settings.monotone:
        return
    if problem.task == "multiclass":
        yield (
            "monotone cannot be kept for more than two classes: their probabilities sum to 1, so they cannot all "
            "rise. Remove it."
        )
    if {str(value).lower() for value in problem.values_of("monotone_constraints_method")} - {"basic"}:
        yield "LightGBM is sure to keep monotone only by its basic method. Remove monotone_constraints_method."
    if any(problem.values_of("quant_train_renew_leaf")):
        yield "quant_train_renew_leaf sets the leaves again without regard to monotone. Keep one."
    for objective in sorted(problem.objectives & {*BY_SIGN}):
        yield (
            f"The {objective} objective sets the leaves again without regard to monotone. Remove monotone, or "
            'choose another objective, such as params = { objective = "huber" }.'
        )


def _rescales(problem: Problem) -> bool:
    return problem.is_given("sigmoid", "reg_sqrt")
