"""Replaying history: the predictions that each schedule of retraining would have given."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping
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
from regrow.learn.settings import LearnSettings
from regrow.monitor.refitting import Refitter
from regrow.monitor.timeline import Timeline, serving_moments

log = logging.getLogger(__name__)

_SEARCH_SHARE, _FITS_UNTIL = 0.2, 0.85
_MOST_SCORED, _MOST_MOMENTS = 500_000, 1000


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
    began, dataset = time.perf_counter(), timeline.dataset
    first = _rows(dataset, timeline.known_at(start))
    source = f"The rows known on {show_time(start, dated=timeline.dated)} (try a later --start)"
    require_enough_rows(first.task, first.target, first.groups, source)
    later = replace(dataset, times=timeline.asked).take(np.flatnonzero(timeline.asked >= start))
    scored = sample(later, _MOST_SCORED, settings.seed)
    duties = _duties(timeline, scored, start, intervals)

    log.info("Tuning on the first %s", count(len(first), "row"))
    # A feature that is useless at first may matter later, as it could to a real retrain.
    search = structs.replace(settings, budget=_SEARCH_SHARE * settings.budget, selection="none")
    refitter = Refitter(first, search, metric, gap=timeline.delay)
    sizes = [len(known) for known in duties]
    deadline = math.inf if settings.trials else began + _FITS_UNTIL * settings.budget
    refitter.prepare(sizes, _rows(dataset, max(duties, key=len)), deadline)

    log.info("Fitting %s of %s", count(len(duties), "model"), count(refitter.rounds, "round"))
    shape = (len(scored), scored.classes) if scored.task == "multiclass" else (len(scored),)
    predictions = {name: np.empty(shape) for name in intervals}
    for done, (known, served) in enumerate(duties.items(), 1):
        scorer = refitter.fit_on(_rows(dataset, known))
        rows = np.unique(np.concatenate(list(served.values())))
        answers = scorer.predict(scored.columns.take(rows), settings.threads)
        answers = metric.as_judged(answers, scorer.preprocessing.threshold)
        for name, its_rows in served.items():
            predictions[name][its_rows] = answers[rows.searchsorted(its_rows)]
        if done % 10 == 0:
            log.info("  %d of %d", done, len(duties))

    notes = {
        f"The budget allowed each model a sample of {refitter.most_rows:,} rows, of up to {max(sizes):,}. That "
        "understates what more data brings; a larger --budget uses more.": refitter.most_rows < max(sizes),
        f"Scores are measured on a sample of the {len(later):,} rows.": len(scored) < len(later),
    }
    retrains = {name: sum(name in served for served in duties.values()) - 1 for name in intervals}
    applying = tuple(note for note, applies in notes.items() if applies)
    return Replay(scored, predictions, retrains, len(first), len(duties), applying)


def _duties(
    timeline: Timeline, scored: Dataset, start: float, intervals: Mapping[str, float]
) -> dict[range, dict[str, np.ndarray]]:
    """For each set of rows to learn from, the rows that its model scores under each schedule."""
    assert scored.times is not None
    labels = timeline.dataset.without_columns()
    duties: dict[range, dict[str, np.ndarray]] = defaultdict(dict)
    for name, interval in intervals.items():
        serving, known = serving_moments(scored.times, start, interval), timeline.known_at(start)
        moments = np.unique(serving)
        if len(moments) > _MOST_MOMENTS:
            raise SpecError(
                f"Retraining every {name} takes {len(moments):,} models, and the limit is {_MOST_MOMENTS:,}. "
                "Give a longer interval or a later --start."
            )
        for moment in moments:
            offered = timeline.known_at(moment)
            if offered in duties or _is_learnable(_rows(labels, offered)):  # or else the last model stays
                known = offered
            earlier = duties[known].get(name, np.empty(0, int))
            duties[known][name] = np.r_[earlier, np.flatnonzero(serving == moment)]
    return duties


def _is_learnable(dataset: Dataset) -> bool:
    try:
        require_enough_rows(dataset.task, dataset.target, dataset.groups, "")
    except DataError:
        return False
    return True


def _rows(dataset: Dataset, rows: range) -> Dataset:
    return dataset.take(np.arange(rows.start, rows.stop))
