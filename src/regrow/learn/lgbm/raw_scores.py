"""Raw scores, which add up across trees and models, and the predictions that they stand for."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax

from regrow.evaluate.constant import class_shares
from regrow.tables.kinds import Task

_EPSILON = 1e-15
_CALIBRATION_STEPS = 20


@dataclass(frozen=True)
class Scale:
    """Converts between raw scores and predictions."""

    task: Task
    log_link: bool = False
    log1p: bool = False

    def predictions(self, raw: np.ndarray) -> np.ndarray:
        if self.task in ("binary", "multiclass"):
            return expit(raw) if self.task == "binary" else softmax(raw, axis=1)
        return np.exp(raw) if self.log_link else np.expm1(raw) if self.log1p else raw

    def raw(self, predictions: np.ndarray) -> np.ndarray:
        if self.task == "binary":
            return logit(np.clip(predictions, _EPSILON, 1 - _EPSILON))
        if self.task == "multiclass" or self.log_link:
            return np.log(np.maximum(predictions, _EPSILON))
        return np.log1p(np.maximum(predictions, _EPSILON - 1)) if self.log1p else predictions

    def start(self, target: np.ndarray, weights: np.ndarray | None, classes: int) -> np.ndarray:
        """For each output, the raw score of a model that knows only the target."""
        if not classes:
            return np.array([np.average(self.raw(target), weights=weights) * (self.task != "ranking")])
        return self.raw(class_shares(target, weights, classes)[1 if self.task == "binary" else 0 :])

    def calibration_shift(
        self, predictions: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """What to add to raw scores for each class to be predicted as often as it occurs."""
        raw = self.raw(predictions)
        wanted, shift = self.start(target, weights, raw.shape[1] if raw.ndim == 2 else 2), np.zeros(1)
        for _ in range(_CALIBRATION_STEPS):
            shift = shift + wanted - self.raw(np.average(self.predictions(raw + shift), 0, weights))
        return shift
