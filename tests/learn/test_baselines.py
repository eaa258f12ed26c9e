import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from regrow.datasets.dataset import Dataset
from regrow.evaluate.metrics import get_metric
from regrow.learn.learner import Learner
from regrow.learn.settings import LearnSettings

SKEWED = np.random.default_rng(0).lognormal(0, 1, 100_000)


def overshoot(target, predictions):
    return np.mean(np.abs(target - predictions) * np.where(predictions > target, 4, 1))


overshoot.higher_is_better = False


def drawn(task, seed):
    """Rows whose target is linear in x, with a rare class or skewed noise; and x."""
    random = np.random.default_rng(seed)
    x = random.uniform(0, 2, 4000)
    if task == "binary":
        return Dataset(task, pa.table({"x": x}), 1.0 * (random.random(4000) < expit(1.5 * x - 3.5)), 2), x
    return Dataset(task, pa.table({"x": x}), (2 * x + random.lognormal(0, 1, 4000)) / 100), x


def losses(task, name):
    (training, _), (holdout, x), metric = drawn(task, 1), drawn(task, 2), get_metric(name, task)

    def loss(predictions):
        return metric.loss(metric(holdout.target, np.broadcast_to(predictions, len(x))))

    found = Learner(training, LearnSettings(trials=1, threads=1), metric).baselines()
    levels = np.linspace(0, 1, 101)
    if task == "binary":
        constants, lines = [0.0, 1.0], [1.0 * (x > 2 * level) for level in levels]
    else:
        constants = np.quantile(holdout.target, levels)
        lines = [(2 * x + shift) / 100 for shift in np.quantile(SKEWED, levels)]
    best = min(map(loss, constants)), min(map(loss, lines))
    return {kind: loss(predict(holdout.columns)) for kind, predict in found.items()}, *best


@pytest.mark.parametrize("name", ["f1", "accuracy", "rmse", "mae", "mape", "quantile@90%", "quantile@10%"])
def test_each_baseline_is_near_the_best_of_its_kind(name):
    found, best_constant, best_line = losses("binary" if name in ("f1", "accuracy") else "regression", name)
    assert found["constant"] < 1.01 * best_constant
    assert found["linear"] < 1.02 * best_line
    assert found["default_lightgbm"] < 1.08 * best_line


def test_the_constant_is_the_best_for_a_custom_metric_too():
    found, best_constant, _ = losses("regression", f"{__name__}:overshoot")
    assert found["constant"] < 1.01 * best_constant
