"""From a dataset to LightGBM's binned dataset."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import lightgbm as lgb
import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.learn.lgbm.matrix import Features, TrainingMatrix
from regrow.learn.lgbm.parameters import BINNING, Params
from regrow.learn.lgbm.units import capped_weights
from regrow.learn.problem import Problem
from regrow.sampling import sample_rows
from regrow.tables.names import distinct
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Plain

_WHOLE_CELLS = 20_000_000
"""A larger matrix is encoded in slices."""
_EDGE_ROWS = 50_000

TrialWeights = Callable[[Params], np.ndarray]
"""Gives the row weights, if they depend on the hyperparameters."""


@dataclass(frozen=True)
class TrainingData:
    """All that a LightGBM dataset is made from, here or on a cluster."""

    matrix: TrainingMatrix
    labels: np.ndarray
    weights: np.ndarray | None
    trial_weights: TrialWeights | None
    init_scores: np.ndarray | None
    query_sizes: np.ndarray | None
    params: Params
    column_options: Params
    constraints: Params


@dataclass(frozen=True)
class BinnedData:
    encoder: Encoder
    rows: lgb.Dataset
    trial_weights: TrialWeights | None
    constraints: Params


def prepare_data(problem: Problem, features: Features, dataset: Dataset) -> TrainingData:
    """Fits an encoder to these rows, unless the initial model brings its own."""
    settings, initial, query_sizes = problem.settings, problem.initial_model, None
    if dataset.task == "ranking" and dataset.groups is not None:
        dataset = dataset.take(np.argsort(dataset.groups, kind="stable"))
        query_sizes = np.unique(np.asarray(dataset.groups), return_counts=True)[1]
    dataset = replace(dataset, weights=capped_weights(dataset.weights))
    matrix = TrainingMatrix(
        features, dataset, settings.seed, initial.scorer.preprocessing.encoder if initial else None
    )
    cells = len(dataset) * len(features)
    if cells > _WHOLE_CELLS:
        matrix.batch_size = max(_WHOLE_CELLS // 5 // len(features), 1)
    params = problem.runtime_params(cells)
    params |= {"max_bin": _max_bin(len(dataset), len(features)), "bin_construct_sample_cnt": _EDGE_ROWS}
    params |= {name: value for name, value in problem.fixed.items() if name in BINNING}
    init_scores = None
    if initial or problem.custom_objective:
        slices = (
            matrix[start : start + matrix.batch_size] for start in range(0, len(matrix), matrix.batch_size)
        )
        init_scores = np.concatenate([np.asarray(problem.init_scores(rows)) for rows in slices])
    categorical = matrix.encoder.categorical if settings.categories == "native" else []
    options = {"feature_name": _safe_names(matrix.encoder.names), "categorical_feature": categorical}
    signs = [
        settings.monotone.get(feature.column, 0) if isinstance(feature, Plain) else 0 for feature in features
    ]
    constraints = {"monotone_constraints": signs} if any(signs) else {}
    labels, weights, by_trial = problem.labels(dataset.target), dataset.weights, None
    if problem.has_class_weights or "mape" in problem.objectives:
        by_trial = partial(problem.row_weights, dataset.target, weights)
    return TrainingData(
        matrix, labels, weights, by_trial, init_scores, query_sizes, params, options, constraints
    )


def bin_rows(problem: Problem, features: Features, dataset: Dataset) -> BinnedData:
    data = prepare_data(problem, features, dataset)
    matrix = data.matrix
    options: dict[str, Any] = {**data.column_options, "params": data.params}
    if len(dataset) * len(features) <= _WHOLE_CELLS:
        rows = lgb.Dataset(matrix[0 : len(matrix)], **options)
    else:
        edge_rows = sample_rows(len(matrix), min(_EDGE_ROWS, _WHOLE_CELLS // len(features)))
        rows = lgb.Dataset(matrix, reference=lgb.Dataset(matrix[edge_rows], **options), **options)
    rows.set_init_score(data.init_scores).set_label(data.labels).set_weight(data.weights).set_group(
        data.query_sizes
    )
    return BinnedData(matrix.encoder, rows.construct(), data.trial_weights, data.constraints)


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
