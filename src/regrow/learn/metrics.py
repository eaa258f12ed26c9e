"""The metrics, by name."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regrow.errors import SpecError, did_you_mean
from regrow.learn import measures
from regrow.tables.kinds import Task

# The first of each is the task's default.
NAMES: dict[Task, tuple[str, ...]] = {
    "binary": ("logloss", "auc", "average_precision", "accuracy", "f1", "recall@10%"),
    "multiclass": ("logloss", "auc", "accuracy", "f1"),
    "regression": ("rmse", "mae", "mape", "r2"),
    "ranking": ("ndcg@5",),
}
_LEAST_PROBABILITY = 1e-15
_OF_WEIGHTS: dict[str, Callable[[np.ndarray, np.ndarray], measures.Weighted]] = {
    "auc": measures.auc,
    "average_precision": measures.average_precision,
    "f1": measures.f1,
    "r2": measures.r2,
}


@dataclass(frozen=True)
class Metric:
    name: str
    family: str
    """The name without its "@..." part."""
    at: float = 0
    """The share of rows flagged, for recall; the depth, for NDCG."""

    @property
    def higher_is_better(self) -> bool:
        return self.family not in ("logloss", "rmse", "mae", "mape")

    @property
    def needs_threshold(self) -> bool:
        """Whether it judges decisions. It takes them at 0.5: see `as_judged`."""
        return self.family in ("accuracy", "f1")

    def __call__(
        self,
        target: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> float:
        """The score; NaN where it is undefined, as for the AUC of one class."""
        return self.bind(target, predictions, groups)(np.ones(len(target)) if weights is None else weights)

    def bind(
        self, target: np.ndarray, predictions: np.ndarray, groups: np.ndarray | None = None
    ) -> measures.Weighted:
        """The score as a function of row weights, with all sorting done once."""
        if not len(target):
            return lambda weights: math.nan
        if (values := self.row_losses(target, predictions)) is not None:
            return lambda weights: self.from_mean(measures.ratio((values * weights).sum(), weights.sum()))
        if self.family == "recall":
            return measures.recall_at(self.at, target, predictions)
        if self.family == "ndcg":
            queries = np.zeros(len(target)) if groups is None else groups
            return measures.ndcg_at(int(self.at), target, predictions, queries)
        return _OF_WEIGHTS[self.family](target, predictions)

    def row_losses(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray | None:
        """Per-row losses whose weighted mean gives the score through `from_mean`, if there are such."""
        match self.family:
            case "logloss":
                if predictions.ndim == 2:
                    likelihood = predictions[np.arange(len(target)), target.astype(np.intp)]
                else:
                    likelihood = np.where(target == 1, predictions, 1 - predictions)
                return -np.log(np.maximum(likelihood, _LEAST_PROBABILITY))
            case "accuracy":
                return (measures.decide(predictions) != target).astype(float)
            case "rmse":
                return (target - predictions) ** 2
            case "mae":
                return np.abs(target - predictions)
            case "mape":  # A row whose target is 0 has no percentage; its error counts as it is.
                return np.abs(target - predictions) / np.where(target == 0, 1, np.abs(target))
        return None

    def from_mean(self, mean: float) -> float:
        """Also takes an array of means."""
        return mean**0.5 if self.family == "rmse" else self.loss(mean)

    def loss(self, score: float) -> float:
        """A score as a loss, for which 0 is perfect; also the reverse."""
        return 1 - score if self.higher_is_better else score

    def as_judged(self, predictions: np.ndarray, threshold: float) -> np.ndarray:
        """A model's predictions as this metric must get them: with its threshold moved to 0.5."""
        if not self.needs_threshold or predictions.ndim == 2:
            return predictions
        above = predictions * (1 - threshold)
        return above / (above + (1 - predictions) * threshold)

    def best_threshold(
        self, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None
    ) -> float:
        """The threshold that serves this metric best on these rows, or 0.5 if it needs none."""
        if self.family not in ("accuracy", "f1", "recall") or predictions.ndim == 2:
            return 0.5
        ranked = measures.Ranked(target, predictions)
        positive, negative = ranked(np.ones(len(target)) if weights is None else weights)
        found, flagged = np.r_[0, positive.cumsum()], np.r_[0, (positive + negative).cumsum()]
        if not 0 < found[-1] < flagged[-1]:
            return 0.5
        merit = {
            "accuracy": 2 * found - flagged,
            "f1": found / (flagged + found[-1]),
            "recall": -np.abs(flagged - self.at * flagged[-1]),
        }[self.family]
        edges = np.r_[1, ranked.levels, 0]
        best = merit.argmax()
        return float(np.clip((edges[best] + edges[best + 1]) / 2, 1e-9, 1 - 1e-9))


def get_metric(name: str | None, task: Task) -> Metric:
    """The metric of this name, or the task's default."""
    names = NAMES[task]
    text = names[0] if name is None else name.strip().lower()
    if task == "ranking" and (depth := re.fullmatch(r"ndcg@([1-9][0-9]{0,5})", text)):
        return Metric(text, "ndcg", int(depth[1]))
    share = re.fullmatch(r"recall@([0-9]{1,2}(\.[0-9]+)?)%", text)
    if task == "binary" and share and float(share[1]) > 0:
        return Metric(text, "recall", float(share[1]) / 100)
    if text in names:
        return Metric(text, text)
    raise SpecError(
        f"{name!r} is not a metric for a {task} task.{did_you_mean(text, names)} "
        f"Choose from {', '.join(names)}."
    )
