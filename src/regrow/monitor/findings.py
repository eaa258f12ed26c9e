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
from regrow.datasets.periods import DAY, are_dates
from regrow.evaluate.metrics import Metric
from regrow.evaluate.signals import follows_order
from regrow.evaluate.verdicts import Outlook, Score, SegmentScore
from regrow.figures import shown_score
from regrow.monitor.settings import MonitorSettings

Source = Literal["ingested", "scored"]
Fault = Literal["no_better_than_constant", "worse_than_holdout"]
_FEWEST_ROWS, _FEWEST_QUERIES, _FEWEST_OF_A_CLASS = 50, 20, 5
_THREE_MONTHS = 90 * DAY
_LONG_WEEKEND = 4 * DAY
_FEW_DAYS = 5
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
    outlook: Outlook | None = None
    constant: float | None = None
    """The score of a constant guess on the same rows."""
    lead: Score = Score(None)
    """Over that guess."""
    segments: tuple[SegmentScore, ...] = ()
    worse: bool = False
    fault: Fault | None = None


class SegmentComparison(Struct, frozen=True):
    """The latest challenger beside its champion, on the segments of its holdout."""

    challenger: str
    champion: str | None
    metric: str
    segments: tuple[SegmentScore, ...]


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
    compared: SegmentComparison | None
    data_age: Age | None
    model_age: Age
    notes: tuple[str, ...]
    """What could not be checked, and why."""

    def segment_table(self) -> list[list[str]]:
        """A header, and each segment's scores: live, and on the latest holdout. Empty if there are no segments."""
        scores: dict[str, dict[tuple[str, str | None], str]] = {}
        if (live := self.live) and live.segments:
            scores["live rows"] = {(each.column, each.value): f"{each.rows:,}" for each in live.segments}
            scores[f"live {live.metric}"] = {
                (each.column, each.value): shown_score(each.score) for each in live.segments
            }
        if compared := self.compared:
            for version, field in ((compared.challenger, "score"), (compared.champion, "champion_score")):
                if version:
                    scores[f"{version} on the holdout"] = {
                        (each.column, each.value): shown_score(getattr(each, field))
                        for each in compared.segments
                    }
        segments = dict.fromkeys(segment for column in scores.values() for segment in column)
        rows = [
            [
                f"{name} = {'(empty)' if value is None else value[:40]}",
                *(each.get((name, value), "") for each in scores.values()),
            ]
            for name, value in segments
        ]
        return [["segment", *scores], *rows] if rows else []


def find_fault(
    metric: Metric,
    rows: Dataset,
    predictions: np.ndarray,
    live: LiveAccuracy,
    constant_then: float | None,
    tolerance: float,
) -> Fault | None:
    """`constant_then` is a constant guess's score on the holdout."""
    holdout, score, constant = live.holdout, live.score.value, live.constant
    if score is None or not _enough_rows(rows, metric):
        return None
    share_then = None
    if holdout and holdout.value is not None and constant_then is not None and metric.loss(constant_then):
        share_then = metric.loss(holdout.value) / metric.loss(constant_then)
    if constant is not None and metric.loss(score) >= metric.loss(constant):
        # On few rows, a good model may trail by chance. And in a few odd days, it may still know their order.
        due = 0 if share_then is None else max(1 - share_then, 0) * metric.loss(constant)
        is_sure = live.lead.high is not None and live.lead.high <= due
        if is_sure and not (_is_brief(rows) and follows_order(rows, predictions, 3)):
            return "no_better_than_constant"
    if (outlook := live.outlook) and holdout and holdout.value is not None:
        # A season that is harder for a constant guess too is no fault of the model's.
        if (
            share_then
            and constant
            and metric.loss(score) <= (1 + tolerance) * share_then * metric.loss(constant)
        ):
            return None
        # One period in ten lies beyond the range by design, so the limit is twice as far out.
        holdout = Score(holdout.value, 2 * outlook.low - holdout.value, 2 * outlook.high - holdout.value)
    return "worse_than_holdout" if clearly_worse(metric, rows, live.score, holdout, tolerance) else None


def _is_brief(rows: Dataset) -> bool:
    return rows.times is not None and are_dates(rows.times) and 0 < np.ptp(rows.times) < _FEW_DAYS * DAY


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
    gaps = [pause for pause in pauses if pause > DAY / 4][-_RECENT_GAPS:]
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
