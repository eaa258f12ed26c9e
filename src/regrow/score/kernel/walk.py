"""The kernel for a few rows: one row goes down all the trees at once, a level at a time, with no branches."""

from typing import NamedTuple

import numpy as np

from regrow.score.kernel.masks import advance, cast, start_of
from regrow.score.nodes import Nodes
from regrow.score.text import ZERO
from regrow.system.kernels import Kernel

_SPLIT = np.dtype(
    [
        ("threshold", "f8"),
        ("input", "u4"),
        ("bits", "u4"),  # in the set of categories that go left
        ("first_bit", "i8"),
        ("children", "i4", 2),  # right, then left. An index, unlike a choice, is never compiled to a branch
    ]
)


class Paths(NamedTuple):
    features: np.ndarray  # those that some split reads. Each gives two inputs: NaN sent right, and left
    roots: np.ndarray
    splits: np.ndarray
    sets: np.ndarray  # bit sets of categories, each followed by a clear bit that stands for all other codes
    values: np.ndarray


def plan_paths(nodes: Nodes) -> Paths:
    used = np.bincount(nodes.feature) > 0
    bits = np.zeros(len(nodes.feature), np.int64)
    has_set = nodes.category_count > 0
    bits[has_set] = nodes.categories[np.cumsum(nodes.category_count)[has_set] - 1] + 1
    first_bit = np.where(has_set, np.cumsum(bits + has_set) - bits, 0)
    members = np.repeat(first_bit, nodes.category_count) + nodes.categories
    sets = np.zeros((bits + has_set).sum() // 64 + 1, np.int64)
    np.add.at(sets, members >> 6, 1 << (members & 63))

    splits = np.empty(len(nodes.feature), _SPLIT)
    splits["threshold"], splits["children"] = nodes.threshold, np.column_stack([nodes.right, nodes.left])
    splits["input"] = 2 * (np.cumsum(used) - 1)[nodes.feature] + nodes.missing_left
    splits["first_bit"], splits["bits"] = first_bit, bits
    return Paths(np.flatnonzero(used), nodes.roots.astype(np.int32), splits, sets, nodes.value)


def walk_area(paths: Paths) -> np.ndarray:
    return np.empty(4 * len(paths.features) + 2 * len(paths.roots))


@Kernel
def score_rows(matrix: np.ndarray, paths: Paths, trees: int, work: np.ndarray, out: np.ndarray) -> None:
    inputs = start_of(work)
    codes = cast(advance(inputs, 2 * len(paths.features)), np.int64)
    reached = cast(advance(codes, 2 * len(paths.features)), np.int32)
    walking, at = advance(reached, trees), advance(reached, 2 * trees)
    roots, sets, values = start_of(paths.roots), start_of(paths.sets), start_of(paths.values)
    columns, outputs = matrix.shape[1], out.shape[1]
    categorical = len(paths.sets) > 1 or sets[0] != 0
    for row in range(len(matrix)):
        for position in range(len(paths.features)):
            feature = paths.features[position]
            value = matrix[row, feature if feature < columns else feature - columns]
            if feature >= columns and abs(value) <= ZERO:
                value = np.nan
            inputs[2 * position] = value
            inputs[2 * position + 1] = value if value == value else -np.inf
            codes[2 * position] = codes[2 * position + 1] = np.int64(value if -1 < value < 2**32 else 2.0**32)

        count = 0
        for tree in range(trees):
            reached[tree] = at[count] = roots[tree]
            walking[count] = tree
            count += roots[tree] >= 0
        while count:
            for position in range(count):
                split = paths.splits[np.uint32(at[position])]
                goes_left = np.int64(inputs[split.input] <= split.threshold)
                if categorical:
                    bit = split.first_bit + min(codes[split.input], np.int64(split.bits))
                    goes_left |= (sets[bit >> 6] >> (bit & 63)) & 1
                at[position] = split.children[goes_left]
            # Drop the trees that are done. Inside the loop above, each tree would wait for the one before.
            still = 0
            for position in range(count):
                tree, node = walking[position], at[position]
                reached[tree] = at[still] = node
                walking[still] = tree
                still += node >= 0
            count = still

        for output in range(outputs):
            total = 0.0
            for tree in range(output, trees, outputs):
                total += values[~reached[tree]]
            out[row, output] = total
