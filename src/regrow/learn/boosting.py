"""A LightGBM booster, with what LightGBM leaves to its caller: schedules, class weights and custom objectives."""

import inspect
from functools import cached_property
from typing import Any

import lightgbm as lgb
import numpy as np

from regrow.learn.binning import Binned
from regrow.learn.functions import blaming
from regrow.learn.parameters import CLASS_WEIGHTS, Params
from regrow.learn.problem import Problem

_LEAST_FEATURES = 3
_LEAST_BAGGED_ROWS = 20


class Booster(lgb.Booster):
    """`advance`, `predictions` and `unseen_predictions` take the place of `update`, `predict` and `eval_valid`."""

    def __init__(self, problem: Problem, binned: Binned, params: Params) -> None:
        self._problem, self._scale, self._rounds = problem, problem.scale(params), 0
        self._class_weights, rows = problem.class_weights(params), binned.rows
        if problem.weighs_classes:  # The rows are shared, so even a trial without class weights sets them.
            weights = self._class_weights[np.asarray(rows.get_label(), np.intp)] * binned.weights
            rows.set_field("weight", (weights / weights.mean()).astype(np.float32))
        params = {name: value for name, value in params.items() if name not in CLASS_WEIGHTS}
        features = rows.num_feature()
        if "feature_fraction" in params and not problem.is_given("feature_fraction"):
            least = min(_LEAST_FEATURES / features, 1)  # A tree that sees one column finds no interaction.
            params["feature_fraction"] = max(params["feature_fraction"], least)
        if rows.num_data() < _LEAST_BAGGED_ROWS and params.get("boosting") != "rf":
            params |= {"bagging_freq": 0, "data_sample_strategy": "bagging"}  # It fails on an empty bag.
        super().__init__(problem.plumbing(rows.num_data() * features) | params | binned.constraints, rows)

    @cached_property
    def correction(self) -> np.ndarray:
        """What to add to raw scores to undo the class weights."""
        logs = np.log(self._class_weights)
        return logs[:1] - logs[1:] if self._problem.task == "binary" else -logs

    def advance(self) -> None:
        due = {name: schedule(self._rounds) for name, schedule in self._problem.schedules.items()}
        if changed := {name: value for name, value in due.items() if value != self.params.get(name)}:
            self.reset_parameter(changed)
        self.update(fobj=self._gradients if self._problem.objective else None)
        self._rounds += 1

    def predictions(self, matrix: np.ndarray, rounds: int) -> np.ndarray:
        problem = self._problem
        started = problem.starting_scores(matrix)
        options: dict[str, Any] = {"num_iteration": rounds, "num_threads": problem.threads_for(matrix.size)}
        found = np.asarray(self.predict(matrix, raw_score=started is not None, **options))
        return self._finished(found) if started is None else self._scale.predictions(found + started)

    def unseen_predictions(self) -> np.ndarray:
        """LightGBM keeps the validation scores up to date, but shows them only to a metric function."""
        shown = []

        def keep(predictions: np.ndarray, _: lgb.Dataset) -> tuple[str, float, bool]:
            shown.append(predictions.copy())
            return "kept", 0, False

        self.eval_valid(keep)
        return self._finished(shown[0])

    def _finished(self, output: np.ndarray) -> np.ndarray:
        scale = self._scale
        if self._problem.objective or scale.log1p:
            return scale.predictions(output)
        return scale.predictions(scale.raw(output) + self.correction) if self.correction.any() else output

    def _gradients(self, raw: np.ndarray, rows: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
        """The function takes what it would in LightGBM's scikit-learn interface."""
        function, weights = self._problem.objective, rows.get_weight()
        assert function
        with blaming("The custom objective", "It must return a gradient and a hessian for each raw score."):
            taken = len(inspect.signature(function).parameters)
            arguments = (rows.get_label(), raw.copy(), weights, rows.get_group())
            gradient, hessian = (np.broadcast_to(one, raw.shape) for one in function(*arguments[:taken]))
            if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
                raise ValueError("some of its values are not finite")
        factor = 1 if weights is None or taken > 2 else np.asarray(weights).reshape((-1, 1)[: raw.ndim])
        return gradient * factor, hessian * factor
