"""Null simulations in which rows are not independent, and real shifts in the same worlds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from regrow.checks.drift import find_drift
from regrow.checks.profile import profile
from regrow.monitor.drift import History, Sample, mark_time_columns, periods_like, unexplained_drift

DAY = 86_400


def days(random, first, count, *, rows=100, shift=0.0):
    """`weather` is shared by a day's rows; `size` is each row's own."""
    times = np.repeat(np.arange(first, first + count) * float(DAY), rows)
    weather = np.repeat(random.normal(size=count), rows) + 0.1 * random.normal(size=len(times))
    return Sample(
        pa.table({"weather": weather + 10 * shift, "size": random.normal(shift, size=len(times))}), times
    )


def history(*samples, groups=None):
    batches = np.concatenate([np.full(len(sample.times), n) for n, sample in enumerate(samples)])
    times = np.concatenate([sample.times for sample in samples])
    return History(pa.concat_tables(sample.inputs for sample in samples), times, batches, groups)


def drifted(past, recent):
    reference = mark_time_columns(profile(past.inputs), recent.inputs, past, 0.1)
    found = unexplained_drift(reference, recent.inputs, past.inputs, periods_like(recent, past), 0.1)
    return {drift.column for drift in found if drift.drifted}


@pytest.mark.parametrize("length", [1, 7, 30])
@pytest.mark.slow_after_first
def test_a_column_shared_by_a_days_rows_seldom_raises_an_alarm(length):
    random = np.random.default_rng(length)
    past = history(days(random, 0, 365))
    batches = [days(random, 365, length) for _ in range(30)]
    assert sum(find_drift(profile(past.inputs), batch.inputs)[0].drifted for batch in batches) > 15
    assert sum(bool(drifted(past, batch)) for batch in batches) <= 1


@pytest.mark.parametrize("length", [1, 7, 30])
def test_real_shifts_are_still_found_there(length):
    random = np.random.default_rng(length)
    assert drifted(history(days(random, 0, 365)), days(random, 365, length, shift=1)) == {"weather", "size"}


@pytest.mark.parametrize("timed", [True, False])
def test_a_move_that_the_model_has_learned_is_over_and_the_next_one_is_not(timed):
    random = np.random.default_rng(0)

    def rows(first, mean):
        times = np.repeat(np.arange(first, first + 10.0), 50) if timed else np.full(500, np.nan)
        return Sample(pa.table({"size": random.normal(mean, size=500)}), times)

    past = history(*(rows(10 * n, 0) for n in range(16)), *(rows(10 * n, 2) for n in range(16, 21)))
    assert drifted(past, rows(210, 2)) == set()
    assert drifted(past, rows(210, -0.5)) == {"size"}


def test_a_column_shared_by_a_groups_rows_seldom_raises_an_alarm():
    random = np.random.default_rng(0)

    def queries(count, shift=0.0):
        return Sample(days(random, 0, count, rows=25, shift=shift).inputs, np.full(25 * count, np.nan))

    past = history(queries(400), groups=np.repeat(np.arange(400), 25))
    assert sum(bool(drifted(past, queries(20))) for _ in range(30)) <= 1
    assert drifted(past, queries(20, shift=0.6)) == {"weather", "size"}


def calendar(first, last, *, timed, shuffled, visits=0):
    random = np.random.default_rng(0)
    at = pd.date_range(first, last, freq="4h", inclusive="left").repeat(4)
    at = at[random.permutation(len(at))] if shuffled else at
    numbers = {"a": at.year, "b": at.month, "c": at.day, "d": at.quarter}
    numbers["visits_day"] = random.integers(1, 6, len(at)) + visits
    inputs = pa.table({name: np.asarray(values, float) for name, values in numbers.items()})
    times = at.as_unit("s").asi8.astype(float) if timed else np.full(len(at), np.nan)
    return Sample(inputs.append_column("e", pa.array(at.strftime("%b"), pa.string())), times)


@pytest.mark.parametrize(
    ("first", "next", "timed", "shuffled"),
    [
        ("2023-06-01", "2023-07-01", True, True),
        ("2023-01-01", "2023-07-01", True, True),
        ("2023-01-01", "2024-01-01", True, True),
        ("2022-01-01", "2024-01-01", False, False),
        ("2023-01-01", "2023-07-01", False, False),
    ],
)
def test_the_calendar_is_told_by_its_values(first, next, timed, shuffled):
    past = history(calendar(first, next, timed=timed, shuffled=shuffled))
    end = pd.Timestamp(next) + pd.Timedelta(days=10)
    for visits, expected in ((0, set()), (2, {"visits_day"})):
        assert drifted(past, calendar(next, end, timed=timed, shuffled=False, visits=visits)) == expected


def test_a_column_by_which_the_training_file_was_sorted_is_watched():
    random = np.random.default_rng(0)
    rows = days(random, 0, 100)
    order = np.argsort(rows.inputs["size"])
    past = history(Sample(rows.inputs.take(order), rows.times[order]))
    assert "size" in drifted(past, days(random, 100, 7, shift=1))
