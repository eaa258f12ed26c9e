"""Writing the final model as one LightGBM text model."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.learn.boosting.booster import MemberText
from regrow.learn.lgbm.parameters import OBJECTIVES
from regrow.learn.lgbm.trees import merge, write_model
from regrow.learn.problem import Problem
from regrow.sampling import sample_rows
from regrow.score import text
from regrow.score.text import Fields, numbers, parse_model
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Plain

_ROWS, _CELLS = 5000, 2_000_000
_TOO_FEW = 2
_STRAY_SHARE = 0.001
"""LightGBM decides from a sample whether a column has missing values, and it can overlook so small a share."""


def model_text(
    problem: Problem,
    encoder: Encoder,
    dataset: Dataset,
    members: Sequence[MemberText],
    weights: Sequence[float] = (1,),
) -> str:
    """Joins members that were trained on these rows. The result predicts in the target's own unit."""
    initial, (factor, addend) = problem.initial_model, problem.unit.of_raw(members[0].log_link)
    offset = problem.init_score + problem.shift + np.dot(weights, [member.correction for member in members])
    header, trees = merge(
        [member.text for member in members],
        [factor * weight for weight in weights],
        {} if initial else _scores_of_absent_classes(dataset),
        offset if initial else offset + addend,
    )
    if problem.custom_objective:  # LightGBM saves no link for it, so the model gets the task's usual one.
        options = {"binary": " sigmoid:1", "multiclass": f" num_class:{problem.outputs}"}
        header["objective"] = OBJECTIVES[problem.task][0] + options.get(problem.task, "")
    if initial:
        trees = [*parse_model(initial.scorer.model_text).trees, *trees]
    route_missing_values(trees, encoder, dataset, continued=bool(initial))
    return write_model(header, trees)


def _scores_of_absent_classes(dataset: Dataset) -> dict[int, float]:
    """LightGBM gives a class with no rows odds of 1e-15, so a single such row would dominate the log loss."""
    if dataset.task != "multiclass":
        return {}
    absent = np.flatnonzero(np.bincount(dataset.target.astype(np.intp), minlength=dataset.classes) == 0)
    return dict.fromkeys(absent.tolist(), math.log(0.5 / len(dataset)))


def route_missing_values(trees: list[Fields], encoder: Encoder, dataset: Dataset, *, continued: bool) -> None:
    """Edits the trees, so that a missing value goes the way of a typical one in columns that had none in training.

    LightGBM would read it as 0, or as a category outside every set. If `continued`, some trees trained on other rows.
    """
    typical = _typical_values(encoder, dataset)
    # One missing value, or one rare category, is enough for LightGBM to choose a side for all missing values.
    unlearned, levels = np.zeros(len(typical), bool), {}
    for index, feature in enumerate(encoder.features):
        if isinstance(feature, Plain) and not continued:
            values = feature.of_columns(encoder.read(feature, dataset.columns))
            unlearned[index] = np.isnan(values).sum() <= _TOO_FEW
        if isinstance(feature, Plain) and feature.reading == "category":
            levels[index] = min(len(encoder.vocabularies[feature.column].levels), feature.levels)
    for tree in trees:
        if int(tree["num_leaves"]) > 1:
            _rewrite(tree, typical, unlearned, levels)


def _typical_values(encoder: Encoder, dataset: Dataset) -> np.ndarray:
    """Each feature's median, with categories in the order of their mean target. NaN if it has missing values."""
    rows = dataset.take(sample_rows(len(dataset), min(_ROWS, _CELLS // len(encoder.features) + 1)))
    typical, categorical = np.full(len(encoder.features), np.nan), set(encoder.categorical)
    for index, values in enumerate(encoder.encode(rows.columns).T):
        known = ~np.isnan(values)
        if known.mean() >= 1 - _STRAY_SHARE:
            order = values = values[known]
            if index in categorical:
                codes = values.astype(np.intp)
                order = np.bincount(codes, rows.target[known])[codes] / np.bincount(codes)[codes]
            typical[index] = values[np.argsort(order, kind="stable")[len(values) // 2]]
    return typical


def _rewrite(tree: Fields, typical: np.ndarray, unlearned: np.ndarray, levels: Mapping[int, int]) -> None:
    kinds, features = numbers(tree["decision_type"]), numbers(tree["split_feature"])
    values, thresholds = typical[features], numbers(tree["threshold"], float)
    has_no_side = kinds & (text.ZERO_IS_MISSING | text.NAN_IS_MISSING) == 0
    rerouted = (has_no_side | unlearned[features]) & ~np.isnan(values)
    numeric = rerouted & (kinds & text.CATEGORICAL == 0)
    kinds[numeric] = (text.NAN_IS_MISSING | text.MISSING_GOES_LEFT * (values <= thresholds))[numeric]
    for node in np.flatnonzero(rerouted & ~numeric):
        if features[node] in levels:
            _send_right(tree, int(node), int(thresholds[node]), int(values[node]), levels[features[node]])
            kinds[node] |= text.NAN_IS_MISSING
    tree["decision_type"] = " ".join(map(str, kinds.tolist()))


def _send_right(tree: Fields, node: int, index: int, code: int, levels: int) -> None:
    """A missing category always goes right, so a split whose set holds this code is mirrored.

    `index` is the number of the split's set. A set is a run of 32-bit words, with a bit for each code that goes left.
    """
    bounds, words = numbers(tree["cat_boundaries"]), tree["cat_threshold"].split(" ")
    span = slice(bounds[index], bounds[index + 1])
    members = sum(int(word) << 32 * at for at, word in enumerate(words[span]))
    if not members >> code & 1:
        return
    others, length = ~members & (1 << levels) - 1, -(-levels // 32)
    words[span] = [str(others >> 32 * at & 0xFFFFFFFF) for at in range(length)]
    bounds[index + 1 :] += length - (span.stop - span.start)
    left, right = tree["left_child"].split(" "), tree["right_child"].split(" ")
    left[node], right[node] = right[node], left[node]
    tree["left_child"], tree["right_child"] = " ".join(left), " ".join(right)
    tree["cat_boundaries"], tree["cat_threshold"] = " ".join(map(str, bounds.tolist())), " ".join(words)
