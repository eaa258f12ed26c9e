"""A LightGBM model as a treelite model: the form that both back ends start from."""

import ctypes

import numpy as np
import treelite
from treelite.core import _LIB

from regrow.score.text import (
    NAN_IS_MISSING,
    SPLITS_MISSING_ZEROS,
    ZERO_IS_MISSING,
    Fields,
    ModelText,
    damaged,
    numbers,
    takes_zeros_for_missing,
)

_STRUCTURE = (
    *("num_leaves", "num_cat", "split_feature", "threshold", "decision_type"),
    *("left_child", "right_child", "leaf_value", "cat_boundaries", "cat_threshold"),
)


def to_treelite(model: ModelText, *, number_leaves: bool = False) -> treelite.Model:
    """The trees alone, to be summed: the link and a random forest's averaging are left to the caller.

    treelite has no `zero_as_missing`. If the model uses it, the result has twice the features: feature
    `features + i` stands for column `i` with its zeros turned into NaN.

    treelite also renumbers nodes. With `number_leaves`, a leaf's `data_count` is its index in LightGBM.
    """
    trees = [_without_missing_zeros(tree, model.features) for tree in model.trees]
    objective = f"multiclass num_class:{model.outputs}" if model.outputs > 1 else "regression"
    features = model.features * (1 if trees == model.trees else 2)
    lines = [f"num_class={model.outputs}", f"max_feature_idx={features - 1}", f"objective={objective}"]
    # treelite reads only as many entries as the tree has leaves, so one list serves trees of a like size.
    sizes = {int(tree["num_leaves"]).bit_length() for tree in trees}
    indexes = {size: " ".join(map(str, range(1 << size))) for size in sizes}
    kept = _STRUCTURE if number_leaves else (*_STRUCTURE, "leaf_count", "internal_count")
    for position, tree in enumerate(trees):
        lines.append(f"Tree={position}")
        lines.extend(f"{name}={tree[name]}" for name in kept if tree.get(name))
        if number_leaves:
            lines.append(f"leaf_count={indexes[int(tree['num_leaves']).bit_length()]}")
    return _load("\n".join(lines))


def _load(text: str) -> treelite.Model:
    """treelite's Python loaders want a file, or LightGBM imported. Its C API takes the text."""
    handle = ctypes.c_void_p()
    if _LIB.TreeliteLoadLightGBMModelFromString(text.encode(), b"{}", ctypes.byref(handle)):
        raise damaged(_LIB.TreeliteGetLastError().decode(errors="replace").splitlines()[0])
    return treelite.Model(handle=handle)


def _without_missing_zeros(tree: Fields, features: int) -> Fields:
    if not takes_zeros_for_missing(tree):
        return tree
    decisions = numbers(tree["decision_type"])
    moved = np.isin(decisions, SPLITS_MISSING_ZEROS)
    decisions[moved] += NAN_IS_MISSING - ZERO_IS_MISSING
    return tree | {
        "decision_type": " ".join(map(str, decisions.tolist())),
        "split_feature": " ".join(map(str, (numbers(tree["split_feature"]) + features * moved).tolist())),
    }
