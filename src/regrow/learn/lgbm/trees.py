"""Joining LightGBM models, and writing the result as text."""

from collections.abc import Mapping, Sequence

import numpy as np

from regrow.score.text import CATEGORICAL, ZERO_IS_MISSING, Fields, numbers, parse_model


def merge(
    texts: Sequence[str],
    weights: Sequence[float],
    init_scores: Mapping[int, float] = {},
    offset: np.ndarray | float = 0,
) -> tuple[Fields, list[Fields]]:
    """The header and trees of a model whose raw score is the weighted sum. All must have the same features and link.

    The rounds are interleaved and the first holds every initial score, so any number of first rounds is a valid
    model. `offset` is added to the initial scores, and `init_scores` replaces those of some outputs.
    """
    models = [parse_model(text) for text in texts]
    outputs = models[0].outputs
    entries: list[tuple[float, Fields, float, float]] = []
    totals = np.zeros(outputs) + offset
    for model, share in zip(models, weights, strict=True):
        # A random forest is a mean of trees, and each of them holds the initial score.
        first_trees = len(model.trees) if "average_output" in model.header else outputs
        weight = share / (first_trees // outputs)
        for index, tree in enumerate(model.trees):
            values = tree["internal_value"] or tree["leaf_value"]
            root = numbers(values, float)[0] if index < first_trees else 0
            totals[index % outputs] += weight * root
            entries.append((index // outputs / len(model.trees), tree, weight, -weight * root))
    entries.sort(key=lambda entry: entry[0])
    for index, (_, tree, weight, shift) in enumerate(entries):
        if index < outputs:
            shift += init_scores.get(index, totals[index])
        for name in ("leaf_value", "internal_value") if weight != 1 or shift else ():
            tree[name] = " ".join(map(repr, (numbers(tree[name], float) * weight + shift).tolist()))
    return models[0].header, [tree for _, tree, _, _ in entries]


def write_model(header: Fields, trees: Sequence[Fields]) -> str:
    blocks = [f"Tree={index}\n{_lines(tree)}\n\n" for index, tree in enumerate(trees)]
    header = header | {"tree_sizes": " ".join(str(len(block)) for block in blocks)}
    return f"tree\n{_lines(header)}\n{''.join(blocks)}end of trees\n\npandas_categorical:null\n"


def is_monotone(tree: Fields, feature: int, direction: int) -> bool:
    """Whether each split on the feature has all its lower leaves on one side, as LightGBM's constraint requires."""
    if int(tree["num_leaves"]) == 1:
        return True
    leaves = direction * numbers(tree["leaf_value"], float)
    ranges = {~index: (value, value) for index, value in enumerate(leaves)}
    features, kinds, lefts, rights = (
        numbers(tree[name]).tolist()
        for name in ("split_feature", "decision_type", "left_child", "right_child")
    )
    for node in reversed(range(len(features))):  # LightGBM numbers a split after its parent.
        left, right = ranges[lefts[node]], ranges[rights[node]]
        is_ordered = left[1] <= right[0] and not kinds[node] & (CATEGORICAL | ZERO_IS_MISSING)
        if features[node] == feature and not is_ordered:
            return False
        ranges[node] = min(left[0], right[0]), max(left[1], right[1])
    return True


def _lines(fields: Fields) -> str:
    """Leaves out the lines that had no value: the titles, and the flag that marks a random forest."""
    names = (name for name in fields if name.isidentifier() and name not in ("tree", "average_output"))
    return "".join(f"{name}={fields[name]}\n" for name in names)
