"""Continued training: the model that new trees are added to."""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import require_learnable
from regrow.errors import DataError
from regrow.evaluate.metrics import Metric
from regrow.learn.lgbm.parameters import LOG_LINK, main_objective, under_main_names
from regrow.learn.settings import MIN_NODES, LearnSettings
from regrow.score.scorer import Scorer
from regrow.score.text import CATEGORICAL, ZERO_IS_MISSING, Curve, Fields, Link, link_of, numbers
from regrow.tables.schema.encoding_features import Plain

_FIRST_SHARE, _LATER_SHARE = 2, 8
"""A new model gets a half of max_nodes, and each addition gets an eighth."""


@dataclass(frozen=True, eq=False)
class InitialModel:
    scorer: Scorer
    trained_ids: np.ndarray
    """The ids of the rows that it was trained on."""

    def new_rows(self, dataset: Dataset) -> Dataset:
        assert dataset.ids is not None
        return dataset.take(np.flatnonzero(~np.isin(dataset.ids, self.trained_ids)))

    def obstacle(self, dataset: Dataset, settings: LearnSettings, metric: Metric) -> str | None:
        """The reason why no trees can be added to it, if there is one."""
        model, new_rows = self.scorer.parsed, self.new_rows(dataset.without_zero_weights())
        objective = under_main_names(settings.params).get("objective")
        curve = Curve.EXPONENTIAL if main_objective(objective) in LOG_LINK else Curve.IDENTITY
        curve = {"binary": Curve.SIGMOID, "multiclass": Curve.SOFTMAX}.get(dataset.task, curve)
        transform = self.scorer.preprocessing.transform
        if model.linear or link_of(model) != Link(curve, 1, False) or transform != settings.transform:
            return "its objective or transform is of another kind"
        if self.scorer.preprocessing.level:
            return "it predicts the target relative to a level"
        for name, direction in settings.monotone.items():
            if not self._is_monotone(name, direction):
                return f"its score is not monotone in {name!r}"
        if settings.node_limit - model.nodes < max(settings.node_limit // _LATER_SHARE // 4, MIN_NODES):
            return "it has grown to max_nodes"
        try:
            require_learnable(new_rows.task, new_rows.target, new_rows.groups)
        except DataError:
            return "too few rows are new to it"
        return None

    def _is_monotone(self, column: str, direction: int) -> bool:
        features = self.scorer.preprocessing.encoder.features
        return all(
            feature == Plain(column, "number")
            and all(_tree_is_monotone(tree, index, direction) for tree in self.scorer.parsed.trees)
            for index, feature in enumerate(features)
            if any(part.column == column for part in feature.parts)
        )


def settings_for_new_trees(settings: LearnSettings, initial: InitialModel | None) -> LearnSettings:
    """Leaves room in max_nodes for later trees. Added trees must read the same features as the initial model."""
    if not settings.continue_training:
        return settings
    if initial is None:
        return structs.replace(settings, max_nodes=max(settings.node_limit // _FIRST_SHARE, MIN_NODES))
    left = settings.node_limit - initial.scorer.forest.nodes
    room = min(left, max(settings.node_limit // _LATER_SHARE, MIN_NODES))
    return structs.replace(settings, max_nodes=room, selection="none", learn_features=False)


def _tree_is_monotone(tree: Fields, feature: int, direction: int) -> bool:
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
