"""Parameters that change from round to round."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import Any

import lightgbm as lgb

from regrow.errors import SpecError, did_you_mean
from regrow.learn.lgbm.parameters import under_main_names

Schedule = Callable[[int], float]
"""The value in a round, counted from 0."""

_CHANGEABLE = (
    *("learning_rate", "num_leaves", "max_depth", "min_data_in_leaf", "min_sum_hessian_in_leaf"),
    *("bagging_fraction", "feature_fraction", "feature_fraction_bynode", "min_gain_to_split"),
    *("lambda_l1", "lambda_l2", "max_delta_step", "path_smooth", "cat_l2", "cat_smooth"),
)
_INTEGERS = ("num_leaves", "max_depth", "min_data_in_leaf")
_FORMS = {
    "exponential": "[first value, factor from 0 to 1]",
    "steps": "[first value, factor from 0 to 1, rounds a step]",
    "stages": "[value, round, value, ...], with rising rounds",
}
_MIN_SHARE = 1e-6


def read_schedules(given: Mapping[str, Any]) -> dict[str, Schedule]:
    """The user's `by_round`, under LightGBM's main names."""
    schedules = {}
    for name, entry in under_main_names(given).items():
        if name not in _CHANGEABLE:
            raise SpecError(f"{name!r} cannot change by round. These can: {', '.join(_CHANGEABLE)}.")
        schedule = _schedule(name, entry)
        if name == "bagging_fraction":
            _require_one_kind_of_bag(entry)
        schedules[name] = _rounded(schedule) if name in _INTEGERS else schedule
    return schedules


def apply_schedules(schedules: Mapping[str, Schedule], booster: lgb.Booster, iteration: int) -> None:
    """Gives the booster the values for this round."""
    due = {name: schedule(iteration) for name, schedule in schedules.items()}
    if changed := {name: value for name, value in due.items() if value != booster.params.get(name)}:
        booster.reset_parameter(changed)


def _require_one_kind_of_bag(entry: Mapping[str, list[float]]) -> None:
    """LightGBM stores full, large and small bags in different ways, and corrupts memory if the kind changes."""
    values = entry.get("stages", [0])[::2]
    if not any(low <= min(values) and max(values) <= high for low, high in ((0.1, 0.5), (0.55, 0.99))):
        raise SpecError(
            "by_round: LightGBM can change bagging_fraction only within 0.55 to 0.99, or within 0.1 to 0.5. "
            "Give it as stages, such as { stages = [0.9, 50, 0.6] }."
        )


def _rounded(schedule: Schedule) -> Schedule:
    return lambda iteration: max(round(schedule(iteration)), 2)


def _schedule(name: str, entry: Any) -> Schedule:
    if not isinstance(entry, Mapping) or len(entry) != 1:
        raise SpecError(f"by_round: {name!r} takes one entry, such as {{ exponential = [0.1, 0.99] }}.")
    [(form, numbers)] = entry.items()
    if form not in _FORMS:
        raise SpecError(f"by_round: {form!r} is not one of {', '.join(_FORMS)}.{did_you_mean(form, _FORMS)}")
    if all(map(math.isfinite, numbers)):
        values, rounds = numbers[::2], list(numbers[1::2])
        if form == "stages" and len(numbers) % 2 and rounds == sorted(set(rounds)):
            return lambda iteration: values[bisect_right(rounds, iteration)]
        if len(numbers) == {"exponential": 2, "steps": 3}.get(form):
            first, factor, every = (*numbers, 1)[:3]
            if 0 < factor <= 1 <= every:
                return lambda iteration: first * max(factor ** (iteration // every), _MIN_SHARE)
    raise SpecError(f"by_round: for {name!r}, {form} takes {_FORMS[form]}, not {numbers!r}.")
