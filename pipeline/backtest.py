"""Backtesting a project, on a copy of its store."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec import structs

from regrow.clock import show_time
from regrow.errors import DataError, SpecError
from regrow.learn.settings import LearnSettings
from regrow.monitor.backtest import Backtest, conclude
from regrow.monitor.replay import replay
from regrow.monitor.timeline import NEVER, Timeline
from regrow.pipeline.moments import read_moment
from regrow.report.backtest import render_backtest
from regrow.spec.resolving import time_span
from regrow.storage.project import Project
from regrow.storage.records import require_store_unless_new
from regrow.storage.store.snapshot import take_snapshot
from regrow.storage.working_copy import working_copy
from regrow.system.files import write_whole
from regrow.tables.options import seconds

_DEFAULT_BUDGET = 60
_MAX_INTERVALS = 5
_NEEDS_HISTORY = "A backtest needs labelled rows from several times. Ingest a longer history."
_NAMED_INTERVALS = {
    "hourly": "1h",
    "daily": "1d",
    "weekly": "1w",
    "monthly": "1mo",
    "quarterly": "3mo",
    "yearly": "1y",
}


def backtest(
    project: Project,
    every: Sequence[str] = (),
    start: str | None = None,
    budget: float | None = None,
    threads: int | None = None,
    output: Path | None = None,
) -> Backtest:
    """Replay the stored history and write the page. Nothing else in the project is changed."""
    spec, schema = project.spec, project.schema
    if schema.time is None:
        raise SpecError(
            "A backtest replays rows in time order, and regrow.toml names no time column. "
            "Set time to the column that says when a row happened."
        )
    dated = schema.dated
    intervals = {text: _length(text, dated=dated) for text in every if text != NEVER}
    if len(intervals) > _MAX_INTERVALS:
        raise SpecError(f"--every gives {len(intervals)} intervals. Give at most {_MAX_INTERVALS}.")
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise SpecError(f"--output is {str(output)!r}. Give the name of an .html file.")
    given_start = None if start is None else read_moment(start, "--start", schema)
    settings = _settings(project, budget, threads)

    timeline = _timeline(project)
    first = timeline.default_start() if given_start is None else given_start
    if first > timeline.asked.max():
        raise DataError(
            f"The replay would start on {show_time(first, dated=dated)}, after the last mature label, of "
            f"{show_time(timeline.times[-1], dated=dated)}. Give an earlier --start, or ingest a longer history."
        )
    intervals = dict(
        sorted((intervals or timeline.default_intervals(first)).items(), key=lambda item: item[1])
    )
    intervals[NEVER] = math.inf
    metric = project.metric
    result = conclude(
        replay(timeline, first, intervals, settings, metric), intervals, metric, first, dated=dated
    )
    path = (output or project.reports / "backtest.html").absolute()
    write_whole(path, render_backtest(result, project.folder.name, spec).encode())
    return structs.replace(result, report=str(path))


def _timeline(project: Project) -> Timeline:
    spec, dated = project.spec, project.schema.dated
    require_store_unless_new(project)
    if not project.store_path.exists():
        raise DataError(f"The store is empty. {_NEEDS_HISTORY}")
    with working_copy(project) as copy:
        copy.spec = structs.replace(spec, window=None)  # the replay moves the window itself
        dataset = take_snapshot(copy).dataset
    assert dataset.times is not None
    future = dataset.times > time.time()
    if dated and 0 < future.sum() < 0.01 * len(future):  # a mistyped date would stretch the chart
        dataset = dataset.take(np.flatnonzero(~future))
    if not len(dataset):
        raise DataError(f"The store has no mature labels. {_NEEDS_HISTORY}")
    timeline = Timeline.of(dataset, time_span(spec, "window"), dated=dated)
    if timeline.times[0] == timeline.times[-1]:
        raise DataError(f"All rows with mature labels have the same {spec.time!r}. {_NEEDS_HISTORY}")
    return timeline


def _settings(project: Project, budget: float | None, threads: int | None) -> LearnSettings:
    learn = project.learning
    return structs.replace(
        learn,
        continue_training=False,
        budget=budget or _DEFAULT_BUDGET,
        trials=None if budget else learn.trials,
        threads=threads or learn.threads,
    )


def _length(text: str, *, dated: bool) -> float:
    length = seconds(_NAMED_INTERVALS.get(text, text), "--every") if dated else _number(text)
    if length <= 0:
        raise SpecError(f"--every is {text!r}. Give a length above 0.")
    return length


def _number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise SpecError(
        f"--every is {text!r}, but the time column holds plain numbers. Give a number in its unit."
    )
