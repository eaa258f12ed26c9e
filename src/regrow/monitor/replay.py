"""Replaying history: the predictions that each retraining schedule would have given."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from regrow.clock import show_time
from regrow.datasets.dataset import Dataset
from regrow.datasets.from_rows import require_enough_rows
from regrow.datasets.splits import sample
from regrow.errors import DataError, SpecError
from regrow.evaluate.metrics import Metric
from regrow.figures import count
from regrow.learn.final.fitting import MemberPlan
from regrow.learn.history.chosen import Chosen
from regrow.learn.history.search import choose_history
from regrow.learn.learner import Learner
from regrow.learn.settings import LearnSettings
from regrow.monitor.timeline import Timeline, serving_moments

log = logging.getLogger(__name__)

_SEARCH_SHARE, _FITS_UNTIL, _BOOSTING_SHARE = 0.2, 0.85, 0.6
_MOST_SCORED, _MOST_MODELS = 500_000, 1000
_FEWEST_ROUNDS, _FASTEST_RATE = 60, 0.25
_TIMED_ROWS, _FEWEST_ROWS = 60_000, 20_000


@dataclass(frozen=True, eq=False)
class Replay:
    scored: Dataset
    """The rows from the start on."""
    predictions: dict[str, np.ndarray]
    retrains: dict[str, int]
    first_rows: int
    models: int
    notes: tuple[str, ...]


def replay(
    timeline: Timeline, start: float, intervals: Mapping[str, float], settings: LearnSettings, metric: Metric
) -> Replay:
    """Tune once, then fit models of one size, so that they differ only in their training rows."""
    began, dataset = time.perf_counter(), timeline.dataset
    first = _rows(dataset, timeline.known_at(start))
    source = f"The rows known on {show_time(start, dated=timeline.dated)} (try a later --start)"
    require_enough_rows(first.task, first.target, first.groups, source)
    # No feature selection: a feature that is useless at first may matter later.
    search, history = (
        structs.replace(settings, budget=_SEARCH_SHARE * settings.budget, selection="none"),
        Chosen(),
    )
    if first.history and first.history.history.schema.learns_history:
        log.info("Looking for history features")
        history = replace(
            choose_history(first, structs.replace(search, budget=2 * search.budget), metric), seconds=0
        )
        timeline = replace(timeline, dataset=(dataset := dataset.with_history(history.features)))
        first = _rows(dataset, timeline.known_at(start))
    later = replace(dataset, times=timeline.asked).take(np.flatnonzero(timeline.asked >= start))
    scored = sample(later, _MOST_SCORED, settings.seed)
    models = _plan_models(timeline, scored, start, intervals)

    log.info("Tuning on the first %s", count(len(first), "row"))
    learner = Learner(first, search, metric, history=history)
    learner.tune()
    learner.select()
    learner.train()
    sizes = [len(training) for training in models]
    member, most_rows = max(learner.members, key=lambda member: member.weight), max(sizes)
    if not settings.trials:
        deadline = began + _FITS_UNTIL * settings.budget
        member = _with_affordable_rounds(learner, member, sum(sizes), deadline)
        most_rows = _affordable_rows(learner, member, _rows(dataset, max(models, key=len)), sizes, deadline)

    log.info("Fitting %s of %s", count(len(models), "model"), count(member.rounds, "round"))
    shape = (len(scored), scored.classes) if scored.task == "multiclass" else (len(scored),)
    predictions = {name: np.empty(shape) for name in intervals}
    for done, (training, served) in enumerate(models.items(), 1):
        scorer = learner.fit_members(sample(_rows(dataset, training), most_rows, settings.seed), [member])
        rows = np.unique(np.concatenate(list(served.values())))
        predicted = scorer.predict(scored.columns.take(rows), settings.threads)
        predicted = metric.thresholded(predicted, scorer.preprocessing.threshold)
        for name, its_rows in served.items():
            predictions[name][its_rows] = predicted[rows.searchsorted(its_rows)]
        if done % 10 == 0:
            log.info("  %d of %d", done, len(models))

    notes = []
    if most_rows < max(sizes):
        notes.append(
            f"To stay within the budget, each model trained on a sample of {most_rows:,} rows, out of up to "
            f"{max(sizes):,}. This hides some of the gain from more data. A larger --budget uses more rows."
        )
    if len(scored) < len(later):
        notes.append(f"Scores are measured on a sample of the {len(later):,} rows.")
    retrains = {name: sum(name in served for served in models.values()) - 1 for name in intervals}
    return Replay(scored, predictions, retrains, len(first), len(models), tuple(notes))


def _plan_models(
    timeline: Timeline, scored: Dataset, start: float, intervals: Mapping[str, float]
) -> dict[range, dict[str, np.ndarray]]:
    """For each range of training rows, the rows that its model scores under each schedule."""
    assert scored.times is not None
    labels = timeline.dataset.without_columns()
    models: dict[range, dict[str, np.ndarray]] = defaultdict(dict)
    for name, interval in intervals.items():
        serving, training = serving_moments(scored.times, start, interval), timeline.known_at(start)
        moments = np.unique(serving)
        if len(moments) > _MOST_MODELS:
            raise SpecError(
                f"Retraining every {name} takes {len(moments):,} models, and the limit is {_MOST_MODELS:,}. "
                "Give a longer interval or a later --start."
            )
        for moment in moments:
            known = timeline.known_at(moment)
            if known in models or _can_train_on(_rows(labels, known)):  # or else the last model stays live
                training = known
            earlier = models[training].get(name, np.empty(0, int))
            models[training][name] = np.r_[earlier, np.flatnonzero(serving == moment)]
    return models


def _with_affordable_rounds(learner: Learner, member: MemberPlan, rows: int, deadline: float) -> MemberPlan:
    """Fewer rounds at a higher learning rate, so that `rows` rows in all can be fitted by the deadline."""
    if learner.problem.rate_is_fixed(member.params):
        return member
    round_seconds = member.seconds / member.rounds / learner.rows * rows
    affordable = _BOOSTING_SHARE * (deadline - time.perf_counter()) / round_seconds
    rounds = min(member.rounds, math.ceil(max(affordable, _FEWEST_ROUNDS)))
    rate = min(member.distance / rounds, max(_FASTEST_RATE, member.params["learning_rate"]))
    params = member.params | {"learning_rate": rate}
    return replace(member, params=params, rounds=rounds, distance=rate * rounds)


def _affordable_rows(
    learner: Learner, member: MemberPlan, largest: Dataset, sizes: Sequence[int], deadline: float
) -> int:
    """The most rows for each model that let all be fitted by the deadline. One fit is timed to find it."""
    timed, started = sample(largest, _TIMED_ROWS, 0), time.perf_counter()
    learner.fit_members(timed, [member])
    rows = len(timed) * (deadline - time.perf_counter()) / (time.perf_counter() - started)
    caps = np.linspace(_FEWEST_ROWS, max(*sizes, _FEWEST_ROWS), 200).astype(int)
    affordable = caps[np.minimum.outer(caps, sizes).sum(axis=1) <= rows]
    return min(max(sizes), int(affordable.max(initial=_FEWEST_ROWS)))


def _can_train_on(dataset: Dataset) -> bool:
    try:
        require_enough_rows(dataset.task, dataset.target, dataset.groups, "")
    except DataError:
        return False
    return True


def _rows(dataset: Dataset, rows: range) -> Dataset:
    return dataset.take(np.arange(rows.start, rows.stop))
