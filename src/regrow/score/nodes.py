"""The nodes of a treelite model, as flat arrays over all its trees."""

import struct
from dataclasses import dataclass

import numpy as np
import treelite

from regrow.score.text import ZERO

# The arrays of one tree in treelite's checkpoint format, version 4, in order. Each follows its length.
_ARRAYS = {
    "node_type": "i1",
    "cleft": "i4",
    "cright": "i4",
    "split_index": "i4",
    "default_left": "?",
    "leaf_value": "f8",
    "threshold": "f8",
    "cmp": "i1",
    "category_list_right_child": "?",
    "leaf_vector": "f8",
    "leaf_vector_begin": "i8",
    "leaf_vector_end": "i8",
    "category_list": "u4",
    "category_list_begin": "i8",
    "category_list_end": "i8",
    "data_count": "i8",
    "data_count_present": "?",
    "sum_hess": "f8",
    "sum_hess_present": "?",
    "gain": "f8",
    "gain_present": "?",
}
_LEAF, _CATEGORICAL = 0, 2


@dataclass(frozen=True)
class Nodes:
    """Splits and leaves are numbered apart, tree after tree. A child or root `n < 0` is the leaf `~n`."""

    roots: np.ndarray
    # One entry for each split:
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray  # at most this goes left; NaN in a categorical split
    missing_left: np.ndarray
    category_count: np.ndarray
    # The codes that go left, ascending, split after split:
    categories: np.ndarray
    # One entry for each leaf:
    value: np.ndarray
    index: np.ndarray  # LightGBM's number for it within its tree


def read_nodes(model: treelite.Model) -> Nodes:
    """`model` comes from `to_treelite(..., number_leaves=True)`."""
    sizes, arrays = _read_checkpoint(model)
    starts = np.cumsum(sizes) - sizes
    is_leaf = arrays["node_type"] == _LEAF
    leaves, splits = np.flatnonzero(is_leaf), np.flatnonzero(~is_leaf)
    number = np.empty(len(is_leaf), np.int64)
    number[leaves], number[splits] = ~np.arange(len(leaves)), np.arange(len(splits))
    start = np.repeat(starts, sizes // 2)

    categorical = arrays["node_type"][splits] == _CATEGORICAL
    threshold = np.where(categorical, np.nan, arrays["threshold"][splits])
    # Moving a threshold out of the band that LightGBM reads as zero saves rounding every value.
    in_band = (threshold >= -ZERO) & (threshold < ZERO)
    threshold[in_band] = np.where(threshold[in_band] < 0, np.nextafter(-ZERO, -1), ZERO)
    return Nodes(
        roots=number[starts],
        left=number[start + arrays["cleft"][splits]],
        right=number[start + arrays["cright"][splits]],
        feature=arrays["split_index"][splits].astype(np.int64),
        threshold=threshold,
        missing_left=arrays["default_left"][splits],
        category_count=(arrays["category_list_end"][splits] - arrays["category_list_begin"][splits]),
        categories=arrays["category_list"].astype(np.int64),
        value=arrays["leaf_value"][leaves],
        index=arrays["data_count"][leaves].astype(np.int32),
    )


def _read_checkpoint(model: treelite.Model) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each tree's node count, and its arrays end to end. Many times faster than treelite's accessors."""
    data = memoryview(model.serialize_bytes())
    length_at = struct.Struct("=Q").unpack_from
    at = 32  # versions, types, counts and flags
    for width, gap in ((4, 0), (4, 0), (4, 0), (4, 0), (1, 8), (8, 0), (1, 4)):  # header arrays, and scalars
        at += 8 + width * length_at(data, at)[0] + gap
    widths = [np.dtype(kind).itemsize for kind in _ARRAYS.values()]
    pieces: list[list[memoryview]] = [[] for _ in _ARRAYS]
    for _ in range(model.num_tree):
        at += 5  # the node count and a flag
        for width, found in zip(widths, pieces, strict=True):
            end = at + 8 + width * length_at(data, at)[0]
            found.append(data[at + 8 : end])
            at = end
        at += 8  # two counts of optional fields
    if at != len(data):
        raise RuntimeError(
            f"treelite {treelite.__version__} writes a checkpoint format that regrow cannot read"
        )
    arrays = {
        name: np.frombuffer(b"".join(found), kind)
        for (name, kind), found in zip(_ARRAYS.items(), pieces, strict=True)
    }
    return np.array([len(node_types) for node_types in pieces[0]]), arrays
