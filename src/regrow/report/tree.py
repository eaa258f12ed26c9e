"""One tree of a model, in the user's own column and category names."""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from regrow.errors import SpecError
from regrow.report.html.markup import shortened
from regrow.report.wording import class_name, shown
from regrow.score.bundle import Bundle
from regrow.score.text import (
    CATEGORICAL,
    MISSING_GOES_LEFT,
    NAN_IS_MISSING,
    ZERO,
    Fields,
    numbers,
)
from regrow.tables.schema.encoding_features import Feature, Plain, TargetEncoding

_ANY_VALUE = 1e299
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_NAMED_CATEGORIES, _NAME_WIDTH = 3, 150


@dataclass(frozen=True)
class Node:
    lines: tuple[str, str]
    change: float | None
    """For a leaf, how much it adds to the raw score beyond the tree's average."""
    parent: int | None
    answer: str
    """The parent's answer that leads here."""


@dataclass(frozen=True)
class Tree:
    nodes: list[Node]
    """Parents come before their children."""
    description: str


def read_tree(bundle: Bundle, number: int = 1, most_splits: int | None = None) -> Tree:
    """`most_splits` keeps the first splits. LightGBM grows the best leaf first, so these tend to gain most."""
    model = bundle.parsed_model
    if not 1 <= number <= len(model.trees):
        raise SpecError(f"{bundle.version} has no tree {number}. Give a number from 1 to {len(model.trees)}.")
    tree = model.trees[number - 1]
    splits = int(tree["num_leaves"]) - 1
    kept = min(splits, most_splits or splits)
    description = f"Tree {number:,} of {len(model.trees):,}"
    if model.outputs > 1:
        label = bundle.metadata.schema.target.classes[(number - 1) % model.outputs]
        description += f", for the class “{class_name(label)}”"
    if kept < splits:
        description += f": the first {kept} of its {splits:,} splits"
    if not splits:
        return Tree([Node(("no split", "all rows"), 0, None, "")], description)

    # A child is a split's index, or ~index for a leaf. Leaves are stored in reverse, so both can index one array.
    values, rows = (
        np.r_[numbers(tree[f"internal_{what}"], float), numbers(tree[f"leaf_{what}"], float)[::-1]]
        for what in ("value", "count")
    )
    lefts, rights, features, kinds = (
        numbers(tree[name]) for name in ("left_child", "right_child", "split_feature", "decision_type")
    )
    thresholds = numbers(tree["threshold"], float)
    nodes: list[Node] = []
    waiting: list[tuple[int, int | None, str]] = [(0, None, "")]
    for index, parent, answer in waiting:
        if not 0 <= index < kept:
            change, share = values[index] - values[0], shown(rows[index] / (rows[0] or 1), "share")
            lines = ("+" * bool(change > 0) + shown(change, digits=2), f"{share} of rows")
            nodes.append(Node(lines, float(change), parent, answer))
            continue
        feature, kind = bundle.metadata.preprocessing.encoder.features[features[index]], kinds[index]
        answers = ["yes", "no"]
        if kind & CATEGORICAL:
            question = _among(bundle, feature, tree, int(thresholds[index]))
        else:
            question = _at_most(feature, float(thresholds[index]))
            if kind & NAN_IS_MISSING and thresholds[index] < _ANY_VALUE:
                answers[0 if kind & MISSING_GOES_LEFT else 1] += ", or missing"
        waiting += [(lefts[index], len(nodes), answers[0]), (rights[index], len(nodes), answers[1])]
        nodes.append(Node((_name(bundle, feature), question), None, parent, answer))
    return Tree(nodes, description)


def _name(bundle: Bundle, feature: Feature) -> str:
    if isinstance(feature, TargetEncoding) and feature.label is not None:
        label = class_name(bundle.metadata.schema.target.classes[feature.label])
        return f"share of {label}" + structs.replace(feature, label=None).name.removeprefix(feature.statistic)
    return feature.name


def _at_most(feature: Feature, threshold: float) -> str:
    if threshold >= _ANY_VALUE:
        return "has a value"
    if isinstance(feature, Plain) and feature.reading == "time":
        return f"≤ {np.datetime64(int(threshold), 's')}"[:-3].replace("T", " ")
    if isinstance(feature, Plain) and feature.reading == "weekday" and 0 <= threshold < 6:
        return "is Monday" + f" to {_WEEKDAYS[int(threshold)]}" * (threshold >= 1)
    return f"≤ {0 if abs(threshold) == ZERO else threshold:,.7g}"


def _among(bundle: Bundle, feature: Feature, tree: Fields, index: int) -> str:
    start, end = numbers(tree["cat_boundaries"])[index : index + 2]
    words = numbers(tree["cat_threshold"])[start:end].astype("<u4")
    codes = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
    vocabulary = bundle.metadata.preprocessing.encoder.vocabularies.get(feature.parts[0].column)
    named = codes[:_NAMED_CATEGORIES]
    names = [
        shortened(vocabulary.levels[code] if vocabulary else str(code), _NAME_WIDTH / len(named))
        for code in named
    ]
    return "is " + ", ".join(names) + f" +{len(codes) - len(named)}" * (len(codes) > len(named))
