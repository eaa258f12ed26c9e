"""Drift in recent rows, beyond what is usual in the training rows.

Rows are seldom independent: a day's rows share its weather, a query's rows share its words. So a column
has drifted only if it moved further than it did in similar periods of the training rows.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from msgspec import structs

from regrow.checks.drift import Drift, find_drift
from regrow.checks.limits import is_id, keeps_growing
from regrow.checks.profile import Profile, profile
from regrow.checks.values import finite, numbers
from regrow.monitor.calendars import follows_the_calendar
from regrow.monitor.findings import RowsDrift, Source
from regrow.score.model import Model

_STEADY_PERIODS, _MOST_PERIODS = 6, 40
_MOST_COMPARISONS = 4000


@dataclass(frozen=True, eq=False)
class Sample:
    inputs: pa.Table
    times: np.ndarray
    """NaN where there is none."""


@dataclass(frozen=True, eq=False)
class History(Sample):
    """A sample of the model's training rows."""

    batches: np.ndarray
    groups: np.ndarray | None


@dataclass(frozen=True, eq=False)
class DriftCheck:
    model: Model
    history: History
    holdout_predictions: np.ndarray
    ignored: Collection[str]
    least: float
    """The smallest distance that counts as drift."""

    def compare(self, source: Source, recent: Sample) -> RowsDrift:
        periods = periods_like(recent, self.history)
        names = [name for name in recent.inputs.column_names if name not in self.ignored]
        reference = self.model.profile or profile(self.history.inputs)
        inputs = recent.inputs.select(names)
        reference = mark_time_columns(reference, inputs, self.history, self.least)
        columns = unexplained_drift(reference, inputs, self.history.inputs, periods, self.least)
        whole = set(self.model.features) <= set(recent.inputs.column_names)
        scores = self._score_drift(recent, periods) if whole else None
        return RowsDrift(source, len(recent.inputs), tuple(columns), scores)

    def _score_drift(self, recent: Sample, periods: list[np.ndarray]) -> Drift | None:
        """Drift has to show against both the holdout and the training rows, since each alone can mislead.

        The holdout was scored before the refit, and the model has been fitted to the training rows.
        """
        scores = self._named(self.model.scorer.predict(recent.inputs))
        moved = []
        if len(self.holdout_predictions):
            reference = _not_growing(profile(self._named(self.holdout_predictions)))
            moved = find_drift(reference, scores, self.least, "on the holdout")
            if not moved[0].drifted:
                return moved[0]
        if not len(self.history.inputs):
            return next(iter(moved), None)
        before = self._named(self.model.scorer.predict(self.history.inputs))
        own = unexplained_drift(_not_growing(profile(before)), scores, before, periods, self.least)
        confirmed = {drift.column for drift in own if drift.drifted}
        both = (drift for drift in moved or own if drift.drifted and drift.column in confirmed)
        return next(both, structs.replace((moved or own)[0], drifted=False))

    def _named(self, predictions: np.ndarray) -> pa.Table:
        """Under the names that `predict` writes."""
        if predictions.ndim == 1:
            return pa.table({"probability" if self.model.task == "binary" else "prediction": predictions})
        names = [f"probability_{label}" for label in self.model.schema.target.classes]
        return pa.table(list(predictions.T), names)


def mark_time_columns(reference: Profile, recent: pa.Table, history: History, least: float) -> Profile:
    """The profile, with `grows` set for exactly the columns that change because time passes.

    The profile itself saw the rows in the order of their files, which may be sorted by anything.
    """
    if not len(history.inputs):
        return reference
    columns, by_time = dict(reference.columns), np.argsort(history.times, kind="stable")
    for drift in find_drift(_not_growing(reference), recent, least):
        name = drift.column
        if (
            drift.drifted
            and name in history.inputs.column_names
            and columns[name].kind in ("number", "category")
        ):
            before = history.inputs[name]
            values = finite(numbers(before)[by_time]) if columns[name].kind == "number" else np.empty(0)
            grows = is_id(values) or keeps_growing(values)
            grows = grows or follows_the_calendar(before, history.times, recent[name])
            columns[name] = structs.replace(columns[name], grows=grows)
    return Profile(reference.rows, columns)


def unexplained_drift(
    reference: Profile, recent: pa.Table, before: pa.Table, periods: list[np.ndarray], least: float
) -> list[Drift]:
    """Like `find_drift`, but a move is not drift if `periods` of the rows `before` made it too."""
    drifts = find_drift(reference, recent, least)
    moved = [drift.column for drift in drifts if drift.drifted]
    if not moved or len(periods) < 2:
        return drifts
    # If hundreds of columns move at once, fewer periods are compared, to save time.
    stride = min(math.ceil(len(moved) * len(periods) / _MOST_COMPARISONS), len(periods) - 1)
    parts = [before.select(moved).take(rows) for rows in periods[::stride]]
    from_whole = [_distances(reference, part, least) for part in parts]
    steps = [
        _distances(_not_growing(profile(earlier, reference.words)), later, least)
        for later, earlier in pairwise([recent, *parts])
    ]

    def is_unusual(drift: Drift) -> bool:
        name, step = drift.column, steps[0][drift.column]
        if from_whole[0][name] and not step:
            return False  # it moved before the model was trained, and has stayed there
        usual, margin = _usual([distances[name] for distances in from_whole], least)
        if drift.distance > usual + min(margin, 0.75 * (1 - usual)):
            return True
        # After an old change of level, many periods are far from the whole, but each is like the one before.
        return len(parts) >= _STEADY_PERIODS and step > sum(
            _usual([distances[name] for distances in steps[1:]], least)
        )

    checked = [structs.replace(drift, drifted=drift.drifted and is_unusual(drift)) for drift in drifts]
    return sorted(checked, key=lambda drift: not drift.drifted)


def periods_like(recent: Sample, history: History) -> list[np.ndarray]:
    """Row indices of the history, cut into periods as long as the recent rows. The latest comes first."""
    if not len(history.inputs):
        return []
    if np.isfinite(history.times).all():
        moments, known = np.unique(history.times), recent.times[np.isfinite(recent.times)]
        step = np.median(np.diff(moments)) if len(moments) > 1 else 1
        # Rows that came without a time count as one day.
        length = np.ptp(known) + step if len(known) else max(step, min(86_400, np.ptp(moments) / 30))
        parts = (moments[-1] - history.times) // length
    elif history.groups is not None:
        _, groups, sizes = np.unique(history.groups, return_inverse=True, return_counts=True)
        parts = (sizes.sum() - sizes.cumsum())[groups] // len(recent.inputs)
    else:
        parts = -history.batches
    names = np.unique(parts)
    chosen = np.unique(np.linspace(0, len(names) - 1, _MOST_PERIODS).astype(int))
    return [np.flatnonzero(parts == name) for name in names[chosen]]


def _usual(distances: list[float], least: float) -> tuple[float, float]:
    """A distance that few of these exceed, and how much further an unusual one lies."""
    median, high = np.quantile(distances, [0.5, 0.9])
    return float(high), max(least, float(high - median))


def _distances(reference: Profile, table: pa.Table, least: float) -> dict[str, float]:
    """0 for a move that chance explains."""
    return {drift.column: drift.distance * drift.drifted for drift in find_drift(reference, table, least)}


def _not_growing(summary: Profile) -> Profile:
    """Scores, and a short period of a column, may rise with the row number without being a counter."""
    columns = {name: structs.replace(column, grows=False) for name, column in summary.columns.items()}
    return Profile(summary.rows, columns)
