"""LightGBM's text format, split into fields and checked before any native code reads it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from regrow.errors import DataError

Fields = dict[str, str]

# LightGBM reads any value this close to zero as zero. It is 1e-35 as a float32.
ZERO = 1.0000000180025095e-35

# The bits of a split's decision_type, and its values for a numeric split that takes zeros for missing.
CATEGORICAL, MISSING_GOES_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8
SPLITS_MISSING_ZEROS = (ZERO_IS_MISSING, ZERO_IS_MISSING | MISSING_GOES_LEFT)


@dataclass(frozen=True)
class ModelText:
    header: Fields
    trees: list[Fields]
    features: int
    outputs: int

    @property
    def linear(self) -> bool:
        return any(tree.get("is_linear") == "1" for tree in self.trees)

    @property
    def nodes(self) -> int:
        return sum(2 * int(tree["num_leaves"]) - 1 for tree in self.trees)


def text_of(model: Any) -> str:
    """The text of a Booster, of a fitted scikit-learn estimator of LightGBM's, or in a model file."""
    if isinstance(model, str | os.PathLike):
        try:
            return Path(model).read_text(encoding="utf-8", errors="replace")
        except OSError as error:
            raise DataError(f"Cannot read the model file {str(model)[:200]!r}: {error.strerror}.") from error
    booster = getattr(model, "booster_", model)
    if not hasattr(booster, "model_to_string"):
        raise DataError(
            f"This {type(model).__name__} is not a trained LightGBM model. "
            "Pass a Booster, a fitted estimator, or the path of a file from Booster.save_model."
        )
    return booster.model_to_string()


def parse_model(text: str) -> ModelText:
    body, end, _ = text.partition("\nend of trees")
    if not end:
        raise damaged("it has no line 'end of trees'")
    header, *trees = map(_fields, body.split("\nTree="))
    try:
        model = ModelText(
            header, trees, int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
        )
        if min(len(trees), model.features, model.outputs) < 1 or len(trees) % model.outputs:
            raise ValueError("it has no trees or no features, or not as many trees for each class")
        _check_trees(model)
    except KeyError as error:
        raise damaged(f"the field {error} is missing") from error
    except ValueError as error:
        raise damaged(str(error)) from error
    return model


def damaged(why: str) -> DataError:
    return DataError(f"This is not a whole LightGBM text model: {why}. Write it with Booster.save_model.")


def takes_zeros_for_missing(tree: Fields) -> bool:
    """No other decision_type has these digits, and looking for them is far quicker than parsing."""
    return any(str(kind) in tree.get("decision_type", "") for kind in SPLITS_MISSING_ZEROS)


def numbers(field: str, dtype: type = np.int64) -> np.ndarray:
    return np.fromstring(field, dtype, sep=" ")


def _fields(block: str) -> Fields:
    return dict(line.partition("=")[::2] for line in block.splitlines())


def _joined(trees: list[Fields], name: str, lengths: np.ndarray) -> np.ndarray:
    """One field of integers from all the trees, end to end."""
    _check_lengths(trees, name, lengths)
    values = numbers(" ".join(tree[name] for tree in trees))
    if len(values) != lengths.sum():
        raise ValueError(f"a tree's {name!r} has a gap")
    return values


def _check_lengths(trees: list[Fields], name: str, lengths: np.ndarray) -> None:
    if [tree[name].count(" ") + 1 for tree in trees] != lengths.tolist():
        raise ValueError(f"a tree's {name!r} has the wrong length")


def _check_trees(model: ModelText) -> None:
    """treelite follows the indexes in a model unchecked, so a damaged one would crash or hang it."""
    if min(int(tree["num_leaves"]) for tree in model.trees) < 1:
        raise ValueError("a tree has no leaves")
    trees = [tree for tree in model.trees if int(tree["num_leaves"]) > 1]
    if not trees:
        return
    splits = np.array([int(tree["num_leaves"]) - 1 for tree in trees])
    _check_lengths(trees, "leaf_value", splits + 1)
    _check_lengths(trees, "threshold", splits)
    features = _joined(trees, "split_feature", splits)
    if features.min() < 0 or features.max() >= model.features:
        raise ValueError("a split reads a feature that the model does not have")

    # Children count up from 1 for splits and down from -1 for leaves. Each must have exactly one parent.
    children = np.stack([_joined(trees, side, splits) for side in ("left_child", "right_child")])
    size = np.repeat(splits, splits)
    places = np.repeat(2 * np.cumsum(splits) - splits, splits) + children + (children < 0)
    in_range = (children >= -size - 1) & (children < size) & (children != 0)
    if not in_range.all() or np.bincount(places.ravel()).max() > 1:
        raise ValueError("the nodes of a tree do not form a tree")

    categorical = (_joined(trees, "decision_type", splits) & CATEGORICAL) != 0
    if categorical.any():
        _check_sets(trees, splits, categorical)


def _check_sets(trees: list[Fields], splits: np.ndarray, categorical: np.ndarray) -> None:
    """A categorical split's threshold is the number of its set, a stretch of the tree's `cat_threshold`."""
    sets = np.array([int(tree["num_cat"]) for tree in trees])
    thresholds = np.array(" ".join(tree["threshold"] for tree in trees).split(" "), object)
    chosen = thresholds[categorical].astype(np.float64)
    known = (chosen >= 0) & (chosen < np.repeat(sets, splits)[categorical])
    owners, lengths = [tree for tree in trees if int(tree["num_cat"])], sets[sets != 0] + 1
    bounds, ends = _joined(owners, "cat_boundaries", lengths), np.cumsum(lengths)
    if (
        not known.all()
        or bounds.min() < 0
        or not np.isin(np.flatnonzero(np.diff(bounds) < 0) + 1, ends).all()
    ):
        raise ValueError("a split names a set of categories that its tree does not have")
    _check_lengths(owners, "cat_threshold", bounds[ends - 1])
