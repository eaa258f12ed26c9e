"""The distinct questions that a forest asks of a row, laid out so that a block can answer each once.

The basic question is a cut: "is this feature above this value, or NaN?". Every other question is the
exclusive or of a few cuts. A split that sends NaN left combines its cut with the cut at infinity, which
only NaN passes. A category combines the cuts on either side of its code, and a set combines its categories.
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
_CELLS_FOR_A_CUT = 12  # at most, and at least half that

FEATURE = np.dtype(
    [
        ("column", "i8"),
        ("zero_is_missing", "i8"),
        ("first_cut", "i8"),
        ("cuts", "i8"),
        ("first_padded", "i8"),
        # The look-up: a grid over the values' keys, then a binary search that starts with `step`.
        ("bias", "f8"),
        ("low", "i8"),
        ("high", "i8"),
        ("shift", "i8"),
        ("first_cell", "i8"),
        ("step", "i8"),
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
    member_feature = np.repeat(nodes.feature, nodes.category_count)
    categories, member = np.unique(member_feature << 32 | nodes.categories, return_inverse=True)
    code_feature, codes = np.divmod(categories, 1 << 32)
    asked = [
        (nodes.feature[numeric], nodes.threshold[numeric]),
        (nodes.feature[missing_left], np.full(len(missing_left), np.inf)),
        # LightGBM truncates towards zero, so code 0 covers everything between -1 and 1.
        (code_feature, np.where(codes == 0, -1.0, np.nextafter(codes, 0))),
        (code_feature, np.nextafter(codes + 1, 0)),
    ]
    features, values = map(np.concatenate, zip(*asked, strict=True))
    distinct, value_rank = np.unique(values, return_inverse=True)
    keys, cut = np.unique(features * len(distinct) + value_rank, return_inverse=True)
    own_cut, nan_cut, below, above, _ = np.split(cut + FIRST_CUT, np.cumsum([len(part) for part, _ in asked]))

    first_combination = FIRST_CUT + len(keys)
    groups: list[np.ndarray] = []

    def combine(terms: np.ndarray) -> np.ndarray:
        """Combinations of one length go together: that finds repeats, and keeps loops regular."""
        first = first_combination + sum(map(len, groups))
        group, position = _distinct_rows(terms)
        groups.append(group)
        return first + position

    answer = np.full(len(nodes.feature), EVERY_ROW)
    answer[numeric] = own_cut
    answer[missing_left] = combine(np.column_stack([answer[missing_left], nan_cut]))
    members = combine(np.column_stack([below, above]))[member]
    first_member = np.cumsum(nodes.category_count) - nodes.category_count
    for length in np.unique(nodes.category_count[nodes.category_count > 0]):
        splits = np.flatnonzero(nodes.category_count == length)
        inside = members[first_member[splits, None] + np.arange(length)]
        answer[splits] = combine(np.column_stack([np.full(len(splits), EVERY_ROW), inside]))

    cut_feature, cut_rank = np.divmod(keys, max(len(distinct), 1))
    questions = Questions(
        *_plan_features(cut_feature, distinct[cut_rank], columns),
        groups=np.array([group.shape for group in groups]),
        terms=(np.concatenate([group.ravel() for group in groups]) * MASK_BYTES).astype(np.uint32),
        first_combination=first_combination,
        masks=first_combination + sum(map(len, groups)),
    )
    return questions, answer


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
    features = np.zeros(len(used), FEATURE)
    features["zero_is_missing"], features["column"] = np.divmod(used, columns)
    features["first_cut"], features["cuts"] = FIRST_CUT + first_cut, counts
    grids, first_cell = [np.empty(0, np.int64)], 0
    for position in np.flatnonzero(counts > MOST_COMPARED):
        features[position]["first_cell"] = first_cell
        grids.append(_plan_grid(features[position], cuts[first_cut[position] :][: counts[position]]))
        first_cell += len(grids[-1])
    padding = 2 * features["step"]
    features["first_padded"] = first_cut + np.cumsum(padding) - padding
    padded = np.insert(cuts, np.repeat(first_cut + counts, padding), np.inf)
    return features, padded, np.concatenate(grids).astype(np.uint32)


def _plan_grid(feature: np.void, cuts: np.ndarray) -> np.ndarray:
    """Fill in the feature's look-up, and return its cells.

    A value's key is the bit pattern of `abs(value) + bias` as a float32, counted from that of `bias`, with
    the value's sign. Keys never fall as values rise. They are even near zero and logarithmic beyond `bias`,
    so the cuts of plain and of skewed features alike spread over the grid. The kernel does the same sums.
    """
    with np.errstate(over="ignore"):
        bias = np.float32(min(np.sort(np.abs(cuts))[len(cuts) // 4], 1e30))
        keys = (np.abs(cuts).astype(np.float32) + bias).view(np.int32).astype(np.int64) - bias.view(np.int32)
    keys = np.where(cuts < 0, -keys, keys)
    low, high = keys[1], keys[-2]  # the outermost cuts are often infinite
    shift = int((high - low) // (_CELLS_FOR_A_CUT * len(cuts))).bit_length()
    crowd = np.bincount((np.clip(keys, low, high) >> shift) - (low >> shift))
    feature["bias"], feature["low"], feature["high"], feature["shift"] = bias, low, high, shift
    feature["step"] = 1 << (int(crowd.max()).bit_length() - 1)
    return np.concatenate([[0], np.cumsum(crowd)])  # the extra, last cell is NaN's
