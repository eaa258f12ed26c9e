"""Joining several LightGBM models into one, on their text."""

import math
from collections.abc import Callable, Mapping, Sequence

import lightgbm as lgb
import numpy as np

from regrow.score.text import CATEGORICAL, ZERO_IS_MISSING, numbers

Tree = dict[str, str]


def count_nodes(booster: lgb.Booster) -> int:
    """Splits plus leaves."""
    return 2 * int(booster.feature_importance("split").sum()) + booster.num_trees()


def merge(
    texts: Sequence[str],
    weights: Sequence[float],
    starts: Mapping[int, float] = {},
    offset: np.ndarray | float = 0,
    objective: str | None = None,
) -> str:
    """One model whose raw score is the weighted sum of theirs. They must share their features and link.

    Rounds are interleaved and the first carries every starting score, so that any number of first rounds
    is a sound model. `starts` replaces the starting score of the outputs that it names; `offset` adds to it.
    """
    header = _header(texts[0])
    outputs = int(header["num_tree_per_iteration"])
    if objective:
        options = {"binary": " sigmoid:1", "multiclass": f" num_class:{outputs}"}
        header["objective"] = objective + options.get(objective, "")
    placed: list[tuple[float, Tree, float, float]] = []
    totals = np.zeros(outputs) + offset
    for text, share in zip(texts, weights, strict=True):
        trees = _trees(text)
        # A random forest is a mean of trees that each carry the starting score.
        starting = len(trees) if "\naverage_output\n" in text else outputs
        weight = share / (starting // outputs)
        for place, tree in enumerate(trees):
            start = (
                float((tree["internal_value"] or tree["leaf_value"]).split()[0]) if place < starting else 0
            )
            totals[place % outputs] += weight * start
            placed.append((place // outputs / len(trees), tree, weight, -weight * start))
    placed.sort(key=lambda entry: entry[0])
    for place, (_, tree, weight, shift) in enumerate(placed):
        if place < outputs:
            shift += starts.get(place, totals[place])
        for name in ("leaf_value", "internal_value") if weight != 1 or shift else ():
            tree[name] = " ".join(
                [repr(float(value) * weight + float(shift)) for value in tree[name].split()]
            )
    return _model(header, [tree for _, tree, _, _ in placed])


def extend(base: str, added: str) -> str:
    """The trees of one model, unchanged, and then those of another."""
    return _model(_header(added), [*_trees(base), *_trees(added)])


def edited(text: str, edit: Callable[[list[Tree]], None]) -> str:
    """The model after `edit` has changed the fields of its trees."""
    trees = _trees(text)
    edit(trees)
    return _model(_header(text), trees)


def is_monotone(tree: Tree, feature: int, direction: int) -> bool:
    """Whether each split on the feature has all its lower leaves on one side, as LightGBM's constraint has it."""
    if int(tree["num_leaves"]) == 1:
        return True
    leaves = direction * numbers(tree["leaf_value"], float)
    ranges = {~place: (value, value) for place, value in enumerate(leaves)}
    features, kinds, lefts, rights = (
        numbers(tree[name]).tolist()
        for name in ("split_feature", "decision_type", "left_child", "right_child")
    )
    for node in reversed(range(len(features))):  # LightGBM numbers a split after its parent.
        left, right = ranges[lefts[node]], ranges[rights[node]]
        if features[node] == feature and (
            left[1] > right[0] or kinds[node] & (CATEGORICAL | ZERO_IS_MISSING)
        ):
            return False
        ranges[node] = min(left[0], right[0]), max(left[1], right[1])
    return True


def starts_of_absent_classes(target: np.ndarray, outputs: int) -> dict[int, float]:
    """LightGBM gives a class with no rows odds of 1e-15, so one such row would swamp any log loss."""
    if outputs == 1:
        return {}
    absent = np.flatnonzero(np.bincount(target.astype(np.intp), minlength=outputs) == 0)
    return dict.fromkeys(absent.tolist(), math.log(0.5 / len(target)))


def _header(text: str) -> Tree:
    return _fields(text[: text.index("\nTree=")].removeprefix("tree\n"))


def _trees(text: str) -> list[Tree]:
    return [_fields(block) for block in text[: text.index("end of trees")].split("\nTree=")[1:]]


def _model(header: Tree, trees: Sequence[Tree]) -> str:
    blocks = [f"Tree={place}\n{_text(tree)}\n\n" for place, tree in enumerate(trees)]
    header = header | {"tree_sizes": " ".join(str(len(block)) for block in blocks)}
    return f"tree\n{_text(header)}\n{''.join(blocks)}end of trees\n\npandas_categorical:null\n"


def _fields(block: str) -> Tree:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)


def _text(fields: Tree) -> str:
    return "".join(f"{name}={value}\n" for name, value in fields.items())
