from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from regrow.clock import now
from regrow.datasets.dataset import Dataset
from regrow.errors import SpecError
from regrow.evaluate.bootstrap import score_with_interval
from regrow.evaluate.metrics import get_metric
from regrow.monitor.findings import clearly_worse, data_age, model_age
from regrow.monitor.settings import MonitorSettings


def alarms(name, holdout_rows, live_rows, *, signal=1.0, runs=20):
    metric, random = get_metric(name, "binary"), np.random.default_rng(0)

    def scored(rows, signal):
        logits = random.normal(-1, 2, rows)
        target = signal * logits + random.logistic(size=rows) > 0
        dataset = Dataset("binary", pa.table({}), target.astype(float), 2)
        return dataset, score_with_interval(metric, dataset, 1 / (1 + np.exp(-logits)))

    return sum(
        clearly_worse(metric, *scored(live_rows, signal), scored(holdout_rows, 1)[1], 0.1)
        for _ in range(runs)
    )


@pytest.mark.parametrize(
    ("name", "holdout", "live"), [("logloss", 60, 20_000), ("logloss", 20_000, 60), ("auc", 100, 100)]
)
def test_an_unchanged_model_is_seldom_called_worse(name, holdout, live):
    assert alarms(name, holdout, live) <= 1


@pytest.mark.parametrize("name", ["logloss", "auc"])
def test_a_weakened_signal_is(name):
    assert alarms(name, 1000, 1000, signal=0.4, runs=3) == 3


def test_a_handful_of_rows_proves_nothing():
    assert alarms("logloss", 1000, 10, signal=-1, runs=3) == 0


def ago(days):
    return now() - timedelta(days=days)


@pytest.mark.parametrize(
    ("arrivals", "stale"),
    [
        (range(3, 30), False),  # daily, and a long weekend
        (range(5, 30), True),
        (range(14, 100, 7), False),  # weekly, one missed
        (range(22, 100, 7), True),
        (range(45, 400, 30), False),
        ([40, 40.01, 40.02, 40.03, 40.04], False),  # one delivery of several files
        ([91], True),
    ],
)
def test_data_is_stale_by_its_own_rhythm(arrivals, stale):
    assert data_age([ago(days) for days in arrivals], MonitorSettings()).stale == stale


def test_an_old_model_is_stale_only_if_it_could_have_been_replaced():
    assert model_age(ago(100), MonitorSettings(), replaceable=True).stale
    assert not model_age(ago(100), MonitorSettings(), replaceable=False).stale
    assert not model_age(ago(60), MonitorSettings(), replaceable=True).stale


def test_limits_can_be_set_or_lifted():
    settings = MonitorSettings(max_data_age="never", max_model_age="2w")
    assert data_age([ago(1000)], settings).limit is None
    assert model_age(ago(15), settings, replaceable=False).stale
    with pytest.raises(SpecError, match="max_data_age is 'soon'"):
        MonitorSettings(max_data_age="soon")
