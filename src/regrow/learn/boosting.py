"""From rows to LightGBM's booster, with what it leaves to its caller: schedules, class weights, custom objectives."""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import lightgbm as lgb
import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import split_times
from regrow.evaluate.user_functions import Function, blaming
from regrow.learn.lgbm.matrix import Features, Memory, TrainingMatrix
from regrow.learn.lgbm.parameters import BINNING, CLASS_WEIGHTS, RECENCY, Params
from regrow.learn.lgbm.schedules import apply_schedules
from regrow.learn.lgbm.units import capped_weights
from regrow.learn.problem import Problem
from regrow.sampling import sample_rows
from regrow.tables.names import distinct
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Plain

_WHOLE_CELLS = 20_000_000
"""A larger matrix is encoded in slices."""
_EDGE_ROWS, _AGE_ROWS = 50_000, 2000
_MIN_FEATURES, _MIN_BAGGED_ROWS = 3, 20

TrialWeights = Callable[[Params], np.ndarray]
"""Gives the row weights, if they depend on the hyperparameters."""


class BinnedData(NamedTuple):
    matrix: TrainingMatrix
    rows: lgb.Dataset
    trial_weights: TrialWeights | None
    constraints: Params

    @property
    def encoder(self) -> Encoder:
        return self.matrix.encoder


class TrainingData:
    """All that a LightGBM dataset is made from, here or on a cluster."""

    def __init__(
        self, problem: Problem, features: Features, dataset: Dataset, memory: Memory | None = None
    ) -> None:
        """Fits an encoder to these rows, unless the initial model brings its own."""
        settings, initial, self.query_sizes = problem.settings, problem.initial_model, None
        if dataset.queries is not None:
            self.query_sizes = np.unique(dataset.queries, return_counts=True)[1]
            dataset = dataset.take(np.argsort(dataset.queries, kind="stable"))
        dataset = problem.relative(dataset)
        dataset = replace(dataset, weights=capped_weights(dataset.weights))
        encoder = initial.scorer.preprocessing.encoder if initial else None
        self.matrix = matrix = TrainingMatrix(features, dataset, settings.seed, encoder, memory)
        matrix.stop_clocks(problem.clocks.rising)
        if (cells := len(dataset) * len(features)) > _WHOLE_CELLS:
            matrix.batch_size = max(_WHOLE_CELLS // 5 // len(features), 1)
        self.params = problem.runtime_params(cells)
        self.params.update(max_bin=_max_bin(len(dataset), len(features)), bin_construct_sample_cnt=_EDGE_ROWS)
        self.params |= {name: value for name, value in problem.fixed.items() if name in BINNING}
        self.init_scores = None
        if initial or problem.custom_objective:
            slices = (matrix[at : at + matrix.batch_size] for at in range(0, len(matrix), matrix.batch_size))
            self.init_scores = np.concatenate([np.asarray(problem.init_scores(rows)) for rows in slices])
        categorical = matrix.encoder.categorical if settings.categories == "native" else []
        names = _safe_names(matrix.encoder.names)
        self.options: Params = {"feature_name": names, "categorical_feature": categorical}
        signs = [settings.monotone.get(each.column, 0) if isinstance(each, Plain) else 0 for each in features]
        self.constraints = {"monotone_constraints": signs} if any(signs) else {}
        self.labels, self.weights, self.trial_weights = problem.labels(dataset.target), dataset.weights, None
        if (ages := _ages(dataset)) is not None or problem.has_class_weights or "mape" in problem.objectives:
            self.trial_weights = partial(problem.row_weights, dataset.target, dataset.weights, ages)


def bin_rows(
    problem: Problem, features: Features, dataset: Dataset, memory: Memory | None = None
) -> BinnedData:
    data = TrainingData(problem, features, dataset, memory)
    matrix = data.matrix
    options: Params = data.options | {"params": data.params}
    if len(dataset) * len(features) <= _WHOLE_CELLS:
        rows = lgb.Dataset(matrix[0 : len(matrix)], **options)
    else:
        edge_rows = sample_rows(len(matrix), min(_EDGE_ROWS, _WHOLE_CELLS // len(features)))
        rows = lgb.Dataset(matrix, reference=lgb.Dataset(matrix[edge_rows], **options), **options)
    rows.set_init_score(data.init_scores).set_label(data.labels)
    rows.set_weight(data.weights).set_group(data.query_sizes)
    return BinnedData(matrix, rows.construct(), data.trial_weights, data.constraints)


def _ages(dataset: Dataset) -> np.ndarray | None:
    """About the share of the rows that are later than each."""
    if (times := split_times(dataset)) is None:
        return None
    known = np.sort(times[sample_rows(len(times), _AGE_ROWS)])
    return (1 - known.searchsorted(times, "right") / len(known)).astype(np.float32)


def _max_bin(rows: int, features: int) -> int:
    """On small or wide tables, most of the time would go to scanning bins that the rows cannot fill."""
    return 63 if rows < 2000 or features > 200 else 127 if rows < 8000 else 255


def _safe_names(names: tuple[str, ...]) -> list[str]:
    """Distinct names in the few characters that LightGBM's text, JSON and C all accept."""
    safe = [
        re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:60] or f"column_{index}"
        for index, name in enumerate(names)
    ]
    return distinct(safe, {index for index, name in enumerate(names) if name == safe[index]})


class Model(lgb.Booster):
    """Trees that were trained with these hyperparameters. Use `predictions` instead of `predict`."""

    def __init__(self, problem: Problem, hyperparameters: Params, **source: Any) -> None:
        """`source` is passed to LightGBM's booster, for example `model_str`."""
        self._problem, self._scale = problem, problem.scale(hyperparameters)
        self._correction = problem.correction(hyperparameters)
        super().__init__(**source)

    def predictions(self, matrix: np.ndarray, rounds: int) -> np.ndarray:
        """In the target's unit, or relative to the problem's level, and without the effect of class weights."""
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
    params = {name: value for name, value in params.items() if name not in (*CLASS_WEIGHTS, RECENCY)}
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
