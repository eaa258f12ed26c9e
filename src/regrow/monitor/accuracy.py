"""Whether live scores are clearly worse than the holdout promised."""

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.evaluate.metrics import Metric
from regrow.evaluate.verdicts import Score

_FEWEST_ROWS, _FEWEST_QUERIES, _FEWEST_OF_A_CLASS = 50, 20, 5


def clearly_worse(
    metric: Metric, rows: Dataset, live: Score, holdout: Score | None, tolerance: float
) -> bool:
    """The two intervals are apart, and the loss has grown by more than `tolerance`."""
    if holdout is None or not _enough(rows, metric):
        return False
    ours, promised = _losses(metric, live), _losses(metric, holdout)
    if ours is None or promised is None:
        return False
    return ours[0] > promised[2] and ours[1] > (1 + tolerance) * promised[1]


def _losses(metric: Metric, score: Score) -> list[float] | None:
    """The best case, the estimate and the worst case."""
    known = [metric.loss(one) for one in (score.low, score.value, score.high) if one is not None]
    return sorted(known) if len(known) == 3 else None


def _enough(rows: Dataset, metric: Metric) -> bool:
    """A bootstrap of a handful of rows can give a narrow interval by luck."""
    if rows.task == "ranking":
        return rows.groups is not None and len(np.unique(rows.groups)) >= _FEWEST_QUERIES
    if rows.task == "binary" and metric.family not in ("logloss", "accuracy"):
        positives = int(rows.target.sum())
        if min(positives, len(rows) - positives) < _FEWEST_OF_A_CLASS:
            return False
    return len(rows) >= _FEWEST_ROWS
