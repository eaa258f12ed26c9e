"""A backtest's result: each schedule's score, and which schedule is enough."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from msgspec import Struct

from regrow.evaluate.bootstrap import compare, score_with_interval
from regrow.evaluate.metrics import Metric
from regrow.evaluate.verdicts import Score
from regrow.figures import percent
from regrow.monitor.replay import Replay
from regrow.monitor.timeline import NEVER, periods_of

_WORTHWHILE = 0.01
"""A share of the loss. Models that differ only in their seed can differ by about this much."""


class Schedule(Struct, frozen=True, kw_only=True):
    every: str
    retrains: int
    score: Score
    gain: Score
    """Over never retraining, in the metric's units: positive is better."""
    by_period: tuple[float | None, ...]

    @property
    def title(self) -> str:
        return _title(self.every)


class Backtest(Struct, frozen=True, kw_only=True):
    metric: str
    higher_is_better: bool
    dated: bool
    start: float
    end: float
    first_rows: int
    rows: int
    models: int
    periods: tuple[float, ...]
    """Where each value of `by_period` starts."""
    schedules: tuple[Schedule, ...]
    """The most frequent first."""
    enough: str
    """The rarest schedule that is not clearly worse than the best."""
    conclusion: str
    notes: tuple[str, ...]
    report: str = ""


def conclude(
    replay: Replay, intervals: Mapping[str, float], metric: Metric, start: float, *, dated: bool
) -> Backtest:
    times, predictions = replay.scored.times, replay.predictions
    assert times is not None
    periods, codes = np.unique(periods_of(times, list(intervals.values())), return_inverse=True)
    # Whole periods are resampled, because the errors of one model are not independent.
    rows = replace(replay.scored.without_columns(), times=codes.astype(float))
    parts = [np.flatnonzero(codes == code) for code in range(len(periods))]

    def score_on(part: np.ndarray, name: str) -> float | None:
        period = rows.take(part)
        value = metric(period.target, predictions[name][part], period.weights, period.groups)
        return float(value) if np.isfinite(value) else None

    schedules = tuple(
        Schedule(
            every=name,
            retrains=replay.retrains[name],
            score=score_with_interval(metric, rows, predictions[name]),
            gain=compare(metric, rows, predictions[name], [(NEVER, predictions[NEVER])])[0].gain,
            by_period=tuple(score_on(part, name) for part in parts),
        )
        for name in intervals
    )
    best = max(reversed(schedules), key=lambda schedule: schedule.gain.value or 0)
    leads = {
        comparison.reference: comparison.gain
        for comparison in compare(metric, rows, predictions[best.every], [*predictions.items()])
    }
    enough, conclusion = _recommend(best, leads, metric.loss(schedules[-1].score.value or 0))
    return Backtest(
        metric=metric.name,
        higher_is_better=metric.higher_is_better,
        dated=dated,
        start=float(start),
        end=float(times.max()),
        first_rows=replay.first_rows,
        rows=len(rows),
        models=replay.models,
        periods=tuple(periods.tolist()),
        schedules=schedules,
        enough=enough,
        conclusion=conclusion,
        notes=replay.notes,
    )


def _recommend(best: Schedule, leads: dict[str, Score], loss: float) -> tuple[str, str]:
    """The schedule that is enough, and a sentence that says why.

    `leads` are the best schedule's gains over each schedule. `loss` is the loss of never retraining.
    """
    if leads[NEVER].low is None:
        return NEVER, "There are too few rows after the start to tell the schedules apart."

    def why_negligible(name: str) -> str | None:
        lead = leads[name]
        if (lead.low or 0) <= 0:
            return "within noise"
        return f"under {percent(_WORTHWHILE)} of the loss" if (lead.value or 0) < _WORTHWHILE * loss else None

    enough = next(name for name in reversed(leads) if why_negligible(name))
    if best.every == NEVER:
        return NEVER, "Retraining would not have helped: no interval scored better than never retraining."
    if enough == NEVER:
        why = why_negligible(NEVER)
        return NEVER, f"Retraining would have made no clear difference: its best gain is {why}."
    gain = f"Retraining {best.title} would have cut the loss by {percent((best.gain.value or 0) / loss)}"
    if enough == best.every:
        return enough, f"{gain} against never retraining, and clearly beats every rarer schedule."
    return enough, (
        f"{gain} against never retraining. Its lead over {_title(enough)} is {why_negligible(enough)}, "
        f"so {_title(enough)} may be enough."
    )


def _title(every: str) -> str:
    return every if every == NEVER else f"every {every}"
