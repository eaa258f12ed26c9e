"""A LightGBM model as the treelite model that tl2cgen reads."""

import struct
import tempfile
from pathlib import Path

import numpy as np
import treelite

from regrow.errors import DataError
from regrow.score.nodes import read_nodes
from regrow.score.text import MISSING_GOES_LEFT, NAN_IS_MISSING, ZERO_IS_MISSING, Fields, ModelText, numbers

_KEPT_FIELDS = (
    *("num_leaves", "num_cat", "split_feature", "threshold", "decision_type", "left_child", "right_child"),
    *("leaf_value", "cat_boundaries", "cat_threshold", "leaf_count", "internal_count"),
)


def to_treelite(model: ModelText) -> treelite.Model:
    """The trees alone, to be summed. The caller applies the link and a random forest's averaging.

    treelite has no `zero_as_missing`. If the model uses it, the result has twice the features: feature
    `features + i` stands for column `i` with its zeros turned into NaN.
    """
    nodes = read_nodes(model)  # treelite does not check a model's indexes, so a damaged model would crash it
    trees, features = model.trees, model.features
    if (nodes.feature >= features).any():
        trees, features = [_without_missing_zeros(tree, features) for tree in trees], 2 * features
    objective = f"multiclass num_class:{model.outputs}" if model.outputs > 1 else "regression"
    lines = [f"num_class={model.outputs}", f"max_feature_idx={features - 1}", f"objective={objective}"]
    for index, tree in enumerate(trees):
        lines += [f"Tree={index}", *(f"{name}={tree[name]}" for name in _KEPT_FIELDS if tree.get(name))]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.txt")
        path.write_text("\n".join(lines), encoding="utf-8")
        try:
            return _labelled_as_4_1(treelite.frontend.load_lightgbm_model(path))
        except treelite.TreeliteError as error:
            raise DataError(f"treelite cannot read the model: {str(error).splitlines()[0]!r}.") from error


def _labelled_as_4_1(model: treelite.Model) -> treelite.Model:
    """The treelite 4.1 inside tl2cgen reads any 4.x checkpoint, but prints a notice about a newer one.

    A checkpoint that does not start with this treelite's version is left as it is.
    """
    checkpoint, (major, minor) = model.serialize_bytes(), map(int, treelite.__version__.split(".")[:2])
    if major == 4 and checkpoint.startswith(struct.pack("=2i", major, minor)):
        model.serialize_bytes = lambda: struct.pack("=3i", 4, 1, 0) + checkpoint[12:]  # type: ignore[method-assign]
    return model


def _without_missing_zeros(tree: Fields, features: int) -> Fields:
    if int(tree["num_leaves"]) == 1:
        return tree
    decisions = numbers(tree["decision_type"])
    moved = np.isin(decisions, (ZERO_IS_MISSING, ZERO_IS_MISSING | MISSING_GOES_LEFT))
    decisions[moved] += NAN_IS_MISSING - ZERO_IS_MISSING
    return tree | {
        "decision_type": " ".join(map(str, decisions.tolist())),
        "split_feature": " ".join(map(str, (numbers(tree["split_feature"]) + features * moved).tolist())),
    }
