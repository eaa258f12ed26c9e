"""Small tables with a known signal, and short ways to learn from them."""

from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pyarrow as pa

from regrow.datasets.dataset import Dataset
from regrow.evaluate.metrics import get_metric
from regrow.learn.learner import Learner
from regrow.learn.settings import LearnSettings

TASKS = ["binary", "multiclass", "regression", "ranking"]


def labelled(task, columns, signal):
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    if task == "regression":
        return Dataset(task, table, signal)
    classes = 2 if task == "binary" else 3
    target = np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal).astype(float)
    if task == "ranking":
        queries = np.random.default_rng(0).permutation(len(signal)) // 10
        return Dataset(task, table, target, groups=queries)
    return Dataset(task, table, target, classes)


def table(task="binary", rows=500, seed=0, noise=0):
    random = np.random.default_rng(seed)
    a, b, plan = random.normal(size=rows), random.normal(size=rows), random.choice(["gold", "iron"], rows)
    columns = {"a": a, "b": b, "plan": plan} | {f"noise {n}": random.normal(size=rows) for n in range(noise)}
    return labelled(task, columns, 2 * a + np.abs(b) + 1.5 * (plan == "gold") + random.normal(0, 0.5, rows))


def with_columns(dataset, **columns):
    added = {name: pa.array(values) for name, values in columns.items()}
    present = dict(zip(dataset.columns.column_names, dataset.columns.columns, strict=True))
    return replace(dataset, columns=pa.table(present | added))


def learn(dataset, metric=None, *, options=None, on_trial=None, **settings):
    """The learner after training, and its model."""
    settings = LearnSettings(**{"trials": 2, "threads": 1} | settings)
    learner = Learner(dataset, settings, get_metric(metric, dataset.task), **options or {})
    learner.tune(on_trial)
    learner.select()
    return learner, learner.train()


def predict(scorer, dataset, **options):
    """With stock LightGBM, so that every test also shows that it loads the model."""
    return scorer.booster.predict(
        scorer.preprocessing.encoder.encode(dataset.columns), num_threads=1, **options
    )


def loss(scorer, dataset, metric=None):
    metric = get_metric(metric, dataset.task)
    predictions = metric.thresholded(predict(scorer, dataset), scorer.preprocessing.threshold)
    return metric.loss(metric(dataset.target, predictions, dataset.weights, dataset.groups))


def work_clock(monkeypatch, seconds_a_cell):
    """A clock that only boosting moves, by the size of the matrix: the same on any machine."""
    now, update = [0.0], lgb.Booster.update

    def timed(booster, **options):
        rows = booster.train_set
        now[0] += seconds_a_cell * rows.num_data() * rows.num_feature() * booster.num_model_per_iteration()
        return update(booster, **options)

    monkeypatch.setattr(lgb.Booster, "update", timed)
    return lambda: now[0]
