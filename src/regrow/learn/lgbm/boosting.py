"""A LightGBM booster, with what LightGBM leaves to its caller: schedules, class weights and custom objectives."""

import inspect
from functools import cached_property
from typing import Any, NamedTuple

import lightgbm as lgb
import numpy as np

from regrow.evaluate.user_functions import Function, blaming
from regrow.learn.lgbm.binning import Binned
from regrow.learn.lgbm.parameters import CLASS_WEIGHTS, Params
from regrow.learn.lgbm.schedules import follow
from regrow.learn.problem import Problem

_LEAST_FEATURES = 3
_LEAST_BAGGED_ROWS = 20


class Written(NamedTuple):
    """What a final model needs of a member."""

    text: str
    correction: np.ndarray
    log_link: bool


class Model(lgb.Booster):
    """Trees grown with these parameters. `predictions` takes the place of `predict`."""

    def __init__(self, problem: Problem, grown_with: Params, **source: Any) -> None:
        """`source` is what LightGBM's own booster takes, such as `model_str`."""
        self._problem, self._scale = problem, problem.scale(grown_with)
        self._class_weights = problem.class_weights(grown_with)
        super().__init__(**source)

    @cached_property
    def correction(self) -> np.ndarray:
        """What to add to raw scores to undo the class weights."""
        logs = np.log(self._class_weights)
        return logs[:1] - logs[1:] if self._problem.task == "binary" else -logs

    def written(self, rounds: int | None = None) -> Written:
        return Written(self.model_to_string(rounds), self.correction, self._scale.log_link)

    def predictions(self, matrix: np.ndarray, rounds: int) -> np.ndarray:
        problem = self._problem
        started = problem.starting_scores(matrix)
        options: dict[str, Any] = {"num_iteration": rounds, "num_threads": problem.threads_for(matrix.size)}
        found = np.asarray(self.predict(matrix, raw_score=started is not None, **options))
        if started is None:
            return self._finished(found)
        factor, addend = problem.unit.of_raw(self._scale.log_link)
        return self._scale.predictions((found + started) * factor + addend)

    def _finished(self, output: np.ndarray) -> np.ndarray:
        scale, unit = self._scale, self._problem.unit
        output = output * unit.size + unit.offset
        if self._problem.objective or scale.log1p:
            return scale.predictions(output)
        return scale.predictions(scale.raw(output) + self.correction) if self.correction.any() else output


class Booster(Model):
    """A model that grows. `advance` and `unseen_predictions` take the place of `update` and `eval_valid`."""

    def __init__(self, problem: Problem, binned: Binned, params: Params) -> None:
        self._rounds, rows = 0, binned.rows
        if binned.trial_weights:  # The rows are shared, so even a trial that weighs them all alike sets this.
            rows.set_field("weight", binned.trial_weights(params))
        running = running_params(problem, params, rows.num_data(), rows.num_feature())
        super().__init__(problem, params, params=running | binned.constraints, train_set=rows)

    def advance(self) -> None:
        follow(self._problem.schedules, self, self._rounds)
        self.update(fobj=self._gradients if self._problem.objective else None)
        self._rounds += 1

    def unseen_predictions(self) -> np.ndarray:
        """LightGBM keeps the validation scores up to date, but shows them only to a metric function."""
        shown = []

        def keep(predictions: np.ndarray, _: lgb.Dataset) -> tuple[str, float, bool]:
            shown.append(predictions.copy())
            return "kept", 0, False

        self.eval_valid(keep)
        return self._finished(shown[0])

    def _gradients(self, raw: np.ndarray, rows: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
        assert self._problem.objective
        return gradients(self._problem.objective, rows.get_label(), raw, rows.get_weight(), rows.get_group())


def running_params(problem: Problem, params: Params, rows: int, features: int) -> Params:
    """What LightGBM is given for these parameters, on a matrix of this size."""
    params = {name: value for name, value in params.items() if name not in CLASS_WEIGHTS}
    if params.get("objective") == "mape":
        # LightGBM's own takes every target below 1 for 1, and can crash on row weights. See `Problem.row_weights`.
        params["objective"] = "regression_l1"
    if "feature_fraction" in params and not problem.is_given("feature_fraction"):
        least = min(_LEAST_FEATURES / features, 1)  # A tree that sees one column finds no interaction.
        params["feature_fraction"] = max(params["feature_fraction"], least)
    if rows < _LEAST_BAGGED_ROWS and params.get("boosting") != "rf":
        params |= {"bagging_freq": 0, "data_sample_strategy": "bagging"}  # It fails on an empty bag.
    return (
        problem.plumbing(rows * features) | problem.error_limits.get(params.get("objective", ""), {}) | params
    )


def gradients(
    objective: Function, labels: Any, raw: np.ndarray, weights: Any, sizes: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The objective takes what it would in LightGBM's scikit-learn interface."""
    with blaming("The custom objective", "It must return a gradient and a hessian for each raw score."):
        taken = len(inspect.signature(objective).parameters)
        arguments = (labels, raw.copy(), weights, sizes)
        gradient, hessian = (np.broadcast_to(one, raw.shape) for one in objective(*arguments[:taken]))
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
            raise ValueError("some of its values are not finite")
    factor = 1 if weights is None or taken > 2 else np.asarray(weights).reshape((-1, 1)[: raw.ndim])
    return gradient * factor, hessian * factor
