"""The holdout's predictions and true targets, and what follows from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from regrow.evaluate.formulas import decide
from regrow.evaluate.metrics import get_metric
from regrow.report.wording import class_name, shown
from regrow.sampling import sample_rows
from regrow.score.bundle import Bundle
from regrow.tables.kinds import Task

_MOST_ROWS = 300_000
_LEVEL_ERRORS, _LEVEL_GAP = 4, 0.15


@dataclass(frozen=True, eq=False)
class HoldoutPredictions:
    task: Task
    classes: list[str]
    threshold: float
    target: np.ndarray
    predictions: np.ndarray

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        _, target, predictions = bundle.holdout
        rows, wanted = sample_rows(len(target), _MOST_ROWS), bundle.metadata.schema.target
        classes = [class_name(label) for label in wanted.classes]
        threshold = bundle.metadata.preprocessing.threshold
        return cls(wanted.task, classes, threshold, target[rows], predictions[rows])

    @cached_property
    def confusion(self) -> np.ndarray:
        """Rows by actual class, then by predicted class."""
        predicted = self.predictions >= self.threshold if self.task == "binary" else decide(self.predictions)
        size = len(self.classes)
        cells = self.target.astype(np.intp) * size + predicted
        return np.bincount(cells, minlength=size**2).reshape(size, size)

    def score(self, metric: str) -> float:
        return get_metric(metric, self.task)(self.target, self.predictions)

    def calibration_warning(self) -> str | None:
        """Probabilities can rank rows well and still be too low or too high on average."""
        if self.task != "binary" or not len(self.target):
            return None
        predicted, actual = self.predictions.mean(), self.target.mean()
        noise = np.sqrt(predicted * (1 - predicted) / len(self.target))
        if abs(predicted - actual) <= max(_LEVEL_ERRORS * noise, _LEVEL_GAP * min(actual, 1 - actual)):
            return None
        return (
            f"The probabilities are too {'low' if predicted < actual else 'high'} on the holdout: the model "
            f"expected {shown(predicted, 'share')} to be “{self.classes[1]}”, and {shown(actual, 'share')} were."
        )

    def summary(self) -> str:
        if self.task == "ranking" or not len(self.target):
            return ""
        if self.task == "regression":
            errors = np.quantile(np.abs(self.predictions - self.target), [0.5, 0.9])
            half, most = (shown(error, "count", 3) for error in errors)
            return f"Half of its predictions are off by at most {half}, nine in ten by at most {most}."
        if self.task == "multiclass":
            return f"It picks the right class for {shown(self.confusion.trace() / len(self.target), 'share')} of rows."
        (_, false_positives), (missed, found) = self.confusion
        start, name = f"At threshold {shown(self.threshold, digits=2)}", f"“{self.classes[1]}”"
        flagged = shown((found + false_positives) / len(self.target), "share")
        if not found:
            return f"{start} it flags {flagged} of the rows, and finds no {name} row." if missed else ""
        recall, precision = found / (found + missed), found / (found + false_positives)
        return (
            f"{start} it flags {flagged} of the rows; its recall for {name} is {recall:.0%} "
            f"and its precision is {precision:.0%}."
        )


def quantile_bins(predictions: np.ndarray, most: int) -> list[np.ndarray]:
    """Row indices in bins of about equal size, by prediction. Equal predictions stay together."""
    levels = np.linspace(0, 1, min(max(len(predictions) // 20, 1), most) + 1)[1:-1]
    bins = np.searchsorted(np.quantile(predictions, levels), predictions)
    return [np.flatnonzero(bins == index) for index in np.unique(bins)]
