"""What stays the same throughout one run of learning."""

import math
import time
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import require_rankable
from regrow.errors import DataError
from regrow.evaluate.metrics import Metric
from regrow.evaluate.user_functions import Function
from regrow.learn.budget.timer import Budget
from regrow.learn.final.initial_model import InitialModel
from regrow.learn.lgbm.parameters import (
    BY_SIGN,
    CLASS_WEIGHTS,
    CUSTOM,
    IN_TARGET_UNITS,
    LOG_LINK,
    OBJECTIVES,
    Params,
    completed,
    default_objective,
    main_boosting,
    main_objective,
    require_fitting,
    under_main_names,
)
from regrow.learn.lgbm.raw_scores import Scale
from regrow.learn.lgbm.schedules import read_schedules
from regrow.learn.lgbm.units import Unit, spread, tempered, untied
from regrow.learn.search.space import STARTS, Choice, read_space
from regrow.learn.settings import LearnSettings
from regrow.system.threads import default_threads

# Below this much work for each, threads spend more time meeting than they save.
_CELLS_A_THREAD = 100_000
LEAST_ROUNDS = 10
"""The smallest model worth having, whatever the limits."""
_FAR_FROM_ZERO = 1000
_FOREST_BAG = 0.9
_LEAST_AMOUNTS, _WIDE_SPREAD = 100, 0.4


def make_problem(dataset: Dataset, settings: LearnSettings, metric: Metric) -> "Problem":
    return Problem(dataset, settings, metric, time.perf_counter)


class Problem:
    def __init__(
        self,
        dataset: Dataset,
        settings: LearnSettings,
        metric: Metric,
        clock: Callable[[], float],
        base: InitialModel | None = None,
    ) -> None:
        self.task, self.settings, self.metric, self.base = dataset.task, settings, metric, base
        self.outputs = dataset.classes if self.task == "multiclass" else 1
        self.threads = settings.threads or default_threads()
        self.budget = Budget(math.inf if settings.trials else settings.budget, clock)
        self.user_space, self.schedules = read_space(settings.space), read_schedules(settings.by_round)
        self.fixed: Params = under_main_names(settings.params) | {
            name: at(0) for name, at in self.schedules.items()
        }
        self.objective: Function | None = None
        if callable(self.fixed.get("objective")):
            self.objective, self.fixed["objective"] = self.fixed["objective"], CUSTOM
        self.weighs_classes = any(map(self.is_given, CLASS_WEIGHTS))
        self.chosen: Params = {}
        """What cross-validation has settled for all trials."""
        self.notes: list[str] = []
        self.require_usable(dataset)
        self.start = np.zeros(self.outputs)
        """The raw score before any tree, which LightGBM finds by itself for its own objectives."""
        if self.objective and not base:
            self.start = self.scale({}).start(dataset.target, dataset.weights, dataset.classes)
        self._counts = (
            np.bincount(dataset.target.astype(np.intp), None, dataset.classes) if dataset.classes else None
        )
        self.unit = self._unit(dataset.target)
        self.error_limits: dict[str, Params] = {}
        """By objective, the error from which it is robust: LightGBM's default, in spreads of the target."""
        if self.objectives & {"huber", "fair"}:
            usual = spread(self._transformed(dataset.target)) / self.unit.size
            self.error_limits = {"huber": {"alpha": 0.9 * usual}, "fair": {"fair_c": usual}}

    @property
    def objectives(self) -> set[str]:
        """Those that trials may have, but for a log link that regrow tries by itself."""
        given = set(map(main_objective, self.values_of("objective")))
        return given or {default_objective(self.task, self.metric)}

    def labels(self, target: np.ndarray) -> np.ndarray:
        """What the trees learn."""
        if self.task != "regression":
            return target
        labels = (self._transformed(target) - self.unit.offset) / self.unit.size
        if self.chosen.get("objective") in LOG_LINK:  # A later row may be the first below 0.
            return np.maximum(labels, 0)
        return untied(labels, self.settings.seed) if self.objectives & {*BY_SIGN} else labels

    @property
    def weighs_by_trial(self) -> bool:
        return self.weighs_classes or "mape" in self.objectives

    def row_weights(self, target: np.ndarray, own: np.ndarray | None, params: Params) -> np.ndarray:
        """The rows' own weights times those that these parameters give them, at a mean of 1."""
        weights = np.ones(len(target)) if own is None else own
        if params.get("objective") == "mape":  # As in the metric, a target of 0 counts its error as it is.
            weights = cast(np.ndarray, tempered(weights / np.where(target == 0, 1, np.abs(target))))
        elif self.weighs_classes:
            weights = weights * self.class_weights(params)[target.astype(np.intp)]
        return (weights / weights.mean()).astype(np.float32)

    def may_be_multiplicative(self, target: np.ndarray) -> bool:
        """Whether a log link is worth a try: for amounts and counts with a long upper tail."""
        if not self._link_is_open or self.unit.offset or target.min() < 0:
            return False
        return bool(
            np.count_nonzero(target) >= _LEAST_AMOUNTS and target.std() > _WIDE_SPREAD * target.mean()
        )

    def is_given(self, name: str) -> bool:
        """Whether the user has fixed this parameter or its range."""
        return name in self.fixed or name in self.user_space

    def values_of(self, name: str) -> list[Any]:
        """The user's value of a parameter, or samples of those that may be searched."""
        if (one := self.user_space.get(name)) is None:
            return [self.fixed[name]] if name in self.fixed else []
        return list(one.options) if isinstance(one, Choice) else [one.at(0), one.at(0.4), one.at(1)]

    def params(self, searched: Params) -> Params:
        """The parameters that shape a model: regrow's own, then the searched ones, then the user's."""
        own: Params = {"objective": default_objective(self.task, self.metric), "cat_l2": 2.0}
        if self.metric.family == "quantile":
            own["alpha"] = self.metric.at
        if self.task == "multiclass":
            own["max_delta_step"] = 4.0  # A Newton step for a rare class overshoots by far.
        params = own | self.chosen | STARTS[0] | searched | self.fixed
        if not self.is_given("num_leaves"):
            room = self.settings.node_limit // (2 * self.outputs * LEAST_ROUNDS)
            params["num_leaves"] = max(min(params["num_leaves"], room), 2)
        params = completed(params, self.task)
        if params.get("boosting") == "rf" and not self.is_given("bagging_fraction"):
            params |= {"bagging_fraction": min(params["bagging_fraction"], _FOREST_BAG), "bagging_freq": 1}
        return params

    def rate_is_fixed(self, params: Params) -> bool:
        """Whether the final fit may not trade the learning rate against rounds."""
        given = self.is_given("learning_rate") or self.is_given("num_iterations") or bool(self.schedules)
        return given or params.get("boosting") in ("dart", "rf")

    def scale(self, params: Params) -> Scale:
        return Scale(self.task, params.get("objective") in LOG_LINK, bool(self.settings.transform))

    def class_weights(self, params: Params) -> np.ndarray:
        """Each class's weight; a single 1 where there are no classes."""
        if self._counts is None:
            return np.ones(1)
        if params.get("is_unbalance"):
            return self._counts.max() / np.maximum(self._counts, 1)
        weights = params.get(
            "class_weight", [1] * (len(self._counts) - 1) + [params.get("scale_pos_weight", 1)]
        )
        return np.array(weights, float)

    def starting_scores(self, matrix: np.ndarray) -> np.ndarray | None:
        """The raw scores that trees add to, unless LightGBM settles them itself."""
        if self.base:
            factor, addend = self.unit.of_raw(self.scale(self.params({})).log_link)
            return (
                self.base.scorer.tree_outputs(matrix, raw_score=True, threads=self.threads) - addend
            ) / factor
        shape = (len(matrix), self.outputs) if self.outputs > 1 else len(matrix)
        return np.full(shape, self.start) if self.objective else None

    def threads_for(self, cells: int) -> int:
        return max(min(self.threads, cells // _CELLS_A_THREAD), 1)

    def plumbing(self, cells: int) -> Params:
        """The parameters that say how LightGBM runs, on a matrix of this size."""
        return {
            "objective": OBJECTIVES[self.task][0],
            "num_class": self.outputs,
            "num_threads": self.threads_for(cells),
            "seed": self.settings.seed,
            "metric": "None",
            "verbosity": -1,
            "deterministic": True,
            "force_col_wise": not self.fixed.get("force_row_wise"),
            "feature_pre_filter": False,
        }

    def require_usable(self, dataset: Dataset) -> None:
        if not dataset.columns.num_columns:
            raise DataError("There is no column to learn from. Add one, or drop fewer.")
        if self.task == "ranking":
            require_rankable(dataset.target, dataset.groups)
        weights, least = dataset.weights, dataset.target.min()
        if weights is not None and not (np.isfinite(weights).all() and weights.min() >= 0 < weights.max()):
            raise DataError("Row weights must be finite, not negative and not all zero. Correct them.")
        if self.settings.transform and least <= -1:
            raise DataError(
                f"log1p cannot take a target of {least:g}. Correct those rows, or remove transform."
            )
        for objective in self.values_of("objective"):
            require_fitting(main_objective(objective), least)

    def _unit(self, target: np.ndarray) -> Unit:
        if self.task != "regression" or self.objective or self.is_given("reg_sqrt"):
            return Unit()
        values, objectives = self._transformed(target), self.objectives
        size = 1 if any(map(self.is_given, IN_TARGET_UNITS)) else spread(values)
        if objectives & {*LOG_LINK}:
            return Unit(0, size)
        if "dart" in map(main_boosting, self.values_of("boosting")) and not self.base:
            return Unit(float(values.mean()), size)  # It would drop the mean along with the first tree.
        is_far = abs(values.mean()) > _FAR_FROM_ZERO * values.std()
        return Unit(float(np.median(values)) if is_far or not self._link_is_open else 0, size)

    def _transformed(self, target: np.ndarray) -> np.ndarray:
        return np.log1p(target) if self.settings.transform else target

    @property
    def _link_is_open(self) -> bool:
        settled = any(map(self.is_given, ("objective", "reg_sqrt"))) or self.settings.continue_training
        return self.metric.family in ("rmse", "r2") and not settled and not self.settings.transform
