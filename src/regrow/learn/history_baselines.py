"""The baselines that need no model: an entity's last known label, and its label a season ago."""

import math

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.datasets.entities import EarlierRows
from regrow.datasets.periods import DAY, are_dates, step_of
from regrow.evaluate.metrics import Metric
from regrow.sampling import sample_rows

_SEASONS = (DAY, 7 * DAY, 364 * DAY)  # 52 weeks keep the weekday
_LEEWAY = 3 * DAY
_FITTED_ROWS = 50_000
_FOUND = 0.5
"""A baseline exists if it has an earlier row for this share of the holdout."""


def history_baselines(
    metric: Metric, dataset: Dataset, training: np.ndarray, holdout: np.ndarray, constant: np.ndarray
) -> dict[str, np.ndarray]:
    """Predictions for the holdout, from the labels that were known when each row had to be scored.

    `training` and `holdout` are positions, and `constant` is the guess for a row with no earlier one.
    """
    times, entities = dataset.times, dataset.entities
    if times is None or dataset.task == "ranking" or dataset.groups is not None:
        return {}
    if entities is None:
        if len(np.unique(times)) < 0.9 * len(times):
            return {}
        entities = np.zeros(len(times), np.int64)  # one series
    earlier, gap, step = EarlierRows(entities, times), dataset.gap, step_of(times)
    fitted = training[sample_rows(len(training), _FITTED_ROWS)]
    rows = np.r_[fitted, holdout]
    known = gap.last_known(times[rows])

    def a_season_ago(season: float) -> np.ndarray:
        leeway = min(step / 2, _LEEWAY)
        then = times[rows] - season * (math.floor(gap.length / season) + 1)
        found = earlier.last(rows, np.minimum(then + leeway, known))
        return np.where(times[found] >= then - leeway, found, -1)

    seasons = [season for season in _SEASONS if season > 1.5 * step and are_dates(times)]
    baselines = {}
    for name, options in (
        ("last_value", [earlier.last(rows, known)]),
        ("seasonal", map(a_season_ago, seasons)),
    ):
        usable = [found for found in options if np.mean(found[len(fitted) :] >= 0) >= _FOUND]
        guesses = [_guesses(metric, dataset, fitted, found, constant) for found in usable]
        if guesses:
            losses = [metric.loss(metric(dataset.target[fitted], each[: len(fitted)])) for each in guesses]
            baselines[name] = guesses[np.nan_to_num(losses, nan=np.inf).argmin()][len(fitted) :]
    return baselines


def _guesses(
    metric: Metric, dataset: Dataset, fitted: np.ndarray, found: np.ndarray, constant: np.ndarray
) -> np.ndarray:
    """The labels of the rows that were found. A class stands for how often each class has followed it."""
    if not (classes := dataset.classes):
        return np.where(found >= 0, dataset.target[found], constant)
    before = np.where(found >= 0, dataset.target[found], classes).astype(np.intp)
    actual = dataset.target[fitted].astype(np.intp)
    counts = np.tile((np.bincount(actual, minlength=classes) + 0.5) / len(actual), (classes + 1, 1))
    np.add.at(counts, (before[: len(fitted)], actual), 1)
    shares = (counts / counts.sum(axis=1, keepdims=True))[before]
    if dataset.task == "multiclass":
        return shares
    return metric.thresholded(shares[:, 1], metric.best_threshold(actual, shares[: len(fitted), 1], None))
