"""When a replay starts, how often it retrains, and which rows are known at each moment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from regrow.clock import show_span
from regrow.datasets.dataset import Dataset

NEVER = "never"

_HOUR, _DAY, _WEEK = 3600, 86_400, 604_800
# Each is a multiple of the one before it, so that the rarer schedule reuses the other's models.
_USUAL_INTERVALS: dict[str, float] = {"1h": _HOUR, "6h": 6 * _HOUR, "1d": _DAY}
_USUAL_INTERVALS |= {f"{weeks}w": weeks * _WEEK for weeks in (1, 4, 12, 48)}
_FIRST_SHARE = 0.3
_MOST_RETRAINS, _FEWEST_PERIODS = 80, 1.5
_INTERVALS = 3


@dataclass(frozen=True, eq=False)
class Timeline:
    """Rows in the order in which they became known. Lengths are in the time column's unit."""

    dataset: Dataset
    times: np.ndarray
    """Ascending. For ranking, a query is known only from its last row on."""
    asked: np.ndarray
    """When each row had to be scored. For ranking, at its query's first row."""
    window: float | None
    dated: bool

    @classmethod
    def of(cls, dataset: Dataset, window: float | None, *, dated: bool) -> Self:
        assert dataset.times is not None
        times = asked = dataset.times
        if dataset.task == "ranking" and dataset.groups is not None:
            last, first = (np.full(dataset.groups.max() + 1, edge) for edge in (-np.inf, np.inf))
            np.maximum.at(last, dataset.groups, times)
            np.minimum.at(first, dataset.groups, times)
            times, asked = last[dataset.groups], first[dataset.groups]
        order = np.argsort(times, kind="stable")
        return cls(dataset.take(order), times[order], asked[order], window, dated)

    def known_at(self, moment: float) -> range:
        """The rows that a retrain at this moment would train on."""
        end = int(self.times.searchsorted(self.dataset.gap.last_known(moment), "right"))
        if not (self.window and end):
            return range(end)
        return range(self.times.searchsorted(self.times[end - 1] - self.window, "right"), end)

    def default_start(self) -> float:
        """When the labels of the earliest rows are mature. In a long history, the midnight after that."""
        later = self.times[self.times > self.times[0]]
        start = (
            max(self.times[int(_FIRST_SHARE * len(self.times))], *later[:1], self.times[0])
            + self.dataset.gap.length
        )
        return math.ceil(start / _DAY) * _DAY if self.dated and self.times[-1] - start > 10 * _DAY else start

    def default_intervals(self, start: float) -> dict[str, float]:
        """The shortest intervals that are no finer than the times, and do not need too many models."""
        step = float(np.median(np.diff(np.unique(self.times))))
        span = self.times[-1] - start + step
        shortest, longest = max(0.9 * step, span / _MOST_RETRAINS), span / _FEWEST_PERIODS
        fitting = [
            (name, length) for name, length in _USUAL_INTERVALS.items() if shortest <= length <= longest
        ]
        if not (self.dated and fitting):
            least = max(step, 2 * span / _MOST_RETRAINS)
            base = _round_up(least) if least > step else step
            lengths = [base * times for times in (1, 3, 9) if times == 1 or base * times <= longest]
            fitting = [(show_span(length) if self.dated else f"{length:g}", length) for length in lengths]
        return dict(fitting[:_INTERVALS])


def serving_moments(asked: np.ndarray, start: float, interval: float) -> np.ndarray:
    """For each row, the last scheduled retrain before it had to be scored."""
    if math.isinf(interval):
        return np.full(len(asked), start)
    return np.minimum(start + (asked - start) // interval * interval, asked)


def periods_of(times: np.ndarray, intervals: Sequence[float]) -> np.ndarray:
    """For each row, the start of its period. There are about twenty periods."""
    start, span = times.min(), np.ptp(times)
    if span == 0:
        return times
    finest = min(intervals)
    length = finest * math.ceil(span / finest / 20) if finest < span / 10 else span / 20
    last = start + (max(round(span / length), 1) - 1) * length  # a short remainder joins the period before it
    return np.minimum(serving_moments(times, start, length), last)


def _round_up(length: float) -> float:
    power = 10.0 ** math.floor(math.log10(length))
    return next(lead * power for lead in (1, 2, 5, 10) if lead * power >= length)
