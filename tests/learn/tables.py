"""Small tables with a known signal, and short ways to learn from them."""

from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pyarrow as pa

from regrow.learn.examples import Examples
from regrow.learn.learner import Learner
from regrow.learn.metrics import get_metric
from regrow.learn.settings import LearnSettings

TASKS = ["binary", "multiclass", "regression", "ranking"]


def labelled(task, columns, signal):
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    if task == "regression":
        return Examples(task, table, signal)
    classes = 2 if task == "binary" else 3
    target = np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal).astype(float)
    if task == "ranking":
        queries = np.random.default_rng(0).permutation(len(signal)) // 10
        return Examples(task, table, target, groups=queries)
    return Examples(task, table, target, classes)


def table(task="binary", rows=500, seed=0, noise=0):
    random = np.random.default_rng(seed)
    a, b, plan = random.normal(size=rows), random.normal(size=rows), random.choice(["gold", "iron"], rows)
    columns = {"a": a, "b": b, "plan": plan} | {f"noise {n}": random.normal(size=rows) for n in range(noise)}
    return labelled(task, columns, 2 * a + np.abs(b) + 1.5 * (plan == "gold") + random.normal(0, 0.5, rows))


def with_columns(examples, **columns):
    added = {name: pa.array(values) for name, values in columns.items()}
    present = dict(zip(examples.columns.column_names, examples.columns.columns, strict=True))
    return replace(examples, columns=pa.table(present | added))


def learn(examples, metric=None, *, options=None, **settings):
    """The learner after training, and its model."""
    settings = LearnSettings(**{"trials": 2, "threads": 1} | settings)
    learner = Learner(examples, settings, get_metric(metric, examples.task), **options or {})
    learner.tune()
    learner.select()
    return learner, learner.train()


def predict(scorer, examples, **options):
    """With stock LightGBM, so that every test also shows that it loads the model."""
    return scorer.booster.predict(scorer.recipe.encoder.encode(examples.columns), num_threads=1, **options)


def loss(scorer, examples, metric=None):
    metric = get_metric(metric, examples.task)
    predictions = metric.as_judged(predict(scorer, examples), scorer.recipe.threshold)
    return metric.loss(metric(examples.target, predictions, examples.weights, examples.groups))


def work_clock(monkeypatch, seconds_a_cell):
    """A clock that only boosting moves, by the size of the matrix: the same on any machine."""
    now, update = [0.0], lgb.Booster.update

    def timed(booster, **options):
        rows = booster.train_set
        now[0] += seconds_a_cell * rows.num_data() * rows.num_feature() * booster.num_model_per_iteration()
        return update(booster, **options)

    monkeypatch.setattr(lgb.Booster, "update", timed)
    return lambda: now[0]
