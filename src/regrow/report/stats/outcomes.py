"""The holdout's predictions beside what happened."""

from dataclasses import dataclass
from functools import cached_property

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
class Outcomes:
    task: Task
    classes: list[str]
    threshold: float
    target: np.ndarray
    predictions: np.ndarray

    @classmethod
    def of(cls, bundle: Bundle) -> "Outcomes":
        _, target, predictions = bundle.holdout
        rows, wanted = sample_rows(len(target), _MOST_ROWS), bundle.metadata.schema.target
        classes = [class_name(label) for label in wanted.classes]
        return cls(
            wanted.task, classes, bundle.metadata.preprocessing.threshold, target[rows], predictions[rows]
        )

    @cached_property
    def confusion(self) -> np.ndarray:
        """Rows by actual class, then by predicted class."""
        called = self.predictions >= self.threshold if self.task == "binary" else decide(self.predictions)
        size = len(self.classes)
        return np.bincount(self.target.astype(np.intp) * size + called, minlength=size**2).reshape(size, size)

    def score(self, metric: str) -> float:
        return get_metric(metric, self.task)(self.target, self.predictions)

    def level_warning(self) -> str | None:
        """Probabilities can rank rows well and still be too low or too high all round."""
        if self.task != "binary" or not len(self.target):
            return None
        said, seen = self.predictions.mean(), self.target.mean()
        noise = np.sqrt(said * (1 - said) / len(self.target))
        if abs(said - seen) <= max(_LEVEL_ERRORS * noise, _LEVEL_GAP * min(seen, 1 - seen)):
            return None
        return (
            f"Its probabilities ran {'low' if said < seen else 'high'} on the unseen rows: it expected "
            f"{shown(said, 'share')} to be “{self.classes[1]}”, and {shown(seen, 'share')} were."
        )

    def in_plain_words(self) -> str:
        if self.task == "ranking" or not len(self.target):
            return ""
        if self.task == "regression":
            errors = np.quantile(np.abs(self.predictions - self.target), [0.5, 0.9])
            half, most = (shown(error, "count", 3) for error in errors)
            return f"Half of its predictions are off by at most {half}, nine in ten by at most {most}."
        if self.task == "multiclass":
            return f"It picks the right class for {shown(self.confusion.trace() / len(self.target), 'share')} of rows."
        (_, false_alarms), (missed, found) = self.confusion
        start = f"At threshold {shown(self.threshold, digits=2)} it"
        if not found:
            return f"{start} finds no “{self.classes[1]}” row." if missed else ""
        return (
            f"{start} finds {found / (found + missed):.0%} of the “{self.classes[1]}” rows, "
            f"and {found / (found + false_alarms):.0%} of its flags are right."
        )


def bands_by(predictions: np.ndarray, most: int) -> list[np.ndarray]:
    """Positions in bands of about equal size, by prediction. Equal predictions stay together."""
    levels = np.linspace(0, 1, min(max(len(predictions) // 20, 1), most) + 1)[1:-1]
    bands = np.searchsorted(np.quantile(predictions, levels), predictions)
    return [np.flatnonzero(bands == band) for band in np.unique(bands)]
