"""Where the trees send an empty cell, in a column that had none to learn from.

LightGBM reads it as 0, or as "no category in this set". The splits are rewritten to send it where a typical value goes,
so that everything that loads the model agrees.
"""

from collections.abc import Mapping

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.learn.lgbm.trees import Tree
from regrow.sampling import sample_rows
from regrow.score.text import CATEGORICAL, MISSING_GOES_LEFT, NAN_IS_MISSING, ZERO_IS_MISSING, numbers
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Feature, Plain

_ROWS, _CELLS = 5000, 2_000_000
_TOO_FEW = 2
_STRAY_SHARE = 0.001
"""So few empty cells can escape the sample from which LightGBM decides whether a column has any."""


def fill_empty_cells(trees: list[Tree], encoder: Encoder, dataset: Dataset, *, continued: bool) -> None:
    """Changes the trees. They learned from these rows and, if `continued`, from others."""
    typical = _typical_values(encoder, dataset)
    # LightGBM marks a split as knowing about empty cells after one of them, or after one rare category.
    unlearned = np.array([not continued and _has_too_few(one, encoder, dataset) for one in encoder.features])
    levels = {
        place: min(len(encoder.vocabularies[one.column].levels), one.levels)
        for place, one in enumerate(encoder.features)
        if isinstance(one, Plain) and one.reading == "category"
    }
    for tree in trees:
        if int(tree["num_leaves"]) > 1:
            _rewrite(tree, typical, unlearned, levels)


def _typical_values(encoder: Encoder, dataset: Dataset) -> np.ndarray:
    """Each matrix column's median, with categories in the order of their mean target. NaN if it has empty cells."""
    some = dataset.take(sample_rows(len(dataset), min(_ROWS, _CELLS // len(encoder.features) + 1)))
    typical, categorical = np.full(len(encoder.features), np.nan), set(encoder.categorical)
    for place, values in enumerate(encoder.encode(some.columns).T):
        known = ~np.isnan(values)
        if known.mean() >= 1 - _STRAY_SHARE:
            order = values = values[known]
            if place in categorical:
                codes = values.astype(np.intp)
                order = np.bincount(codes, some.target[known])[codes] / np.bincount(codes)[codes]
            typical[place] = values[np.argsort(order, kind="stable")[len(values) // 2]]
    return typical


def _has_too_few(feature: Feature, encoder: Encoder, dataset: Dataset) -> bool:
    if not isinstance(feature, Plain):
        return False
    return bool(np.isnan(feature.of_columns(encoder.read(feature, dataset.columns))).sum() <= _TOO_FEW)


def _rewrite(tree: Tree, typical: np.ndarray, unlearned: np.ndarray, levels: Mapping[int, int]) -> None:
    kinds, features = numbers(tree["decision_type"]), numbers(tree["split_feature"])
    values, thresholds = typical[features], numbers(tree["threshold"], float)
    untaught = ((kinds & (ZERO_IS_MISSING | NAN_IS_MISSING) == 0) | unlearned[features]) & ~np.isnan(values)
    numeric = untaught & (kinds & CATEGORICAL == 0)
    kinds[numeric] = (NAN_IS_MISSING | MISSING_GOES_LEFT * (values <= thresholds))[numeric]
    for node in np.flatnonzero(untaught & ~numeric):
        if features[node] in levels:
            _send_right(tree, int(node), int(thresholds[node]), int(values[node]), levels[features[node]])
            kinds[node] |= NAN_IS_MISSING
    tree["decision_type"] = _joined(kinds.tolist())


def _send_right(tree: Tree, node: int, place: int, code: int, levels: int) -> None:
    """A missing category always goes right, so a split whose set holds this code is mirrored.

    `place` is the number of its set. A set is a stretch of 32-bit words, with a bit for each code that goes left.
    """
    bounds, words = numbers(tree["cat_boundaries"]), tree["cat_threshold"].split(" ")
    stretch = slice(bounds[place], bounds[place + 1])
    members = sum(int(word) << 32 * at for at, word in enumerate(words[stretch]))
    if not members >> code & 1:
        return
    others, length = ~members & (1 << levels) - 1, -(-levels // 32)
    words[stretch] = [str(others >> 32 * at & 0xFFFFFFFF) for at in range(length)]
    bounds[place + 1 :] += length - (stretch.stop - stretch.start)
    left, right = tree["left_child"].split(" "), tree["right_child"].split(" ")
    left[node], right[node] = right[node], left[node]
    changed = {
        "cat_boundaries": bounds.tolist(),
        "cat_threshold": words,
        "left_child": left,
        "right_child": right,
    }
    tree.update({name: _joined(values) for name, values in changed.items()})


def _joined(values: list) -> str:
    return " ".join(map(str, values))
