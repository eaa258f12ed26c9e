"""What is known when, and what to do if the newest history is older than it ever was in training.

Windows that reach into the time that the history lacks would be empty, as if everyone had gone quiet. So such a row
gets the features of the moment at which the history ends.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from regrow.clock import show_length, show_time
from regrow.history.sources import LABEL, Source, SourceName, reads_labels
from regrow.tables.schema.history_features import HistoryFeature, Pace, aggregates_in
from regrow.tables.schema.schema import Schema

_PATIENCE, _LATER_SHARE = 1.5, 0.8
_EVENT_GRACE, _DAY = 0.005, 86_400


def lag_of(schema: Schema, source: SourceName, *, of_labels: bool) -> tuple[float, bool]:
    """How much older than a row another must be, and whether it must be more than that."""
    delay = schema.events[source].lag if source else (schema.label_delay or 0) * of_labels
    return delay + (schema.horizon or 0), not delay


@dataclass(frozen=True, eq=False)
class Clock:
    """Of a source's rows, or of its labels."""

    moments: np.ndarray
    lag: float
    is_strict: bool
    pace: Pace | None

    def ages(self, times: Any) -> Any:
        """How much older the newest known row is than it could be. NaN if there is none."""
        edges = times - self.lag
        known = self.moments.searchsorted(edges, "left" if self.is_strict else "right")
        return (
            np.where(known > 0, edges - self.moments[known - 1], np.nan)
            if len(self.moments)
            else edges * np.nan
        )

    def is_stale(self, times: np.ndarray) -> np.ndarray:
        if self.pace is None:
            return np.zeros(len(times), bool)
        return (times > self.pace.since) & ~(self.ages(times) <= self.pace.most)

    def times(self, times: np.ndarray) -> np.ndarray:
        """The times as of which rows get their features."""
        if self.pace is None or not (stale := self.is_stale(times)).any():
            return times
        return np.where(stale, times - np.nan_to_num(self.ages(times) - self.pace.usual), times)

    def is_stale_at(self, time: float) -> bool:
        """Most requests are a little later than the newest row, which takes no search to tell."""
        if self.pace is None or time <= self.pace.since:
            return False
        if len(self.moments) and 0 < time - self.lag - self.moments[-1] <= self.pace.most:
            return False
        return not self.ages(time) <= self.pace.most


def clock_of(schema: Schema, source: Source, name: SourceName, *, of_labels: bool) -> Clock:
    pace = next((each for each in schema.paces if (each.events, each.of_labels) == (name, of_labels)), None)
    if of_labels and LABEL not in source.table.column_names:
        pace = None
    moments = (source.labelled_moments if of_labels else source.moments) if pace else np.empty(0)
    return Clock(moments, *lag_of(schema, name, of_labels=of_labels), pace)


def measure_paces(
    schema: Schema,
    sources: Mapping[SourceName, Source],
    features: Iterable[HistoryFeature],
    times: np.ndarray,
) -> tuple[Pace, ...]:
    """For what these features read, from the times of the training rows."""
    read = dict.fromkeys(
        (each.grouping.events, reads_labels(each, schema))
        for feature in features
        for each in aggregates_in(feature)
    )
    return tuple(_pace(schema, sources[name], name, times, of_labels=of_labels) for name, of_labels in read)


def _pace(schema: Schema, source: Source, name: SourceName, times: np.ndarray, *, of_labels: bool) -> Pace:
    moments = source.labelled_moments if of_labels else source.moments
    later = np.unique(times)
    later = later[int((1 - _LATER_SHARE) * len(later)) :]
    ages = Clock(moments, *lag_of(schema, name, of_labels=of_labels), None).ages(later)
    ages = np.r_[ages[~np.isnan(ages)], np.zeros(int(np.isnan(ages).all()))]
    steps = np.diff(moments[int((1 - _LATER_SHARE) * len(moments)) :])
    most = _PATIENCE * max(ages.max(), np.median(steps) if len(steps) else 0)
    if name and len(moments):  # A busy log is exported a little before it is used.
        grace = _EVENT_GRACE * np.ptp(moments)
        most = max(most, min(grace, _DAY) if schema.dated else grace)
    return Pace(name, of_labels, float(np.median(ages)), float(most), float(later[-1]))


def stale_message(schema: Schema, clock: Clock, time: float) -> str:
    """It does not name the row's own time, so Python shows it once for many requests."""
    pace, dated = clock.pace, schema.dated
    assert pace
    what = f"events of {pace.events!r}" if pace.events else "labels" if pace.of_labels else "rows"
    if np.isnan(age := float(clock.ages(time))):
        return f"The history has no earlier {what}, so the scores are poor. Ingest them."
    newest = show_time(round(time - clock.lag - age, 4), dated=dated)
    return (
        f"The history is stale: the newest known {what} are of {newest}, and "
        f"the model expects them within {show_length(clock.lag + pace.most, dated=dated)} of a row's time. Later rows "
        f"get the features of the time when the history ends, and score worse. Ingest the later {what}."
    )
