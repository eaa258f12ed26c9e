"""Rows as LightGBM holds them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import lightgbm as lgb
import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.learn.features.encoding import LearningMatrix, Plan
from regrow.learn.lgbm.parameters import BINNING, Params
from regrow.learn.lgbm.units import tempered
from regrow.learn.problem import Problem
from regrow.sampling import sample_rows
from regrow.tables.names import distinct
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Plain

_WHOLE_CELLS = 20_000_000
_EDGE_ROWS = 50_000

TrialWeights = Callable[[Params], np.ndarray]
"""The rows' weights, where they depend on the parameters."""


@dataclass(frozen=True)
class Layout:
    """Rows ready to be binned: all that a LightGBM dataset is made from."""

    matrix: LearningMatrix
    labels: np.ndarray
    weights: np.ndarray | None
    trial_weights: TrialWeights | None
    starts: np.ndarray | None
    sizes: np.ndarray | None
    """Of the queries, whose rows lie together."""
    params: Params
    column_options: Params
    constraints: Params


@dataclass(frozen=True)
class Binned:
    encoder: Encoder
    rows: lgb.Dataset
    trial_weights: TrialWeights | None
    constraints: Params

    def beside(self, problem: Problem, matrix: np.ndarray) -> lgb.Dataset:
        """Rows to validate on, in the same bins. LightGBM only keeps their scores, so they need no labels."""
        started, params = problem.starting_scores(matrix), self.rows.params
        return self.rows.create_valid(
            matrix, np.zeros(len(matrix)), init_score=started, params=params
        ).construct()


def lay_out(problem: Problem, plan: Plan, dataset: Dataset, *, stock: bool = False) -> Layout:
    """Fits an encoder to these rows; `stock` asks for LightGBM's default bins."""
    sizes = None
    if dataset.task == "ranking" and dataset.groups is not None:
        dataset = dataset.take(np.argsort(dataset.groups, kind="stable"))
        sizes = np.unique(np.asarray(dataset.groups), return_counts=True)[1]
    dataset = replace(dataset, weights=tempered(dataset.weights))
    fitted = problem.base.scorer.preprocessing.encoder if problem.base else None
    matrix = LearningMatrix(plan, dataset, problem.settings.seed, fitted)
    cells = len(dataset) * len(plan)
    params = problem.plumbing(cells)
    if not stock:
        params |= {"max_bin": _bins(len(dataset), len(plan)), "bin_construct_sample_cnt": _EDGE_ROWS}
        params |= {name: value for name, value in problem.fixed.items() if name in BINNING}
    if cells > _WHOLE_CELLS:
        matrix.batch_size = max(_WHOLE_CELLS // 5 // len(plan), 1)
    starts = None
    if problem.base or problem.objective:
        slices = (
            matrix[start : start + matrix.batch_size] for start in range(0, len(matrix), matrix.batch_size)
        )
        starts = np.concatenate([np.asarray(problem.starting_scores(one)) for one in slices])
    categorical = matrix.encoder.categorical if problem.settings.categories == "native" else []
    options = {"feature_name": _safe_names(matrix.encoder.names), "categorical_feature": categorical}
    directions = [
        problem.settings.monotone.get(one.column, 0) if isinstance(one, Plain) else 0 for one in plan
    ]
    constraints = {"monotone_constraints": directions} if any(directions) else {}
    labels, weights = problem.labels(dataset.target), dataset.weights
    by_trial = partial(problem.row_weights, dataset.target, weights) if problem.weighs_by_trial else None
    return Layout(matrix, labels, weights, by_trial, starts, sizes, params, options, constraints)


def bin_rows(problem: Problem, plan: Plan, dataset: Dataset, *, stock: bool = False) -> Binned:
    laid, cells = lay_out(problem, plan, dataset, stock=stock), len(dataset) * len(plan)
    matrix = laid.matrix

    def binned(data: np.ndarray | LearningMatrix, reference: lgb.Dataset | None = None) -> lgb.Dataset:
        return lgb.Dataset(data, reference=reference, params=laid.params, **laid.column_options)

    if cells <= _WHOLE_CELLS:
        rows = binned(matrix[0 : len(matrix)])
    else:
        some = sample_rows(len(matrix), min(_EDGE_ROWS, _WHOLE_CELLS // len(plan)))
        rows = binned(matrix, binned(matrix[some]))
    rows.set_init_score(laid.starts).set_label(laid.labels).set_weight(laid.weights).set_group(laid.sizes)
    return Binned(matrix.encoder, rows.construct(), laid.trial_weights, laid.constraints)


def _bins(rows: int, features: int) -> int:
    """On small or wide tables, most of the time goes to scanning bins that the rows cannot fill."""
    return 63 if rows < 2000 or features > 200 else 127 if rows < 8000 else 255


def _safe_names(names: tuple[str, ...]) -> list[str]:
    """Distinct names in the few characters that LightGBM's text, JSON and C all accept."""
    safe = [
        re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:60] or f"column_{place}"
        for place, name in enumerate(names)
    ]
    return distinct(safe, {place for place, name in enumerate(names) if name == safe[place]})
