"""The search space, and the hyperparameters that the search starts with.

Every distribution is a map from the unit interval, so all tuners work on the same unit cube.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from regrow.errors import SpecError, did_you_mean
from regrow.learn.lgbm.parameters import BINNING, RECENCY, Params, under_main_names, uses_goss

_ARGUMENTS = {
    "randint": "low, high",
    **dict.fromkeys(("uniform", "loguniform"), "low, high"),
    **dict.fromkeys(("quniform", "qloguniform"), "low, high, step"),
    **dict.fromkeys(("normal", "lognormal"), "mean, deviation"),
    **dict.fromkeys(("qnormal", "qlognormal"), "mean, deviation, step"),
}
_GRID_LEVELS = 5
_TAIL = 0.001


@dataclass(frozen=True)
class Choice:
    options: tuple[Any, ...]

    def at(self, unit: float) -> Any:
        return self.options[min(int(unit * len(self.options)), len(self.options) - 1)]

    def unit(self, value: Any) -> float:
        return ((self.options.index(value) if value in self.options else 0) + 0.5) / len(self.options)

    def levels(self) -> tuple[Any, ...]:
        return self.options


@dataclass(frozen=True)
class Range:
    """Uniform between two bounds, or normal with this mean and deviation (of the logarithm, if `log`)."""

    first: float
    second: float
    step: float | None = None
    log: bool = False
    normal: bool = False

    def at(self, unit: float) -> float:
        if self.normal:
            value = NormalDist(self.first, self.second).inv_cdf(min(max(unit, _TAIL), 1 - _TAIL))
        else:
            low, high = self._scaled(self.first), self._scaled(self.second)
            value = low + unit * (high - low)
        value = math.exp(value) if self.log else value
        if self.step:
            value = round(value / self.step) * self.step
        if not self.normal:
            value = min(max(value, self.first), self.second)
        return round(value) if self.step and self.step % 1 == 0 else float(f"{value:.4g}")

    def unit(self, value: Any) -> float:
        if not isinstance(value, int | float):
            return 0.5
        if self.normal:
            return NormalDist(self.first, self.second).cdf(self._scaled(value))
        low, high = self._scaled(self.first), self._scaled(self.second)
        return min(max((self._scaled(value) - low) / (high - low), 0), 1)

    def levels(self) -> tuple[Any, ...]:
        """The values for grid and greedy search: every step of a uniform range, or else five quantiles."""
        count = _GRID_LEVELS
        if self.step and not (self.log or self.normal):
            count = min(max(round((self.second - self.first) / self.step), 1), 100) + 1
        return tuple(dict.fromkeys(self.at(level / (count - 1)) for level in range(count)))

    def _scaled(self, value: float) -> float:
        return math.log(max(value, 1e-300)) if self.log else value


Space = dict[str, Choice | Range]

DEFAULT_SPACE: Space = {
    "num_leaves": Range(2, 256, 1, log=True),
    "min_data_in_leaf": Range(1, 128, 1, log=True),
    "extra_trees": Choice((False, True)),
    "feature_fraction": Range(0.15, 1),
    "bagging_fraction": Range(0.55, 1),
    "lambda_l2": Range(0.003, 30, log=True),
    "learning_rate": Range(0.04, 0.3, log=True),
}
CATEGORY_SPACE: Space = {
    "min_data_per_group": Range(2, 200, 1, log=True),
    "cat_smooth": Range(1, 100, log=True),
    "max_cat_to_onehot": Range(4, 128, 1, log=True),
}
TIME_SPACE: Space = {RECENCY: Choice((0, 2.5, 5))}
# These are far apart on purpose: most tables suit one of them, and different models blend well.
# The learning rates are high to keep trials short. The final fit lowers them.
STARTS: list[Params] = [
    dict(zip(DEFAULT_SPACE | CATEGORY_SPACE | TIME_SPACE, values, strict=True))
    for values in (
        (24, 8, False, 0.6, 1.0, 0.5, 0.12, 50, 20, 8, 0),
        (64, 4, True, 0.8, 1.0, 0.3, 0.12, 10, 10, 4, 2.5),
        (6, 8, False, 0.4, 0.85, 1.0, 0.16, 20, 10, 64, 2.5),
        (100, 4, False, 0.5, 0.8, 1.0, 0.08, 50, 30, 64, 0),
        (14, 6, True, 0.6, 1.0, 1.0, 0.14, 10, 10, 4, 5),
        (3, 20, False, 0.3, 0.7, 3.0, 0.2, 50, 20, 4, 0),
        (40, 50, False, 0.35, 0.8, 10.0, 0.08, 100, 50, 16, 2.5),
    )
]


def values_at(space: Space, units: Any) -> Params:
    return active({name: space[name].at(float(unit)) for name, unit in zip(space, units, strict=True)})


def units_of(space: Space, params: Params) -> list[float]:
    return [dimension.unit(params.get(name)) for name, dimension in space.items()]


def active(params: Params) -> Params:
    """Drops the parameters that have no effect, given the others."""
    idle = ("bagging_fraction", "bagging_freq") if uses_goss(params) else ("top_rate", "other_rate")
    conditional = "boosting" in params or "data_sample_strategy" in params
    return {name: value for name, value in params.items() if not (conditional and name in idle)}


def read_space(given: Mapping[str, Any]) -> Space:
    """The user's `space`, under LightGBM's main names."""
    space = {name: _dimension(name, entry) for name, entry in under_main_names(given).items()}
    for name in space.keys() & BINNING:
        raise SpecError(f"{name!r} cannot be searched, because rows are binned once. Fix it under params.")
    return space


def _dimension(name: str, entry: Any) -> Choice | Range:
    if isinstance(entry, list | tuple):
        entry = {"choice": entry}
    if not isinstance(entry, Mapping) or len(entry) != 1:
        raise SpecError(f"The space of {name!r} must be a list, or one entry such as {{uniform = [0.5, 1]}}.")
    [(kind, arguments)] = entry.items()
    if kind == "choice":
        if not arguments:
            raise SpecError(f"The space of {name!r} is empty. List at least one value.")
        return Choice(tuple(arguments))
    if kind not in _ARGUMENTS:
        kinds = ["choice", *_ARGUMENTS]
        raise SpecError(
            f"{kind!r}, in the space of {name!r}, is not a distribution.{did_you_mean(kind, kinds)} "
            f"Choose from {', '.join(kinds)}."
        )
    log, normal = "log" in kind, "normal" in kind
    numbers = all(isinstance(number, int | float) and math.isfinite(number) for number in arguments)
    if numbers and len(arguments) == len(_ARGUMENTS[kind].split()):
        first, second, *step = arguments
        if kind == "randint":
            second, step = second - 1, [1]
        ordered = second > 0 and (not log or first + 4 * second < 700) if normal else first < second
        if ordered and min(step, default=1) > 0 and (normal or not log or first > 0):
            return Range(first, second, step[0] if step else None, log, normal)
    hint = " Give the bounds themselves, not their logarithms." if log and not normal else ""
    raise SpecError(f"The space of {name!r}: {kind} takes [{_ARGUMENTS[kind]}], not {arguments!r}.{hint}")
