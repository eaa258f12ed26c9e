from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from regrow.datasets.from_rows import dataset_of
from regrow.evaluate.metrics import get_metric
from regrow.history.computing import History
from regrow.history.sources import LABEL, TIME, Source
from regrow.learn.history.search import choose_history
from regrow.learn.learner import Learner
from regrow.learn.settings import LearnSettings
from regrow.tables.schema.history_features import aggregates_in
from regrow.tables.schema.schema import Schema, Target

SETTINGS = LearnSettings(trials=2, threads=1)
PERIODS, SHOPS = 60, 50


def shops(values, task="regression", **roles):
    """From a matrix of labels, with a row for each period and a column for each shop."""
    period, shop = (index.ravel() for index in np.indices(values.shape))
    noise, labels = np.random.default_rng(0).normal(size=values.size), values.ravel().astype(float)
    parsed = pa.table({"t": period.astype(float), "shop": shop.astype(str), "x": noise})
    types = {"t": "number", "shop": "category", "x": "number", "y": "number"}
    classes = {"binary": (0, 1), "multiclass": ("a", "b", "c")}.get(task, ())
    roles = {"label_delay": 0, "entities": ("shop",)} | roles
    schema = Schema(
        types=types, target=Target("y", task, classes), features=("t", "shop", "x"), time="t", **roles
    )
    source = Source(parsed.append_column(TIME, parsed["t"]).append_column(LABEL, pa.array(labels)))
    return dataset_of(parsed, labels, schema, None, History(schema, {None: source}))


def walks(seed=0):
    return np.random.default_rng(seed).normal(0, 0.4, (PERIODS, SHOPS)).cumsum(axis=0)


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("seed", range(2))
def test_on_a_shuffled_target_history_gains_nothing(task, seed):
    values = np.random.default_rng(seed).permutation(walks().ravel()).reshape(PERIODS, SHOPS)
    dataset = shops(values > 0 if task == "binary" else values, task)
    chosen = choose_history(dataset, SETTINGS, get_metric(None, task))
    assert chosen.proposed > 20
    assert not chosen.features


def test_earlier_labels_are_used_only_when_the_gap_is_known():
    values, metric = np.digitize(walks(), [-1, 1]), get_metric(None, "multiclass")
    chosen = choose_history(shops(values, "multiclass"), SETTINGS, metric)
    assert any(each.equals for feature in chosen.features.values() for each in aggregates_in(feature))
    assert chosen.gain > 0.3
    blind = choose_history(shops(values, "multiclass", label_delay=None), SETTINGS, metric)
    assert blind.proposed
    assert not any(" y" in name for name in blind.features)


@pytest.mark.parametrize(
    ("form", "metric"), [("difference", "rmse"), ("difference", "mae"), ("ratio", "rmse")]
)
def test_a_trend_is_followed_beyond_the_training_rows_and_shap_values_sum_to_the_raw_score(form, metric):
    trend = walks() + np.arange(PERIODS)[:, None]
    dataset = shops(
        1e9 + trend - 2e9 * (np.arange(SHOPS) % 2)
        if form == "difference"
        else np.exp(trend / 10 + np.arange(SHOPS) / 20)
    )
    is_late, metric = dataset.times >= 45, get_metric(metric, "regression")
    chosen = choose_history(dataset.take(np.flatnonzero(~is_late)), SETTINGS, metric)
    assert chosen.level.form == form
    training, later = (
        dataset.with_history(chosen.features).take(np.flatnonzero(rows)) for rows in (~is_late, is_late)
    )
    learner = Learner(training, SETTINGS, metric, history=replace(chosen, seconds=0))
    learner.tune()
    learner.select()
    scorer = learner.train()
    misses = scorer.predict(later.columns) - later.target
    assert np.abs(misses if form == "difference" else 10 * misses / later.target).mean() < 0.45
    raw = scorer.raw_scores(scorer.preprocessing.encoder.encode(later.columns))
    np.testing.assert_allclose(scorer.explain(later.columns).sum(axis=1), raw, rtol=1e-9)
