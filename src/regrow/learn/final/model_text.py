"""Writing the final model as one LightGBM text model."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.learn.lgbm.parameters import OBJECTIVES, Params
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
    members: Sequence[tuple[str, Params]],
    weights: Sequence[float] = (1,),
) -> str:
    """Joins the texts of members that were trained on these rows. The result predicts in the target's own unit."""
    initial, (texts, params) = problem.initial_model, zip(*members, strict=True)
    factor, addend = problem.unit.of_raw(problem.scale(params[0]).log_link)
    offset = problem.init_score + problem.shift + np.dot(weights, list(map(problem.correction, params)))
    absent: dict[int, float] = {}
    if problem.outputs > 1 and not initial:
        # LightGBM gives a class with no rows odds of 1e-15, so a single such row would dominate the log loss.
        counts = np.bincount(dataset.target.astype(np.intp), minlength=dataset.classes)
        absent = dict.fromkeys(np.flatnonzero(counts == 0).tolist(), math.log(0.5 / len(dataset)))
    weights = [factor * weight for weight in weights]
    header, trees = merge(texts, weights, absent, offset if initial else offset + addend)
    if problem.custom_objective:  # LightGBM saves no link for it, so the model gets the task's usual one.
        options = {"binary": " sigmoid:1", "multiclass": f" num_class:{problem.outputs}"}
        header["objective"] = OBJECTIVES[problem.task][0] + options.get(problem.task, "")
    if initial:
        trees = [*parse_model(initial.scorer.model_text).trees, *trees]
    route_missing_values(trees, encoder, dataset, continued=bool(initial))
    return write_model(header, trees)


def merge(
    texts: Sequence[str],
    weights: Sequence[float],
    init_scores: Mapping[int, float] = {},
    offset: np.ndarray | float = 0,
) -> tuple[Fields, list[Fields]]:
    """The header and trees of a model whose raw score is the weighted sum. All must have the same features and link.

    The rounds are interleaved and the first holds every initial score, so any number of first rounds is a valid
    model. `offset` is added to the initial scores, and `init_scores` replaces those of some outputs.
    """
    models = list(map(parse_model, texts))
    outputs = models[0].outputs
    entries: list[tuple[float, Fields, float, float]] = []
    totals = np.zeros(outputs) + offset
    for model, share in zip(models, weights, strict=True):
        # A random forest is a mean of trees, and each of them holds the initial score.
        first_trees = len(model.trees) if "average_output" in model.header else outputs
        weight = share / (first_trees // outputs)
        for index, tree in enumerate(model.trees):
            values = tree["internal_value"] or tree["leaf_value"]
            root = numbers(values, float)[0] if index < first_trees else 0
            totals[index % outputs] += weight * root
            entries.append((index // outputs / len(model.trees), tree, weight, -weight * root))
    entries.sort(key=lambda entry: entry[0])
    for index, (_, tree, weight, shift) in enumerate(entries):
        if index < outputs:
            shift += init_scores.get(index, totals[index])
        for name in ("leaf_value", "internal_value") if weight != 1 or shift else ():
            tree[name] = " ".join(map(repr, (numbers(tree[name], float) * weight + shift).tolist()))
    return models[0].header, [tree for _, tree, _, _ in entries]


def write_model(header: Fields, trees: Sequence[Fields]) -> str:
    blocks = [f"Tree={index}\n{_lines(tree)}\n\n" for index, tree in enumerate(trees)]
    header = header | {"tree_sizes": " ".join(str(len(block)) for block in blocks)}
    return f"tree\n{_lines(header)}\n{''.join(blocks)}end of trees\n\npandas_categorical:null\n"


def _lines(fields: Fields) -> str:
    """Leaves out the lines that had no value: the titles, and the flag that marks a random forest."""
    names = (name for name in fields if name.isidentifier() and name not in ("tree", "average_output"))
    return "".join(f"{name}={fields[name]}\n" for name in names)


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
