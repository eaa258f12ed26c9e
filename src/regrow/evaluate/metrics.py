"""The metrics, by name, and the thresholds that turn probabilities into classes."""

import math
import re
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from regrow.errors import SpecError, did_you_mean
from regrow.evaluate import formulas
from regrow.evaluate.user_functions import Function, blaming, load_function, names_function
from regrow.tables.kinds import Task

# The first of each is the task's default.
NAMES: dict[Task, tuple[str, ...]] = {
    "binary": ("logloss", "auc", "average_precision", "accuracy", "f1", "recall@10%"),
    "multiclass": ("logloss", "auc", "accuracy", "f1"),
    "regression": ("rmse", "mae", "mape", "r2", "quantile@90%"),
    "ranking": ("ndcg@5",),
}
_LEAST_PROBABILITY = 1e-15
_REPEATS = 4


@dataclass(frozen=True)
class Metric:
    name: str
    family: str
    """The name without its "@..." part."""
    at: float = 0
    """The share of rows flagged, for recall; the depth, for NDCG; the level of a quantile."""

    @property
    def higher_is_better(self) -> bool:
        return self.family not in ("logloss", "rmse", "mae", "mape", "quantile")

    @property
    def needs_threshold(self) -> bool:
        """Whether it scores predicted classes. Its threshold is 0.5: see `thresholded`."""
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
    ) -> formulas.Weighted:
        """The score as a function of row weights, with all sorting done once."""
        if not len(target):
            return lambda weights: math.nan
        if (values := self.row_losses(target, predictions)) is not None:
            return lambda weights: self.from_mean(formulas.ratio((values * weights).sum(), weights.sum()))
        if self.family == "recall":
            return partial(formulas.Ranked(target, predictions).recall_at, self.at)
        if self.family == "average_precision":
            return formulas.Ranked(target, predictions).average_precision
        if self.family == "ndcg":
            queries = np.zeros(len(target)) if groups is None else groups
            return formulas.ndcg_at(int(self.at), target, predictions, queries)
        return {"auc": formulas.auc, "f1": formulas.f1, "r2": formulas.r2}[self.family](target, predictions)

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
                return (formulas.decide(predictions) != target).astype(float)
            case "rmse":
                return (target - predictions) ** 2
            case "mae":
                return np.abs(target - predictions)
            case "quantile":
                return (target - predictions) * (self.at - (target < predictions))
            case "mape":
                return np.abs(target - predictions) / _sizes(target)
        return None

    def as_quantile(self, target: np.ndarray, weights: np.ndarray | None) -> tuple[float, np.ndarray] | None:
        """The level and the row weights of the quantile that is the best prediction, if one is."""
        if self.family not in ("mae", "mape", "quantile"):
            return None
        weights = np.ones(len(target)) if weights is None else weights
        return self.at or 0.5, weights / _sizes(target) if self.family == "mape" else weights

    def from_mean(self, mean: float) -> float:
        """Also takes an array of means."""
        return mean**0.5 if self.family == "rmse" else self.loss(mean)

    def loss(self, score: float) -> float:
        """A score as a loss, for which 0 is perfect; also the reverse."""
        return 1 - score if self.higher_is_better else score

    def thresholded(self, predictions: np.ndarray, threshold: float) -> np.ndarray:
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
        aim = "flagged" if self.family == "recall" else self.family
        weights = np.ones(len(target)) if weights is None else weights
        return choose_threshold(aim, self.at, target, predictions, weights)


@dataclass(frozen=True)
class CustomMetric(Metric):
    """The user's function of the target and the predictions. It is loaded when first needed."""

    folder: Path = Path()

    @cached_property
    def function(self) -> Function:
        return load_function(self.name, self.folder)

    @property
    def higher_is_better(self) -> bool:
        direction = getattr(self.function, "higher_is_better", None)
        if not isinstance(direction, bool):
            raise SpecError(
                f"The metric {self.name!r} must say which way is better. Below it, add "
                f"`{self.name.partition(':')[2]}.higher_is_better = True`, or False."
            )
        return direction

    def bind(
        self, target: np.ndarray, predictions: np.ndarray, groups: np.ndarray | None = None
    ) -> formulas.Weighted:
        def score(weights: np.ndarray) -> float:
            """The function knows no weights, so rows are repeated in proportion to theirs."""
            if not weights.any():
                return math.nan
            if (weights % 1).any() or weights.mean() > _REPEATS:
                weights = np.diff(np.floor(np.r_[0, weights.cumsum()] * _REPEATS / weights.mean() + 0.5))
            rows = np.repeat(np.arange(len(target)), weights.astype(np.intp))
            with blaming(
                f"The metric {self.name!r}", "It must take the target and predictions, and return a number."
            ):
                value = float(self.function(target[rows], predictions[rows]))
            if self.loss(value) < 0:
                raise SpecError(
                    f"The metric {self.name!r} gave {value:g}. Gains are measured against a perfect score, so scale "
                    "it to be at most 1 if higher is better, or else at least 0."
                )
            return value

        return score


def _sizes(target: np.ndarray) -> np.ndarray:
    """A row whose target is 0 has no percentage; its error counts as it is."""
    return np.where(target == 0, 1, np.abs(target))


def get_metric(name: str | None, task: Task, folder: Path = Path()) -> Metric:
    """The metric of this name, or the task's default. A custom one's module may lie in `folder`."""
    if name and names_function(name):
        if task == "ranking":
            raise SpecError("A custom metric sees no queries, so it cannot score a ranking. Use ndcg@K.")
        return CustomMetric(name, "custom", folder=folder)
    names = NAMES[task]
    text = names[0] if name is None else name.strip().lower()
    if task == "ranking" and (depth := re.fullmatch(r"ndcg@([1-9][0-9]{0,5})", text)):
        return Metric(text, "ndcg", int(depth[1]))
    family, share = _read_share(text)
    if family and (task, family) in (("binary", "recall"), ("regression", "quantile")):
        return Metric(text, family, share)
    if text in names:
        return Metric(text, text)
    raise SpecError(
        f"{name!r} is not a metric for a {task} task.{did_you_mean(text, names)} "
        f"Choose from {', '.join(names)}."
    )


def _read_share(text: str) -> tuple[str | None, float]:
    """The name and the share in such as "recall@10%". No name unless it has that form, with a share above 0."""
    found = re.fullmatch(r"(\w+)@([0-9]{1,2}(?:\.[0-9]+)?)%", text)
    return (found[1], float(found[2]) / 100) if found and float(found[2]) else (None, 0)


def read_aim(text: str) -> tuple[str, float]:
    """What a threshold is chosen for, and its share if it has one."""
    if text in ("accuracy", "f1"):
        return text, 0
    aim, share = _read_share(text)
    if aim not in ("precision", "flagged"):
        raise SpecError(
            f'threshold is {text!r}; give a probability, "f1", "accuracy", or such as "precision@80%" or "flagged@5%".'
        )
    return aim, share


def choose_threshold(
    aim: str, share: float, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> float:
    """A precision is reached with as many rows flagged as can be; out of reach, the nearest is taken."""
    ranked = formulas.Ranked(target, predictions)
    found, flagged = ranked.running_totals(weights)
    if not 0 < found[-1] < flagged[-1]:
        return 0.5
    if aim == "precision":
        precision = found / np.where(flagged > 0, flagged, 1)
        merit = found * (precision >= min(share, precision.max()))
    elif aim == "flagged":
        merit = -np.abs(flagged - share * flagged[-1])
    else:
        merit = 2 * found - flagged if aim == "accuracy" else found / (flagged + found[-1])
    edges, best = np.r_[1, ranked.levels, 0], merit.argmax()
    return float(np.clip((edges[best] + edges[best + 1]) / 2, 1e-9, 1 - 1e-9))
