import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.datasets.dataset import Dataset
from regrow.datasets.gap import Gap
from regrow.evaluate.metrics import get_metric
from regrow.learn.settings import LearnSettings
from regrow.monitor.backtest import conclude
from regrow.monitor.replay import replay
from regrow.monitor.timeline import Timeline, periods_of, serving_moments

DAY = 86_400
LEARN = LearnSettings(trials=2, threads=1)


def world(turn=0.0, rows=3000):
    """Over 100 days the target turns from following `a` to following `b`, by this many radians."""
    random = np.random.default_rng(0)
    times, (a, b) = random.integers(100, size=rows).astype(float), random.normal(size=(2, rows))
    angle = turn * times / 100
    target = np.cos(angle) * a + np.sin(angle) * b + random.normal(size=rows)
    return Dataset("regression", pa.table({"a": a, "b": b}), target, times=times)


def replayed(dataset, intervals, *, start=40, delay=0, window=None):
    timeline, metric = (
        Timeline.of(replace(dataset, gap=Gap(delay)), window, dated=False),
        get_metric(None, dataset.task),
    )
    intervals = {f"{length}": length for length in intervals} | {"never": math.inf}
    played = replay(timeline, start, intervals, LEARN, metric)
    return played, conclude(played, intervals, metric, start, dated=False)


def test_no_prediction_depends_on_a_label_that_was_not_mature():
    dataset = world()
    spoiled = replace(dataset, target=np.where(dataset.times > 35, 100 - dataset.target, dataset.target))
    honest, other = (replayed(rows, [20], delay=5)[0] for rows in (dataset, spoiled))
    same = honest.predictions["20"] == other.predictions["20"]
    assert np.array_equal(same, honest.scored.times < 60)
    assert np.array_equal(honest.predictions["never"], other.predictions["never"])


def test_a_changing_world_rewards_retraining_and_a_window_more():
    played, result = replayed(world(turn=3), [10, 30])
    often, seldom, never = (schedule.score.value for schedule in result.schedules)
    assert often < seldom < never
    assert (result.enough, played.retrains, played.models) == ("10", {"10": 5, "30": 1, "never": 0}, 6)
    assert "would have cut the loss" in result.conclusion
    assert replayed(world(turn=3), [10], window=20)[1].schedules[0].score.value < 0.9 * often


def test_a_steady_world_does_not():
    result = replayed(world(rows=10_000), [15])[1]
    assert result.enough == "never"
    assert "no clear difference" in result.conclusion or "would not have helped" in result.conclusion


def test_a_window_with_one_class_keeps_the_model_before_it():
    dataset = world()
    target = (dataset.target > 0) & ((dataset.times < 60) | (dataset.times >= 80))
    dataset = replace(dataset, task="binary", classes=2, target=target.astype(float))
    assert replayed(dataset, [20], window=20)[0].retrains["20"] == 1


def test_a_query_is_learned_whole_and_never_before_it_is_scored():
    groups, times = np.array([0, 0, 1, 1, 2]), np.array([1.0, 2, 3, 9, 4])
    dataset = Dataset("ranking", pa.table({"a": times}), np.zeros(5), times=times, groups=groups)
    timeline = Timeline.of(dataset, None, dated=False)
    assert set(timeline.dataset.groups[timeline.known_at(5)]) == {0, 2}
    assert list(timeline.asked[timeline.dataset.groups == 1]) == [3, 3]


def timeline_of(times, delay=0, window=None, *, dated=True):
    dataset = Dataset(
        "regression", pa.table({"a": times}), np.zeros(len(times)), times=np.array(times, float)
    )
    return Timeline.of(replace(dataset, gap=Gap(delay)), window, dated=dated)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 50), min_size=1), st.integers(0, 9), st.integers(0, 20), st.integers(0, 60))
def test_the_known_rows_are_the_mature_ones_within_the_window(times, delay, window, moment):
    timeline = timeline_of(times, delay, window)
    mature = sorted(time for time in times if time + delay < moment)
    expected = [time for time in mature if not window or time > mature[-1] - window]
    assert list(timeline.times[timeline.known_at(moment)]) == expected


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1e9), min_size=1), st.floats(0.01, 1e8))
def test_no_row_is_served_or_charted_before_its_time(times, interval):
    times = np.array(times)
    assert (serving_moments(times, 0, interval) <= times).all()
    periods = periods_of(times, [interval, math.inf])
    assert (periods <= times).all()
    assert len(set(periods)) <= 21


@pytest.mark.parametrize(
    ("step", "count", "dated", "names"),
    [
        (3600, 24 * 365, True, ["1w", "4w", "12w"]),
        (DAY, 60, True, ["1d", "1w", "4w"]),
        (30 * DAY, 36, True, ["4w", "12w", "48w"]),
        (60, 24 * 60, True, ["1h", "6h"]),
        (365 * DAY, 12, True, ["48w"]),
        (1, 20, False, ["1", "3", "9"]),
        (1, 100_000, False, ["2000", "6000", "18000"]),
    ],
)
def test_default_intervals_suit_the_span(step, count, dated, names):
    timeline = timeline_of(np.arange(count) * step, dated=dated)
    assert list(timeline.default_intervals(timeline.default_start())) == names
