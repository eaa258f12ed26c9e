"""A training run's task, settings, metric and budget, and the LightGBM parameters that follow from them."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import require_rankable
from regrow.errors import DataError, SpecError
from regrow.evaluate.metrics import Metric
from regrow.evaluate.user_functions import Function
from regrow.learn.initial_model import InitialModel
from regrow.learn.lgbm import parameters
from regrow.learn.lgbm.clocks import Clocks
from regrow.learn.lgbm.parameters import LOG_LINK, Params
from regrow.learn.lgbm.raw_scores import Scale
from regrow.learn.lgbm.schedules import Schedule, read_schedules
from regrow.learn.lgbm.search_space import STARTS, Choice, Space, read_space
from regrow.learn.lgbm.units import Unit, capped_weights, jittered, spread
from regrow.learn.settings import LearnSettings
from regrow.system.stopwatch import working_time
from regrow.system.threads import default_threads
from regrow.tables.arrays import widen
from regrow.tables.kinds import Task
from regrow.tables.schema.encoding_features import Feature, Plain
from regrow.tables.schema.level import Level

MIN_ROUNDS = 10
"""The smallest useful model. It is trained even if that takes longer than the budget."""

_CELLS_PER_THREAD = 100_000  # With less work each, threads lose more time in waiting than they save.
_FAR_FROM_ZERO = 1000
_FOREST_BAGGING = 0.9


class Budget:
    """A stopwatch that runs only inside stages. Every deadline is a value of `spent`."""

    def __init__(
        self, threads: int | None, seconds: float = math.inf, clock: Callable[[], float] = working_time
    ) -> None:
        self.threads, self.seconds = threads or default_threads(), seconds
        self.by_stage: dict[str, float] = {}
        self.cores_are_busy = False
        self._clock = clock
        self._started: float | None = None

    @property
    def spent(self) -> float:
        running = 0 if self._started is None else self._clock() - self._started
        return sum(self.by_stage.values()) + running

    @property
    def left(self) -> float:
        return max(self.seconds - self.spent, 0)

    def after(self, share: float) -> float:
        """The deadline that allows this share of the whole budget from now."""
        return self.spent + share * self.seconds

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._started = started = self._clock()
        try:
            yield
        finally:
            self._started = None
            self.by_stage[name] = self.by_stage.get(name, 0) + self._clock() - started


@dataclass(frozen=True, eq=False)
class Problem:
    """Made by `make_problem`. It holds no rows, so it is cheap to send to a worker."""

    task: Task
    settings: LearnSettings
    metric: Metric
    budget: Budget
    initial_model: InitialModel | None
    outputs: int
    class_counts: np.ndarray | None
    fixed: Params
    """The user's `params`, and the first value of each schedule."""
    user_space: Space
    schedules: dict[str, Schedule]
    custom_objective: Function | None
    clocks: Clocks
    unit: Unit = field(default_factory=Unit)
    init_score: np.ndarray | float = 0
    """The raw score before any tree, for a custom objective. LightGBM finds it by itself for its own."""
    shift: np.ndarray | float = 0
    """Added to the final model's raw scores, to calibrate them after class weights."""
    chosen: Params = field(default_factory=dict)
    """Parameters that cross-validation has chosen for all trials."""
    level: Level | None = None
    """The trees learn the target's difference from it, or its ratio to it."""

    @property
    def threads(self) -> int:
        return self.budget.threads

    @property
    def objectives(self) -> set[str]:
        """The objectives that trials may have, apart from the log link that regrow tries by itself."""
        given = set(map(parameters.main_objective, self.values_of("objective")))
        return given or {parameters.default_objective(self.task, self.metric)}

    @property
    def boostings(self) -> set[str]:
        """The user's values of `boosting`."""
        return set(map(parameters.main_boosting, self.values_of("boosting")))

    @property
    def has_class_weights(self) -> bool:
        return self.is_given(*parameters.CLASS_WEIGHTS)

    @property
    def may_choose_link(self) -> bool:
        is_set = self.is_given("objective", "reg_sqrt") or self.settings.continue_training
        is_signed = self.level is not None and self.level.form == "difference"
        return self.metric.family in ("rmse", "r2") and not (is_set or is_signed or self.settings.transform)

    @property
    def may_have_level(self) -> bool:
        settings, is_set = self.settings, self.is_given("objective", "reg_sqrt", *parameters.IN_TARGET_UNITS)
        suits = self.task == "regression" and self.metric.family in ("rmse", "r2", "mae", "quantile")
        return suits and not (is_set or settings.continue_training or settings.transform)

    def with_level(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        """Scoring takes the level from the matrix, so no selection may drop it."""
        needed = [Plain(self.level.column, "number")] if self.level else []
        return tuple(dict.fromkeys([*features, *needed]))

    def relative(self, dataset: Dataset) -> Dataset:
        """The rows with the target that the trees learn. An error in a ratio counts more where the level is high."""
        if (level := self.level) is None:
            return dataset
        cells = widen(dataset.columns[level.column]).to_numpy()
        target, weights = level.relative(dataset.target, cells), dataset.row_weights
        if level.form == "ratio":
            weights = weights * level.of(cells)
        # Rows with no level can be far off, and the trees would then attend to nothing else.
        is_new = np.isnan(cells)
        if is_new.any() and not is_new.all():
            misses = weights * (target - np.median(target)) ** 2
            known, new = misses[~is_new].mean(), misses[is_new].mean()
            weights = np.where(is_new & (0 < known < new), weights * known / (new or 1), weights)
        return replace(dataset, target=target, weights=weights)

    def restored(self, predictions: np.ndarray, columns: pa.Table) -> np.ndarray:
        """From what the trees predict for these rows to the target."""
        level = self.level
        return level.restored(predictions, widen(columns[level.column]).to_numpy()) if level else predictions

    def is_given(self, *names: str) -> bool:
        """Whether the user has set the value or the range of any of these parameters."""
        return any(name in self.fixed or name in self.user_space for name in names)

    def values_of(self, name: str) -> list[Any]:
        """The user's value of a parameter, or examples of the values that may be searched."""
        if (dimension := self.user_space.get(name)) is None:
            return [self.fixed[name]] if name in self.fixed else []
        return list(dimension.options if isinstance(dimension, Choice) else map(dimension.at, (0, 0.4, 1)))

    def labels(self, target: np.ndarray) -> np.ndarray:
        """The target as LightGBM gets it."""
        if self.task != "regression":
            return target
        values = np.log1p(target) if self.settings.transform else target
        labels = (values - self.unit.offset) / self.unit.size
        if self.chosen.get("objective") in LOG_LINK:  # The refit may bring the first target below 0.
            return np.maximum(labels, 0)
        return jittered(labels, self.settings.seed) if self.objectives & {*parameters.BY_SIGN} else labels

    def row_weights(
        self, target: np.ndarray, given: np.ndarray | None, ages: np.ndarray | None, params: Params
    ) -> np.ndarray:
        """The given weights times the weights that follow from these parameters, with a mean of 1."""
        weights = np.ones(len(target)) if given is None else given
        if ages is not None:
            weights = weights * 0.5 ** (params.get(parameters.RECENCY, 0) * ages)
        if params.get("objective") == "mape":  # As in the metric, a target of 0 counts its absolute error.
            weights = cast(np.ndarray, capped_weights(weights / np.where(target == 0, 1, np.abs(target))))
        elif self.has_class_weights:
            weights = weights * self.class_weights(params)[target.astype(np.intp)]
        return (weights / weights.mean()).astype(np.float32)

    def class_weights(self, params: Params) -> np.ndarray:
        """The weight of each class, or a single 1 if there are no classes."""
        if (counts := self.class_counts) is None:
            return np.ones(1)
        if params.get("is_unbalance"):
            return counts.max() / np.maximum(counts, 1)
        default = [1] * (len(counts) - 1) + [params.get("scale_pos_weight", 1)]
        return np.array(params.get("class_weight", default), float)

    def correction(self, params: Params) -> np.ndarray:
        """Added to raw scores, it undoes the class weights."""
        logs = np.log(self.class_weights(params))
        return logs[:1] - logs[1:] if self.task == "binary" else -logs

    def params(self, searched: Params) -> Params:
        """A model's hyperparameters: regrow's defaults, overridden by the searched ones and then by the user's."""
        defaults: Params = {"objective": parameters.default_objective(self.task, self.metric), "cat_l2": 2.0}
        if self.metric.family == "quantile":
            defaults["alpha"] = self.metric.at
        if self.task == "multiclass":
            defaults["max_delta_step"] = 4.0  # A Newton step for a rare class goes much too far.
        params = defaults | self.chosen | STARTS[0] | searched | self.fixed
        if not self.is_given("num_leaves"):
            max_leaves = self.settings.node_limit // (2 * self.outputs * MIN_ROUNDS)
            params["num_leaves"] = max(min(params["num_leaves"], max_leaves), 2)
        if not params[parameters.RECENCY]:
            del params[parameters.RECENCY]
        params = parameters.completed(params, self.task)
        if params.get("boosting") == "rf" and not self.is_given("bagging_fraction"):
            params.update(bagging_fraction=min(params["bagging_fraction"], _FOREST_BAGGING), bagging_freq=1)
        return params

    def runtime_params(self, cells: int) -> Params:
        """The parameters that say how LightGBM runs, for a matrix of this size."""
        return {
            "objective": parameters.OBJECTIVES[self.task][0],
            "num_class": self.outputs,
            "num_threads": self.threads_for(cells),
            "seed": self.settings.seed,
            "metric": "None",
            "verbosity": -1,
            "deterministic": True,
            "force_col_wise": not self.fixed.get("force_row_wise"),
            "feature_pre_filter": False,
        }

    def threads_for(self, cells: int) -> int:
        return max(min(self.threads, cells // _CELLS_PER_THREAD), 1)

    def rate_is_fixed(self, params: Params) -> bool:
        """Whether the final fit must keep the learning rate, and cannot trade it for rounds."""
        given = self.is_given("learning_rate", "num_iterations") or bool(self.schedules)
        return given or params.get("boosting") in ("dart", "rf")

    def scale(self, params: Params) -> Scale:
        return Scale(self.task, params.get("objective") in LOG_LINK, bool(self.settings.transform))

    def init_scores(self, matrix: np.ndarray) -> np.ndarray | None:
        """The raw scores that the trees add to. None if LightGBM finds them by itself."""
        if self.initial_model:
            factor, addend = self.unit.of_raw(self.scale(self.params({})).log_link)
            raw = self.initial_model.scorer.forest.predict(matrix, raw_score=True, threads=self.threads)
            return (raw - addend) / factor
        shape = (len(matrix), self.outputs) if self.outputs > 1 else len(matrix)
        return np.full(shape, self.init_score) if self.custom_objective else None

    def require_usable(self, dataset: Dataset) -> None:
        if not dataset.columns.num_columns:
            raise DataError("There is no column to learn from. Add one, or drop fewer.")
        if self.task == "ranking":
            require_rankable(dataset.target, dataset.groups)
        weights, lowest = dataset.weights, dataset.target.min()
        if weights is not None and not (np.isfinite(weights).all() and weights.min() >= 0 < weights.max()):
            raise DataError("Row weights must be finite, not negative and not all zero. Correct them.")
        if self.settings.transform and lowest <= -1:
            raise DataError(
                f"log1p cannot take a target of {lowest:g}. Correct those rows, or remove transform."
            )
        for name in sorted(self.objectives & {*LOG_LINK}):
            if lowest < 0 or (lowest == 0 and name == "gamma"):
                raise SpecError(f"The {name} objective cannot learn a target of {lowest:g}. Choose another.")


def make_problem(
    dataset: Dataset,
    settings: LearnSettings,
    metric: Metric,
    budget: Budget | None = None,
    initial_model: InitialModel | None = None,
    level: Level | None = None,
) -> Problem:
    """Without a `budget`, there is no time limit."""
    user_space, schedules = read_space(settings.space), read_schedules(settings.by_round)
    fixed = parameters.under_main_names(settings.params)
    fixed |= {name: schedule(0) for name, schedule in schedules.items()}
    custom = fixed["objective"] if callable(fixed.get("objective")) else None
    target, classes = dataset.target, dataset.classes
    problem = Problem(
        dataset.task,
        settings,
        metric,
        budget or Budget(settings.threads),
        initial_model,
        outputs=classes if dataset.task == "multiclass" else 1,
        class_counts=np.bincount(target.astype(np.intp), minlength=classes) if classes else None,
        fixed=fixed | {"objective": parameters.CUSTOM} if custom else fixed,
        user_space=user_space,
        schedules=schedules,
        custom_objective=custom,
        clocks=Clocks.of(dataset),
        level=level,
    )
    problem.require_usable(dataset)
    if custom and not initial_model:
        return replace(problem, init_score=problem.scale({}).start(target, dataset.weights, classes))
    if custom or dataset.task != "regression":
        return problem
    return replace(problem, unit=_unit(problem, problem.relative(dataset).target))


def _unit(problem: Problem, target: np.ndarray) -> Unit:
    values = np.log1p(target) if problem.settings.transform else target
    usual = spread(values)
    size = 1 if problem.is_given("reg_sqrt", *parameters.IN_TARGET_UNITS) else usual
    if problem.is_given("reg_sqrt") or problem.objectives & {*LOG_LINK}:
        return Unit(0, size, usual)
    if "dart" in problem.boostings and not problem.initial_model:
        # dart would drop the mean together with the first tree.
        return Unit(float(values.mean()), size, usual)
    is_far = abs(values.mean()) > _FAR_FROM_ZERO * values.std()
    return Unit(float(np.median(values)) if is_far or not problem.may_choose_link else 0, size, usual)
