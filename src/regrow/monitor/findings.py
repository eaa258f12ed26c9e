"""What monitoring finds, and when live accuracy or an age is worth an alert."""

import math
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Literal

import numpy as np
from msgspec import Struct

from regrow.checks.drift import Drift
from regrow.clock import now
from regrow.datasets.dataset import Dataset
from regrow.evaluate.metrics import Metric
from regrow.evaluate.verdicts import Score
from regrow.monitor.settings import MonitorSettings

Source = Literal["ingested", "scored"]
_FEWEST_ROWS, _FEWEST_QUERIES, _FEWEST_OF_A_CLASS = 50, 20, 5
_DAY = 86_400
_THREE_MONTHS = 90 * _DAY
_LONG_WEEKEND = 4 * _DAY
_FEWEST_GAPS, _RECENT_GAPS = 3, 10


class RowsDrift(Struct, frozen=True):
    """The latest rows from one source, compared with the champion's training rows."""

    source: Source
    rows: int
    """How many were compared. A large file is sampled."""
    columns: tuple[Drift, ...]
    """Drifted columns first, then by distance."""
    scores: Drift | None

    @property
    def drifted(self) -> list[Drift]:
        return [drift for drift in (self.scores, *self.columns) if drift and drift.drifted]


class LiveAccuracy(Struct, frozen=True, kw_only=True):
    """The latest logged scores whose labels are mature."""

    version: str
    """The version that gave most of them."""
    versions: tuple[str, ...]
    metric: str
    rows: int
    score: Score
    holdout: Score | None
    worse: bool


class Age(Struct, frozen=True):
    seconds: float
    limit: float | None

    @property
    def stale(self) -> bool:
        return self.limit is not None and self.seconds > self.limit


class Findings(Struct, frozen=True, kw_only=True):
    version: str
    alerts: tuple[str, ...]
    new_alerts: tuple[str, ...]
    """The alerts that were not raised before."""
    drifted: bool
    drift: tuple[RowsDrift, ...]
    live: LiveAccuracy | None
    data_age: Age | None
    model_age: Age
    notes: tuple[str, ...]
    """What could not be checked, and why."""


def clearly_worse(
    metric: Metric, rows: Dataset, live: Score, holdout: Score | None, tolerance: float
) -> bool:
    """Whether the two intervals do not overlap, and the loss has grown by more than `tolerance`."""
    if holdout is None or not _enough_rows(rows, metric):
        return False
    now, before = _losses(metric, live), _losses(metric, holdout)
    if now is None or before is None:
        return False
    return now[0] > before[2] and now[1] > (1 + tolerance) * before[1]


def _losses(metric: Metric, score: Score) -> list[float] | None:
    """The best case, the estimate and the worst case."""
    known = [metric.loss(end) for end in (score.low, score.value, score.high) if end is not None]
    return sorted(known) if len(known) == 3 else None


def _enough_rows(rows: Dataset, metric: Metric) -> bool:
    """A bootstrap of a handful of rows can give a narrow interval by luck."""
    if rows.task == "ranking":
        return rows.groups is not None and len(np.unique(rows.groups)) >= _FEWEST_QUERIES
    if rows.task == "binary" and metric.family not in ("logloss", "accuracy"):
        positives = int(rows.target.sum())
        if min(positives, len(rows) - positives) < _FEWEST_OF_A_CLASS:
            return False
    return len(rows) >= _FEWEST_ROWS


def data_age(arrivals: Sequence[datetime], settings: MonitorSettings) -> Age | None:
    """By default, data is stale after three times the usual pause between deliveries."""
    if not arrivals:
        return None
    pauses = [(later - earlier).total_seconds() for earlier, later in pairwise(sorted(arrivals))]
    # Files that come within hours of each other are one delivery.
    gaps = [pause for pause in pauses if pause > _DAY / 4][-_RECENT_GAPS:]
    usual = _THREE_MONTHS
    if len(gaps) >= _FEWEST_GAPS:
        usual = max(_LONG_WEEKEND, round(3 * sorted(gaps)[len(gaps) // 2]))
    return _age(max(arrivals), settings.age_limit("max_data_age"), usual)


def model_age(created: datetime, settings: MonitorSettings, *, replaceable: bool) -> Age:
    """By default, a champion is stale only if a newer one could have been made."""
    return _age(created, settings.age_limit("max_model_age"), _THREE_MONTHS if replaceable else math.inf)


def _age(since: datetime, given: float | None, default: float) -> Age:
    limit = default if given is None else given
    return Age((now() - since).total_seconds(), None if math.isinf(limit) else limit)
