from dataclasses import replace

import numpy as np
import pytest

from regrow.learn.initial_model import InitialModel
from regrow.learn.lgbm.units import capped_weights
from tests.learn.tables import TASKS, learn, loss, table

QUICK = {"trials": 1, "folds": 1, "learn_features": False, "selection": "none"}


def amounts(seed=0, unit=1, offset=0):
    rows = table("regression", 600, seed)
    return replace(rows, target=np.exp(rows.target / 3) * unit + offset, ids=np.arange(600) + 600 * seed)


def predictions(rows, metric=None, **settings):
    return learn(rows, metric, **QUICK | settings)[1].predict(amounts(9).columns)


@pytest.mark.parametrize(
    ("metric", "objective"),
    [
        *[(metric, None) for metric in ("rmse", "mae", "mape", "quantile@90%")],
        *[("rmse", objective) for objective in ("huber", "fair", "poisson", "gamma", "tweedie")],
    ],
)
def test_the_model_is_the_same_in_any_unit(metric, objective):
    params = {"objective": objective} if objective else {}
    plain = predictions(amounts(), metric, params=params)
    assert np.corrcoef(plain, amounts(9).target)[0, 1] > 0.8
    for unit in (1e-40, 1e-3, 1e25):
        scaled = predictions(amounts(unit=unit), metric, params=params)
        assert scaled / unit == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("objective", ["l2", "l1", "huber"])
def test_the_model_is_the_same_from_any_origin(objective):
    params = {"objective": objective}
    plain, far = (predictions(amounts(offset=offset), params=params) for offset in (0, 2.0**24))
    assert np.abs(far - 2.0**24 - plain).mean() < 0.02


@pytest.mark.parametrize("objective", ["huber", "poisson"])
def test_continued_training_is_the_same_in_any_unit(objective):
    def continued(unit):
        first, settings = amounts(unit=unit), {"params": {"objective": objective}, "continue_training": True}
        initial = InitialModel(learn(first, **QUICK | settings)[1], first.ids)
        return predictions(amounts(1, 2 * unit), options={"initial_model": initial}, **settings) / unit

    assert continued(1e6) == pytest.approx(continued(1), rel=1e-4)
    assert continued(1e6).mean() == pytest.approx(2 * amounts(9).target.mean(), rel=0.1)


def test_a_parameter_in_the_targets_unit_keeps_its_meaning():
    params = {"objective": "l2", "max_delta_step": 5, "num_iterations": 1, "learning_rate": 1.0}
    assert np.ptp(predictions(amounts(unit=1000), params=params)) == pytest.approx(10)


@pytest.mark.parametrize("metric", ["quantile@50%", "quantile@80%", "mae"])
def test_a_target_that_is_mostly_at_its_cap_is_learned(metric):
    def capped(seed):
        rows = table("regression", 1000, seed)
        return replace(rows, target=np.where(rows.columns["a"].to_numpy() > 0.6, 50 + rows.target, 100))

    assert loss(learn(capped(0), metric)[1], capped(1), metric) < 0.8


def test_mape_follows_row_weights():
    rows = amounts()
    heavy = np.arange(600) % 2 == 0
    rows = replace(rows, target=rows.target * np.where(heavy, 1, 0.5), weights=np.where(heavy, 1, 1e-4))
    assert np.median(predictions(rows, "mape") / amounts(9).target) == pytest.approx(1, abs=0.1)


def test_the_unit_of_the_weights_does_not_matter():
    weights = np.random.default_rng(0).uniform(1, 5, 600)
    plain, tiny, huge = (
        predictions(replace(amounts(), weights=weights * unit)) for unit in (1, 1e-300, 1e306)
    )
    assert tiny == pytest.approx(plain, rel=1e-4) and huge == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("heavy", [1, 5])
def test_a_few_huge_weights_do_not_stop_learning(task, heavy):
    rows, holdout = table(task, 1000), table(task, seed=1)
    weighted = replace(rows, weights=np.where(np.arange(1000) < heavy, 1e9, 1))
    assert loss(learn(weighted)[1], holdout) < 1.25 * loss(learn(rows)[1], holdout)


def test_weights_that_many_rows_share_keep_their_proportions():
    weights = np.r_[np.full(100, 1e4), np.ones(900), np.zeros(50)]
    assert capped_weights(weights) == pytest.approx(weights / weights.mean())


@pytest.mark.parametrize(("placeholder", "count"), [(1e9, 600), (-999_999, 2000)])
@pytest.mark.parametrize(
    ("metric", "objective"),
    [("mae", None), ("rmse", None), ("mape", None), ("rmse", "huber"), ("rmse", "gamma")],
)
def test_rows_of_weight_0_have_no_effect(metric, objective, placeholder, count):
    rows, params = amounts(), {"objective": objective} if objective else {}
    padded = rows.take(np.r_[0:600, np.arange(count) % 600])
    padded.target[600:] = placeholder
    padded = replace(padded, weights=np.r_[np.ones(600), np.zeros(count)])

    def texts(dataset):
        learner, scorer = learn(dataset, metric, **QUICK, params=params)
        return scorer.model_text, learner.refit(dataset).model_text

    assert texts(padded) == texts(replace(rows, weights=np.ones(600)))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("count", [1, 3])
def test_a_few_rows_with_weight_are_enough_for_a_model(task, count):
    rows = replace(table(task), weights=1.0 * (np.arange(500) < count))
    learner, scorer = learn(rows)
    for predict in (scorer.predict, *learner.baselines().values()):
        assert np.isfinite(predict(rows.columns)).all()
