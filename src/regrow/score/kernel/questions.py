"""The distinct questions that a forest asks of a row, laid out so that a block can answer each once.

The basic question is a cut: "is this feature above this value, or NaN?". Every other question is the
exclusive or of a few cuts. A split that sends NaN left combines its cut with the cut at infinity, which
only NaN passes. A set of categories combines the cuts on either side of each run of codes.
"""

from typing import NamedTuple

import numpy as np

from regrow.score.kernel.masks import MASK_BYTES
from regrow.score.nodes import Nodes

# Mask 0 of a block's answers holds every row. The cuts follow, then the combinations.
EVERY_ROW = 0
FIRST_CUT = 1

# With more cuts than this, looking each value up beats comparing it with every cut.
MOST_COMPARED = 16
_CELLS_FOR_A_CUT = 8

FEATURE = np.dtype(
    [
        ("column", "i8"),
        ("zero_is_missing", "i8"),
        ("first_cut", "i8"),
        ("cuts", "i8"),
        # The look-up: an even grid of cells from `low` up, then a binary search that starts with `step`.
        ("first_cell", "i8"),
        ("cells", "i8"),
        ("low", "f8"),
        ("scale", "f8"),
        ("step", "i8"),
        ("first_padded", "i8"),
    ]
)


class Questions(NamedTuple):
    features: np.ndarray
    cuts: np.ndarray  # for each feature, ascending, then padded with infinity for the search to run into
    cells: np.ndarray  # for each cell of each grid: how many of the feature's cuts lie below it
    groups: np.ndarray  # rows of (combinations, terms in each)
    terms: np.ndarray  # byte offsets of the masks to combine
    first_combination: int
    masks: int


def plan_questions(nodes: Nodes, columns: int) -> tuple[Questions, np.ndarray]:
    """The questions, and for each split the mask that will hold the rows that it sends right."""
    numeric = np.flatnonzero(~np.isnan(nodes.threshold))
    missing_left = numeric[nodes.missing_left[numeric]]
    edge_split, edge_value = _category_edges(nodes)
    asking = np.concatenate([numeric, missing_left, edge_split])
    values = np.concatenate([nodes.threshold[numeric], np.full(len(missing_left), np.inf), edge_value])

    distinct, value_rank = np.unique(values, return_inverse=True)
    keys, cut = np.unique(nodes.feature[asking] * len(distinct) + value_rank, return_inverse=True)
    own_cut, nan_cut, edge_cut = np.split(cut + FIRST_CUT, [len(numeric), len(numeric) + len(missing_left)])
    answer = np.full(len(nodes.feature), EVERY_ROW)
    answer[numeric] = own_cut

    # Combinations of one length go together: that finds the repeats, and keeps the kernel's loops regular.
    lists = [(missing_left, np.stack([answer[missing_left], nan_cut], axis=1))]
    edges = np.bincount(edge_split, minlength=len(answer))
    first_edge = np.cumsum(edges) - edges
    for length in np.unique(edges[edges > 0]):
        splits = np.flatnonzero(edges == length)
        inside = edge_cut[first_edge[splits, None] + np.arange(length)]
        lists.append((splits, np.column_stack([inside, np.full(len(splits), EVERY_ROW)])))
    masks = first_combination = FIRST_CUT + len(keys)
    groups = []
    for splits, terms in lists:
        group, position = _distinct_rows(terms)
        answer[splits] = masks + position
        masks += len(group)
        groups.append(group)

    cut_feature, cut_rank = np.divmod(keys, max(len(distinct), 1))
    questions = Questions(
        *_plan_features(cut_feature, distinct[cut_rank], columns),
        groups=np.array([group.shape for group in groups]),
        terms=(np.concatenate([group.ravel() for group in groups]) * MASK_BYTES).astype(np.uint32),
        first_combination=first_combination,
        masks=masks,
    )
    return questions, answer


def _category_edges(nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
    """The cuts just below and at the top of each run of codes, with their splits, in the order of splits."""
    split = np.repeat(np.arange(len(nodes.feature)), nodes.category_count)
    codes = nodes.categories
    apart = np.ones(len(codes) + 1, bool)
    apart[1:-1] = (np.diff(codes) != 1) | (np.diff(split) != 0)
    bounds = np.column_stack([codes[apart[:-1]], codes[apart[1:]] + 1]).ravel().astype(np.float64)
    # LightGBM truncates towards zero, so code 0 covers everything between -1 and 1.
    return np.repeat(split[apart[:-1]], 2), np.where(bounds == 0, -1.0, np.nextafter(bounds, 0))


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort(rows.T)
    rows = rows[order]
    new = np.ones(len(rows), bool)
    new[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    position = np.empty(len(rows), np.int64)
    position[order] = np.cumsum(new) - 1
    return rows[new], position


def _plan_features(
    cut_feature: np.ndarray, cuts: np.ndarray, columns: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    used, first_cut, counts = np.unique(cut_feature, return_index=True, return_counts=True)
    records, padded, grids = [], [np.empty(0)], [np.empty(0, np.int64)]
    first_cell = first_padded = 0
    for feature, first, count in zip(used.tolist(), first_cut.tolist(), counts.tolist(), strict=True):
        own = cuts[first : first + count]
        low, scale, step, grid = _plan_grid(own) if count > MOST_COMPARED else (0.0, 0.0, 0, grids[0])
        source = (feature % columns, feature >= columns)
        records.append(
            (*source, FIRST_CUT + first, count, first_cell, len(grid), low, scale, step, first_padded)
        )
        padded += [own, np.full(2 * step, np.inf)]
        grids.append(grid)
        first_cell += len(grid)
        first_padded += count + 2 * step
    return np.array(records, FEATURE), np.concatenate(padded), np.concatenate(grids).astype(np.uint32)


def _plan_grid(cuts: np.ndarray) -> tuple[float, float, int, np.ndarray]:
    """The kernel finds a value's cell with this same arithmetic, so rounding cannot reorder the two."""
    cells = _CELLS_FOR_A_CUT * len(cuts)
    ordinary = cuts[np.abs(cuts) < 1e299]
    low, high = (ordinary[0], ordinary[-1]) if len(ordinary) > 1 else (0.0, 1.0)
    scale = cells / (high - low)
    with np.errstate(over="ignore"):
        cell = np.clip((cuts - low) * scale, 0, cells - 1).astype(np.int64)
    crowd = np.bincount(cell, minlength=cells)
    step = 1 << (int(crowd.max()).bit_length() - 1)
    return low, scale, step, np.concatenate([[0], np.cumsum(crowd)])  # the extra, last cell is NaN's
