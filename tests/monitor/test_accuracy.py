import numpy as np
import pyarrow as pa
import pytest

from regrow.datasets.dataset import Dataset
from regrow.evaluate.bootstrap import score_with_interval
from regrow.evaluate.metrics import get_metric
from regrow.monitor.accuracy import clearly_worse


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
