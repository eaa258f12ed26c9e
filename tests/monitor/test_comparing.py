"""Null simulations in which rows are not independent, and real shifts in the same worlds."""

import numpy as np
import pyarrow as pa
import pytest

from regrow.checks.drift import find_drift
from regrow.checks.profile import profile
from regrow.monitor.comparing import History, Sample, stretches_like, unexplained_drift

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
    found = unexplained_drift(
        profile(past.inputs), recent.inputs, past.inputs, stretches_like(recent, past), 0.1
    )
    return {drift.column for drift in found if drift.drifted}


@pytest.mark.parametrize("length", [1, 7, 30])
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
