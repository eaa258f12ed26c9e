"""A forest as the block kernel reads it.

Put a tree's leaves in order from left to right, and call the gap before leaf `k` fence `k`. Each split owns
the one fence between its two subtrees. The rows that end up beyond it are those beyond the fence on the
subtree's right, and those beyond the fence on its left that the split sends right. So a split is one step:

    beyond[own] = beyond[right] | (beyond[left] & answer)
"""

from typing import NamedTuple

import numpy as np

from regrow.score.kernel.masks import MASK_BYTES
from regrow.score.kernel.permutes import MOST_SLOTS
from regrow.score.nodes import Nodes

_STRETCH_LEAVES = 128

TREE = np.dtype([("first_step", "i8"), ("leaves", "i8"), ("first_slot", "i8")])


class Program(NamedTuple):
    trees: np.ndarray
    steps: np.ndarray  # byte offsets: (answer, left fence, right fence, own fence), parents before children
    # Slots, a power of two for each tree, found by the Gray code of a leaf's position in the order:
    values: np.ndarray
    indexes: np.ndarray
    most_leaves: int


def plan_program(nodes: Nodes, answer: np.ndarray) -> Program:
    """Works through all the trees at once, a level at a time."""
    splits, leaves = len(nodes.left), len(nodes.value)
    # Arrays over all nodes hold the splits first and the leaves backwards, so a leaf's `~n` indexes them too.
    levels = []
    level = nodes.roots
    while len(level := level[level >= 0]):
        levels.append(level)
        level = np.concatenate([nodes.left[level], nodes.right[level]])
    width = np.ones(splits + leaves, np.int64)
    for level in reversed(levels):
        width[level] = width[nodes.left[level]] + width[nodes.right[level]]
    position = np.zeros(splits + leaves, np.int64)  # of the node's leftmost leaf
    for level in levels:
        position[nodes.left[level]] = position[level]
        position[nodes.right[level]] = position[level] + width[nodes.left[level]]

    sizes = width[nodes.roots]
    slots = 1 << np.frexp(sizes - 1)[1].astype(np.int64)
    trees = np.empty(len(sizes), TREE)
    trees["leaves"] = sizes
    trees["first_step"] = np.cumsum(sizes - 1) - (sizes - 1)
    trees["first_slot"] = np.cumsum(slots) - slots

    # Level by level, so that a step seldom waits for the one before it, but one stretch of a large tree
    # after another, so that the fences in use stay in the L1 cache. No child lies left of its parent.
    order = np.concatenate([np.empty(0, np.int64), *levels])
    stretch = np.repeat(trees["first_slot"], sizes - 1) + position[:splits] // _STRETCH_LEAVES
    order = order[np.argsort(stretch[order], kind="stable")]
    steps = np.column_stack(
        [answer[order], position[order], (position + width)[order], position[nodes.right[order]]]
    )

    leaf_position = position[splits:][::-1]
    slot = np.repeat(trees["first_slot"], sizes) + (leaf_position ^ (leaf_position >> 1))
    values, indexes = np.zeros(slots.sum() + MOST_SLOTS), np.zeros(slots.sum(), np.int32)
    values[slot], indexes[slot] = nodes.value, nodes.index
    return Program(trees, (steps * MASK_BYTES).astype(np.uint32), values, indexes, int(sizes.max()))
