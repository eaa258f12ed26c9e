"""From a dataset to LightGBM's binned dataset."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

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


class BinnedData(NamedTuple):
    encoder: Encoder
    rows: lgb.Dataset
    trial_weights: TrialWeights | None
    constraints: Params


class TrainingData:
    """All that a LightGBM dataset is made from, here or on a cluster."""

    def __init__(self, problem: Problem, features: Features, dataset: Dataset) -> None:
        """Fits an encoder to these rows, unless the initial model brings its own."""
        settings, initial, self.query_sizes = problem.settings, problem.initial_model, None
        if dataset.queries is not None:
            self.query_sizes = np.unique(dataset.queries, return_counts=True)[1]
            dataset = dataset.take(np.argsort(dataset.queries, kind="stable"))
        dataset = replace(dataset, weights=capped_weights(dataset.weights))
        encoder = initial.scorer.preprocessing.encoder if initial else None
        self.matrix = matrix = TrainingMatrix(features, dataset, settings.seed, encoder)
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
        if problem.has_class_weights or "mape" in problem.objectives:
            self.trial_weights = partial(problem.row_weights, dataset.target, dataset.weights)


def bin_rows(problem: Problem, features: Features, dataset: Dataset) -> BinnedData:
    data = TrainingData(problem, features, dataset)
    matrix, options = data.matrix, data.options | {"params": data.params}
    if len(dataset) * len(features) <= _WHOLE_CELLS:
        rows = lgb.Dataset(matrix[0 : len(matrix)], **options)
    else:
        edge_rows = sample_rows(len(matrix), min(_EDGE_ROWS, _WHOLE_CELLS // len(features)))
        rows = lgb.Dataset(matrix, reference=lgb.Dataset(matrix[edge_rows], **options), **options)
    rows.set_init_score(data.init_scores).set_label(data.labels)
    rows.set_weight(data.weights).set_group(data.query_sizes)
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
