"""The nodes of a model, checked, as flat arrays over all its trees."""

from dataclasses import dataclass

import numpy as np

from regrow.score.text import (
    CATEGORICAL,
    MISSING_GOES_LEFT,
    NAN_IS_MISSING,
    ZERO,
    ZERO_IS_MISSING,
    Fields,
    ModelText,
    numbers,
    reading_fields,
)


@dataclass(frozen=True)
class Nodes:
    """Splits and leaves are numbered apart, tree after tree. A child or root `n < 0` is the leaf `~n`."""

    roots: np.ndarray
    # One entry for each split:
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray  # `features + i` is column `i` with its zeros read as missing
    threshold: np.ndarray  # at most this goes left; NaN in a categorical split
    missing_left: np.ndarray
    category_count: np.ndarray
    # The codes that go left, ascending, split after split:
    categories: np.ndarray
    # One entry for each leaf:
    value: np.ndarray
    index: np.ndarray  # LightGBM's number for it within its tree


@reading_fields()
def read_nodes(model: ModelText) -> Nodes:
    """DataError if the model is damaged. Native code follows a model's indexes without checking them."""
    leaves = np.array([int(tree["num_leaves"]) for tree in model.trees])
    value = _joined(model.trees, "leaf_value", leaves, np.float64)
    splits = leaves - 1
    roots, left, right = _children(model.trees, splits)
    feature = _joined(model.trees, "split_feature", splits)
    if ((feature < 0) | (feature >= model.features)).any():
        raise ValueError("a split reads a feature that the model does not have")

    decision = _joined(model.trees, "decision_type", splits)
    threshold = _joined(model.trees, "threshold", splits, np.float64)
    categorical = (decision & CATEGORICAL) != 0
    category_count, categories = _categories(model.trees, splits, categorical, threshold)
    threshold[categorical] = np.nan

    missing = np.where(categorical, 0, decision & (ZERO_IS_MISSING | NAN_IS_MISSING))
    has_default = (missing == ZERO_IS_MISSING) | (missing == NAN_IS_MISSING)
    # A split with no default direction reads NaN as zero.
    missing_left = np.where(has_default, (decision & MISSING_GOES_LEFT) != 0, threshold >= 0)
    # Moving a threshold out of the range that LightGBM reads as zero saves rounding every value.
    near_zero = (threshold >= -ZERO) & (threshold < ZERO)
    threshold[near_zero] = np.where(threshold[near_zero] < 0, np.nextafter(-ZERO, -1), ZERO)
    return Nodes(
        roots=roots,
        left=left,
        right=right,
        feature=feature + model.features * (missing == ZERO_IS_MISSING),
        threshold=threshold,
        missing_left=missing_left,
        category_count=category_count,
        categories=categories,
        value=value,
        index=_ranges(leaves).astype(np.int32),
    )


def _children(trees: list[Fields], splits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The roots, and each split's left and right child, numbered over all the trees."""
    children = np.stack([_joined(trees, side, splits) for side in ("left_child", "right_child")])
    size = np.repeat(splits, splits)
    in_range = (children >= -size - 1) & (children < size) & (children != 0)
    first_split, first_leaf = _starts(splits), _starts(splits + 1)
    children += np.where(children < 0, -np.repeat(first_leaf, splits), np.repeat(first_split, splits))
    roots = np.where(splits > 0, first_split, ~first_leaf)

    reached = 0
    if in_range.all() and np.bincount(children.ravel() + len(size) + len(trees)).max(initial=0) <= 1:
        level = roots  # No node has two parents, so this walk ends.
        while len(level := level[level >= 0]):
            reached += len(level)
            level = children[:, level].ravel()
    if reached < len(size):
        raise ValueError("the nodes of a tree do not form a tree")
    return roots, children[0], children[1]


def _categories(
    trees: list[Fields], splits: np.ndarray, categorical: np.ndarray, threshold: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many codes each split sends left, and those codes.

    A categorical split's threshold is the number of its set. `cat_boundaries` says which of the tree's 32-bit
    words in `cat_threshold` belong to each set, and a word has one bit for each code.
    """
    sets = np.array([int(tree["num_cat"]) for tree in trees])
    tree_of, chosen = np.repeat(np.arange(len(trees)), splits)[categorical], threshold[categorical]
    lengths = np.where(sets > 0, sets + 1, 0)
    bounds = _joined(trees, "cat_boundaries", lengths)
    rising = (np.diff(bounds, prepend=0) >= 0) | (_ranges(lengths) == 0)
    if not (((chosen >= 0) & (chosen < sets[tree_of])).all() and (rising & (bounds >= 0)).all()):
        raise ValueError("a split names a set of categories that its tree does not have")
    tree_words = np.zeros(len(trees), np.int64)
    tree_words[sets > 0] = bounds[np.cumsum(lengths)[sets > 0] - 1]
    words = _joined(trees, "cat_threshold", tree_words).astype("<u4")

    bound = _starts(lengths)[tree_of] + chosen.astype(np.int64)
    set_words = bounds[bound + 1] - bounds[bound]
    word_in_set = _ranges(set_words)
    used = words[np.repeat(_starts(tree_words)[tree_of] + bounds[bound], set_words) + word_in_set]
    bits = np.flatnonzero(np.unpackbits(used.view(np.uint8), bitorder="little").view(bool))
    split_of = np.repeat(np.flatnonzero(categorical), set_words)[bits >> 5]
    return np.bincount(split_of, minlength=len(categorical)), 32 * word_in_set[bits >> 5] + (bits & 31)


def _joined(trees: list[Fields], name: str, lengths: np.ndarray, dtype: type = np.int64) -> np.ndarray:
    """One field of all the trees, end to end. A tree whose length is 0 does not need the field."""
    fields = [tree[name] for tree, length in zip(trees, lengths.tolist(), strict=True) if length]
    if [field.count(" ") + 1 for field in fields] != lengths[lengths > 0].tolist():
        raise ValueError(f"a tree's {name!r} has the wrong length")
    values = numbers(" ".join(fields), dtype)
    if len(values) != lengths.sum():
        raise ValueError(f"a tree's {name!r} has a gap")
    return values


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def _ranges(lengths: np.ndarray) -> np.ndarray:
    """`range(length)` for each length, end to end."""
    return np.arange(lengths.sum()) - np.repeat(_starts(lengths), lengths)
