from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import regrow
from regrow.datasets.gap import Gap
from regrow.datasets.splits import cut_holdout
from regrow.evaluate.metrics import get_metric
from regrow.learn.history_baselines import history_baselines
from tests.learn.tables import labelled, learn, loss
from tests.panels import DAY, panel

RMSE = get_metric(None, "regression")


def days(first, count):
    when = pd.Timestamp("2023-02-01") + pd.to_timedelta(np.arange(first * 40, (first + count) * 40) / 40, "D")
    x = np.random.default_rng(first).normal(size=len(when))
    return pd.DataFrame({"when": when, "month": when.month, "day": when.day, "x": x})


def fitted(table, target, **settings):
    return regrow.Regressor(trials=1, threads=1, **settings).fit(table, target, times=table["when"])


@pytest.mark.parametrize("history", [36, 200])
def test_a_storm_on_the_last_day_is_not_taken_for_the_future(history):
    past, future = days(0, history), days(history, 20)
    is_storm = past["when"] >= past["when"].max().floor("D")
    model = fitted(past, past["x"] + 10 * is_storm)
    assert abs(np.mean(model.predict(future) - future["x"])) < 1.5


def test_a_trend_is_followed_to_its_latest_level():
    past, future = days(0, 150), days(150, 10)
    model = fitted(past.drop(columns=["month", "day"]), past["x"] + np.arange(len(past)) / 600)
    assert np.mean(model.predict(future) - future["x"]) == pytest.approx(9, abs=1)  # the mean level is 5


def test_an_estimators_folds_keep_the_gap():
    """Each customer's label holds for 30 days, so only folds without the gap can learn it."""
    random, day = np.random.default_rng(0), np.repeat(np.arange(0, 200, 10), 60)
    customer = np.tile(np.arange(60), 20)
    target = random.normal(size=(60, 9))[customer, (day + 15) // 50]
    table = pd.DataFrame(
        {"customer": customer, "when": pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D")}
    )
    losses = [
        fitted(table, target, label_delay=delay, folds=3).summary_.loss_by_stage["start"]
        for delay in (None, "50d")
    ]
    assert losses[0] < 0.95 * losses[1]
    with pytest.raises(regrow.SpecError, match="times="):
        regrow.Regressor(horizon="7d").fit(table, target)
    with pytest.raises(regrow.SpecError, match="plain numbers"):
        regrow.Regressor(horizon="7d").fit(table, target, times=day)


def baselines_of(rows, metric=RMSE):
    training, holdout = cut_holdout(rows, 0.2, 0)
    return history_baselines(metric, rows, training, holdout, np.array(0.0)), holdout


@pytest.mark.parametrize(
    ("gap", "last", "season"), [(Gap(), 1, 7), (Gap(3 * DAY), 3, 7), (Gap(0, 7 * DAY), 8, 14)]
)
def test_history_baselines_use_only_labels_that_were_known(gap, last, season):
    rows = panel(np.arange(60 * 4).reshape(60, 4), gap=gap)
    found, holdout = baselines_of(rows)
    assert (rows.target[holdout] - found["last_value"] == 4 * last).all()
    assert (rows.target[holdout] - found["seasonal"] == 4 * season).all()


def test_a_last_class_gives_a_probability_and_unrelated_rows_give_no_baseline():
    steady = panel(np.tile(np.arange(50) % 2, (12, 1)), step=30 * DAY, classes=2)
    found, holdout = baselines_of(steady, get_metric(None, "binary"))
    assert list(found) == ["last_value"]
    assert found["last_value"] == pytest.approx(steady.target[holdout], abs=0.01)
    assert baselines_of(replace(steady, entities=None))[0] == {}


def test_recent_rows_weigh_more_where_the_relation_drifts():
    random, times = np.random.default_rng(0), np.arange(3300.0)
    x = random.normal(size=3300)
    rows = replace(
        labelled("regression", {"x": x}, x * times / 1000 + random.normal(0, 0.2, 3300)), times=times
    )
    learner, scorer = learn(rows.take(np.arange(3000)), trials=5)
    assert learner.summary().params["recency"] == 5
    assert loss(scorer, rows.take(np.arange(3000, 3300))) < 1.15  # Equal weights give 1.65.
