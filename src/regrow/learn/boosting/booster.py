"""LightGBM's booster, with what LightGBM leaves to its caller: schedules, class weights and custom objectives."""

import inspect
from functools import partial
from typing import Any, NamedTuple, Protocol

import lightgbm as lgb
import numpy as np

from regrow.evaluate.user_functions import Function, blaming
from regrow.learn.boosting.binning import BinnedData
from regrow.learn.lgbm.parameters import CLASS_WEIGHTS, Params
from regrow.learn.lgbm.schedules import apply_schedules
from regrow.learn.problem import Problem

_MIN_FEATURES = 3
_MIN_BAGGED_ROWS = 20


class MemberText(NamedTuple):
    """What the final model needs from one member of the blend."""

    text: str
    correction: np.ndarray
    log_link: bool


class Model(lgb.Booster):
    """Trees that were trained with these hyperparameters. Use `predictions` instead of `predict`."""

    def __init__(self, problem: Problem, hyperparameters: Params, **source: Any) -> None:
        """`source` is passed to LightGBM's booster, for example `model_str`."""
        self._problem, self._scale = problem, problem.scale(hyperparameters)
        logs = np.log(problem.class_weights(hyperparameters))
        self._correction = logs[:1] - logs[1:] if problem.task == "binary" else -logs
        """Added to raw scores, it undoes the class weights."""
        super().__init__(**source)

    def as_text(self, rounds: int | None = None) -> MemberText:
        return MemberText(self.model_to_string(rounds), self._correction, self._scale.log_link)

    def predictions(self, matrix: np.ndarray, rounds: int) -> np.ndarray:
        """In the target's unit, and without the effect of class weights."""
        problem, init_scores = self._problem, self._problem.init_scores(matrix)
        options: dict[str, Any] = {"num_iteration": rounds, "num_threads": problem.threads_for(matrix.size)}
        output = np.asarray(self.predict(matrix, raw_score=init_scores is not None, **options))
        if init_scores is None:
            return self._as_predictions(output)
        factor, addend = problem.unit.of_raw(self._scale.log_link)
        return self._scale.predictions((output + init_scores) * factor + addend)

    def _as_predictions(self, output: np.ndarray) -> np.ndarray:
        scale, unit = self._scale, self._problem.unit
        output = output * unit.size + unit.offset
        if self._problem.custom_objective or scale.log1p:
            return scale.predictions(output)
        return scale.predictions(scale.raw(output) + self._correction) if self._correction.any() else output


class BoostingRun(Protocol):
    """What the final fit needs from a `Booster`, and so from its stand-in for a cluster."""

    stride: int
    """The most rounds to run between two looks at the clock."""

    @property
    def nodes(self) -> int: ...
    def current_iteration(self) -> int: ...
    def advance(self, rounds: int) -> None: ...
    def reset_parameter(self, params: Params) -> object: ...
    def rollback_one_iter(self) -> object: ...
    def finish(self) -> Model: ...


class Booster(Model):
    """A model in training. Use `advance` instead of `update`, and `validation_predictions` instead of `eval_valid`."""

    stride = 1

    def __init__(self, problem: Problem, binned: BinnedData, params: Params) -> None:
        self._rounds, rows = 0, binned.rows
        # Trials share the rows, so each must set its weights, even if they are all equal.
        if binned.trial_weights:
            rows.set_field("weight", binned.trial_weights(params))
        all_params = lightgbm_params(problem, params, rows.num_data(), rows.num_feature())
        super().__init__(problem, params, params=all_params | binned.constraints, train_set=rows)

    @property
    def nodes(self) -> int:
        return count_nodes(self)

    def advance(self, rounds: int = 1) -> None:
        objective = self._problem.custom_objective
        for _ in range(rounds):
            apply_schedules(self._problem.schedules, self, self._rounds)
            self.update(fobj=partial(_on_dataset, objective) if objective else None)
            self._rounds += 1

    def finish(self) -> Model:
        return self

    def validation_predictions(self) -> np.ndarray:
        """LightGBM keeps the validation scores up to date, but shows them only to a metric function."""
        shown = []

        def keep(predictions: np.ndarray, _: lgb.Dataset) -> tuple[str, float, bool]:
            shown.append(predictions.copy())
            return "kept", 0, False

        self.eval_valid(keep)
        return self._as_predictions(shown[0])


def count_nodes(booster: lgb.Booster) -> int:
    """Splits plus leaves."""
    return 2 * int(booster.feature_importance("split").sum()) + booster.num_trees()


def lightgbm_params(problem: Problem, params: Params, rows: int, features: int) -> Params:
    """All that LightGBM is given for these hyperparameters, on a matrix of this size."""
    params = {name: value for name, value in params.items() if name not in CLASS_WEIGHTS}
    if params.get("objective") == "mape":
        # LightGBM's mape treats every target below 1 as 1, and can crash on row weights. See `Problem.row_weights`.
        params["objective"] = "regression_l1"
    if "feature_fraction" in params and not problem.is_given("feature_fraction"):
        lowest = min(_MIN_FEATURES / features, 1)  # A tree that sees one column finds no interaction.
        params["feature_fraction"] = max(params["feature_fraction"], lowest)
    if rows < _MIN_BAGGED_ROWS and params.get("boosting") != "rf":
        params |= {"bagging_freq": 0, "data_sample_strategy": "bagging"}  # LightGBM fails on an empty bag.
    # LightGBM's default limits for outliers assume a spread of 1.
    usual = problem.unit.spread / problem.unit.size
    limits = {"huber": {"alpha": 0.9 * usual}, "fair": {"fair_c": usual}}
    return problem.runtime_params(rows * features) | limits.get(params["objective"], {}) | params


def gradients(
    objective: Function, labels: Any, raw: np.ndarray, weights: Any, sizes: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Calls a custom objective with the arguments that LightGBM's scikit-learn interface would give it."""
    with blaming("The custom objective", "It must return a gradient and a hessian for each raw score."):
        count = len(inspect.signature(objective).parameters)
        arguments = (labels, raw.copy(), weights, sizes)[:count]
        gradient, hessian = (np.broadcast_to(values, raw.shape) for values in objective(*arguments))
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
            raise ValueError("some of its values are not finite")
    factor = 1 if weights is None or count > 2 else np.asarray(weights).reshape((-1, 1)[: raw.ndim])
    return gradient * factor, hessian * factor


def _on_dataset(objective: Function, raw: np.ndarray, rows: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    return gradients(objective, rows.get_label(), raw, rows.get_weight(), rows.get_group())
