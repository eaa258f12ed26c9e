"""The range for a model's score on the next period, from how its scores moved between earlier periods."""

import numpy as np
from scipy.special import stdtrit

from regrow.datasets.dataset import Dataset
from regrow.datasets.periods import periods_of
from regrow.datasets.splits import split_times
from regrow.evaluate.metrics import Metric
from regrow.evaluate.verdicts import Score

_FEWEST_PERIODS, _MOST_PERIODS = 4, 12
_NEARLY = 0.9  # months differ in length
_SMOOTHING = 0.35
_LEVEL = 0.95
"""For each end. Real periods have longer tails than Student's t, so this holds 8 in 10 and not 9."""
_FLOOR, _BOUNDED_FLOOR = 0.05, 0.5
"""A share of the holdout's loss, added so that a perfect period has a logarithm. An AUC is often perfect."""


def next_period_range(
    metric: Metric, scored: Dataset, predictions: np.ndarray, holdout: Score, length: float
) -> tuple[float, float] | None:
    """`scored` are rows that were predicted from earlier ones, up to the holdout's last. A period has this `length`."""
    if holdout.value is None or holdout.low is None or holdout.high is None:
        return None
    floor = (_BOUNDED_FLOOR if metric.higher_is_better else _FLOOR) * metric.loss(holdout.value) or 1e-12
    score, *ends = np.log(
        np.maximum([metric.loss(end) for end in (holdout.value, holdout.low, holdout.high)], 0) + floor
    )
    logs = np.log(_period_losses(metric, scored, predictions, length) + floor)
    level, surprises = logs[0] if len(logs) else score, []
    for loss in logs[1:]:
        surprises.append(loss - level)
        level += _SMOOTHING * (loss - level)
    # The luck of the holdout's rows, and of as many new ones, counts as one more surprise.
    surprises.append(np.sqrt(2) * np.ptp(ends) / 4)
    reach = stdtrit(len(surprises) + 1, _LEVEL) * np.sqrt(np.mean(np.square(surprises)))
    losses = np.exp([min(level - reach, score), max(level + reach, score)]) - floor
    worst = 1 if metric.higher_is_better and metric.family not in ("r2", "custom") else np.inf
    low, high = sorted(metric.loss(float(loss)) for loss in losses.clip(0, worst))
    return min(low, holdout.value), max(high, holdout.value)


def _period_losses(metric: Metric, scored: Dataset, predictions: np.ndarray, length: float) -> np.ndarray:
    """Oldest first. Where the rows hold too few periods of this length, shorter ones stand in."""
    times = split_times(scored)
    starts, index = np.unique(
        periods_of(times if times is not None else np.zeros(len(scored))), return_inverse=True
    )
    steps = max(min(np.sum(starts > starts[-1] - _NEARLY * length), len(starts) // _FEWEST_PERIODS), 1)
    ages = (len(starts) - 1 - index) // steps
    sizes, losses = np.bincount(ages)[:_MOST_PERIODS], []
    for age in np.flatnonzero(sizes >= np.median(sizes) / 4)[::-1]:
        rows = scored.take(within := np.flatnonzero(ages == age))
        losses.append(metric.loss(metric(rows.target, predictions[within], rows.weights, rows.groups)))
    return np.array([max(loss, 0) for loss in losses if np.isfinite(loss)])
