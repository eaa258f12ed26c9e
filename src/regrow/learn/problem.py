"""What stays the same throughout one run of learning."""

import math
from collections.abc import Callable
from dataclasses import replace

import lightgbm as lgb
import numpy as np

from regrow.errors import DataError, SpecError, did_you_mean
from regrow.learn.budget import Budget
from regrow.learn.examples import Examples
from regrow.learn.metrics import Metric
from regrow.learn.parameters import OBJECTIVES, Params, completed, require_fitting, under_main_names
from regrow.learn.settings import LearnSettings
from regrow.learn.space import STARTS, Choice, read_space
from regrow.learn.splits import require_rankable
from regrow.threads import default_threads

# Below this much work for each, threads spend more time meeting than they save.
_CELLS_A_THREAD = 100_000
LEAST_ROUNDS = 10
"""The smallest model worth having, whatever the limits."""
_LEAST_FEATURES = 3
_LEAST_BAGGED_ROWS = 20
_FAR_FROM_ZERO = 1000


class Problem:
    def __init__(
        self, examples: Examples, settings: LearnSettings, metric: Metric, clock: Callable[[], float]
    ) -> None:
        self.task, self.settings, self.metric = examples.task, settings, metric
        self.outputs = examples.classes if self.task == "multiclass" else 1
        self.threads = settings.threads or default_threads()
        self.budget = Budget(math.inf if settings.trials else settings.budget, clock)
        self.fixed = under_main_names(settings.params)
        self.user_space = read_space(settings.space)
        self.notes: list[str] = []
        self._require_usable(examples)
        self.offset = 0.0
        """Taken from the target while learning, where single precision would round its detail away."""
        if self.task == "regression" and metric.family != "mape" and not self.is_given("objective"):
            middle = float(examples.target.mean())
            self.offset = middle if abs(middle) > _FAR_FROM_ZERO * examples.target.std() else 0.0

    def centred(self, examples: Examples) -> Examples:
        return replace(examples, target=examples.target - self.offset) if self.offset else examples

    def is_given(self, name: str) -> bool:
        """Whether the user has fixed this parameter or its range."""
        return name in self.fixed or name in self.user_space

    def params(self, searched: Params) -> Params:
        """The parameters that shape a model: regrow's own, then the searched ones, then the user's."""
        own: Params = {"objective": OBJECTIVES[self.task][0], "cat_l2": 2.0}
        if self.metric.family in ("mae", "mape"):
            own["objective"] = "regression_l1" if self.metric.family == "mae" else "mape"
        if self.task == "multiclass":
            own["max_delta_step"] = 4.0  # A Newton step for a rare class overshoots by far.
        params = own | STARTS[0] | searched | self.fixed
        if not self.is_given("num_leaves"):
            room = self.settings.max_nodes // (2 * self.outputs * LEAST_ROUNDS)
            params["num_leaves"] = max(min(params["num_leaves"], room), 2)
        return completed(params, self.task)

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

    def booster(self, params: Params, rows: lgb.Dataset) -> lgb.Booster:
        features = rows.num_feature()
        if "feature_fraction" in params and not self.is_given("feature_fraction"):
            least = min(_LEAST_FEATURES / features, 1)  # A tree that sees one column finds no interaction.
            params = params | {"feature_fraction": max(params["feature_fraction"], least)}
        if rows.num_data() < _LEAST_BAGGED_ROWS:  # LightGBM fails on an empty bag.
            params = params | {"bagging_freq": 0, "data_sample_strategy": "bagging"}
        return lgb.Booster(self.plumbing(rows.num_data() * features) | params, rows)

    def _require_usable(self, examples: Examples) -> None:
        names = examples.columns.column_names
        if not names:
            raise DataError("There is no column to learn from. Add one, or drop fewer.")
        if self.task == "ranking":
            require_rankable(examples.target, examples.groups)
        weights = examples.weights
        if weights is not None and not (np.isfinite(weights).all() and weights.min() >= 0 < weights.max()):
            raise DataError("Row weights must be finite, not negative and not all zero. Correct them.")
        for name in self.settings.monotone:
            if name not in names or examples.columns[name].type != "double":
                raise SpecError(f"monotone names {name!r}, not a numeric feature.{did_you_mean(name, names)}")
        for name in self.fixed.keys() & self.user_space.keys():
            raise SpecError(f"{name!r} is under both params and space. Keep one.")
        if self.fixed or self.settings.monotone:
            self._require_accepted({}, examples.target)
        for name, one in self.user_space.items():
            for value in one.options if isinstance(one, Choice) else (one.at(0), one.at(0.4), one.at(1)):
                self._require_accepted({name: value}, examples.target)

    def _require_accepted(self, searched: Params, target: np.ndarray) -> None:
        """Has LightGBM judge the user's values now, rather than in the middle of a search."""
        for name in ("num_iterations", "learning_rate"):
            if not isinstance(value := (self.fixed | searched).get(name, 1), int | float) or value <= 0:
                raise SpecError(f"{name} is {value!r}; give a number above 0.")
        params = self.params(searched)
        require_fitting(params["objective"], target.min())
        if self.settings.monotone:
            params["monotone_constraints"] = [1]
        labels, groups = np.arange(40) % 2, [40] if self.task == "ranking" else None
        try:
            rows = lgb.Dataset(labels[:, None] * 1.0, labels, group=groups, params=self.plumbing(0) | params)
            self.booster(params, rows.construct()).update()
        except (lgb.basic.LightGBMError, TypeError) as error:
            reason = str(error).split(" at /")[0].strip()
            given = self.fixed | searched | ({"monotone": True} if self.settings.monotone else {})
            raise SpecError(f"LightGBM refuses {given!r}: {reason}. Change params or space.") from error
