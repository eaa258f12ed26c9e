"""Continued training: the model that new trees are added to."""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import require_learnable
from regrow.errors import DataError
from regrow.evaluate.metrics import Metric
from regrow.learn.lgbm.parameters import LOG_LINK, default_objective, main_objective, under_main_names
from regrow.learn.lgbm.trees import is_monotone
from regrow.learn.settings import LEAST_NODES, LearnSettings
from regrow.score.links import Curve, Link, link_of
from regrow.score.scorer import Scorer
from regrow.tables.schema.encoding_features import Plain

_FIRST_SHARE, _LATER_SHARE = 2, 8
"""Into how many parts max_nodes is cut for a model from scratch, and for each addition."""


@dataclass(frozen=True, eq=False)
class InitialModel:
    scorer: Scorer
    seen: np.ndarray
    """The ids of the examples that it learned from."""

    def fresh(self, dataset: Dataset) -> Dataset:
        assert dataset.ids is not None
        return dataset.take(np.flatnonzero(~np.isin(dataset.ids, self.seen)))

    def obstacle(self, dataset: Dataset, settings: LearnSettings, metric: Metric) -> str | None:
        """Why no trees can be added to it."""
        model, fresh = self.scorer.parsed, self.fresh(dataset)
        objective = under_main_names(settings.params).get(
            "objective", default_objective(dataset.task, metric)
        )
        curve = {"binary": Curve.SIGMOID, "multiclass": Curve.SOFTMAX}.get(
            dataset.task, Curve.EXPONENTIAL if main_objective(objective) in LOG_LINK else Curve.IDENTITY
        )
        alike = (
            link_of(model) == Link(curve, 1, False)
            and self.scorer.preprocessing.transform == settings.transform
        )
        if model.linear or not alike:
            return "its objective or transform is of another kind"
        for name, direction in settings.monotone.items():
            if not self._is_monotone(name, direction):
                return f"its score is not monotone in {name!r}"
        if settings.node_limit - model.nodes < max(settings.node_limit // _LATER_SHARE // 4, LEAST_NODES):
            return "it has grown to max_nodes"
        try:
            require_learnable(fresh.task, fresh.target, fresh.groups)
        except DataError:
            return "too few rows are new to it"
        return None

    def _is_monotone(self, column: str, direction: int) -> bool:
        features = self.scorer.preprocessing.encoder.features
        return all(
            feature == Plain(column, "number")
            and all(is_monotone(tree, place, direction) for tree in self.scorer.parsed.trees)
            for place, feature in enumerate(features)
            if any(part.column == column for part in feature.parts)
        )


def leaving_room(settings: LearnSettings, base: InitialModel | None) -> LearnSettings:
    """The settings for this run's own trees. Added ones must read the features that the base does."""
    if not settings.continue_training:
        return settings
    if base is None:
        return structs.replace(settings, max_nodes=max(settings.node_limit // _FIRST_SHARE, LEAST_NODES))
    room = min(
        settings.node_limit - base.scorer.forest.nodes, max(settings.node_limit // _LATER_SHARE, LEAST_NODES)
    )
    return structs.replace(settings, max_nodes=room, selection="none", learn_features=False)
