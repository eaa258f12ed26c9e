from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info

from regrow.errors import SpecError
from regrow.estimators import Classifier
from regrow.evaluate.metrics import get_metric
from regrow.learn.initial_model import InitialModel
from regrow.learn.lgbm import parameters
from regrow.learn.settings import LearnSettings
from tests.learn.tables import learn, loss, predict, table, with_columns


def test_fixed_parameters_hold_under_any_name():
    learner, scorer = learn(table(), params={"max_leaves": 3, "n_estimators": 37, "eta": 0.2}, trials=4)
    assert [tree["num_leaves"] for tree in scorer.booster.dump_model()["tree_info"]] == [3] * 37
    assert learner.summary().params["learning_rate"] == 0.2
    assert all("num_leaves" not in trial.params for trial in learner.trials)


def test_parameters_are_still_checked_without_lightgbms_private_table_of_aliases(monkeypatch):
    known = parameters._main_names()
    monkeypatch.setattr(parameters, "_main_names", parameters._main_names.__wrapped__)
    lgb.Booster({"verbosity": -1}, lgb.Dataset(np.zeros((2, 1)), np.zeros(2)))  # LightGBM caches the table.
    monkeypatch.delattr(lgb.basic._ConfigAliases, "_get_all_param_aliases")
    assert parameters._main_names().items() <= known.items()
    assert learn(table(), params={"num_leaves": 3, "n_estimators": 7})[1].booster.num_trees() == 7
    with pytest.raises(SpecError, match="Did you mean 'num_leaves'"):
        parameters.under_main_names({"num_leafs": 3})


def test_a_row_fraction_works_without_a_frequency():
    scorer = learn(table(rows=1000), params={"subsample": 0.3})[1]
    assert scorer.booster.dump_model()["tree_info"][0]["tree_structure"]["internal_count"] < 400


@pytest.mark.parametrize(
    "params", [{"objective": "poisson"}, {"objective": "l1"}, {"boosting_type": "goss"}, {"max_bin": 15}]
)
def test_other_objectives_and_sampling(params):
    rows = table("regression")
    rows = replace(rows, target=rows.target + 10)
    scorer = learn(rows, params=params, trials=3)[1]
    assert loss(scorer, rows) < 0.8 and scorer.model_text != learn(rows, trials=3)[1].model_text
    assert scorer.predict(rows.columns) == pytest.approx(predict(scorer, rows))


def test_a_monotone_column_never_lowers_the_score():
    rows = table("regression", 800)
    rows = replace(rows, target=rows.target + rows.columns["b"].to_numpy() / 2)
    line = with_columns(rows.take(np.zeros(50, int)), b=np.linspace(-3, 3, 50))
    assert np.diff(predict(learn(rows)[1], line)).min() < 0
    rises = np.diff(predict(learn(rows, monotone={"b": 1})[1], line))
    assert rises.min() >= 0 < rises.max()


def test_threads_are_limited_everywhere(monkeypatch):
    asked, pools, create = [], [], lgb.Booster.__init__

    def spy(booster, params=None, *others, **options):
        asked.extend([params["num_threads"]] if params else [])  # Loading a model takes none.
        create(booster, params, *others, **options)

    monkeypatch.setattr(lgb.Booster, "__init__", spy)
    learn(table(), threads=1, on_trial=lambda _: pools.extend(threadpool_info()))
    assert set(asked) == {pool["num_threads"] for pool in pools} == {1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"params": {"num_leafs": 3}}, "Did you mean 'num_lea"),
        ({"params": {"eta": 0.1, "learning_rate": 0.2}}, "the same LightGBM parameter"),
        ({"params": {"num_leaves": 1}}, "LightGBM refuses"),
        ({"params": {"num_leaves": "many"}}, "LightGBM refuses"),
        ({"params": {"pos_bagging_fraction": 0.5}}, "spoils probabilities"),
        ({"params": {"n_jobs": 64}}, "Set `threads`"),
        ({"params": {"objective": "poisson"}}, "not an objective for a binary task"),
        ({"params": {"eta": 0.1}, "space": {"learning_rate": [0.2]}}, "more than one of"),
        ({"monotone": {"plan": 1}}, "not a numeric feature"),
    ],
)
def test_bad_parameters_are_refused(settings, message):
    with pytest.raises(SpecError, match=message):
        Classifier(trials=1, **settings).fit(table().columns, table().target)


@pytest.mark.parametrize(
    "settings", [{"budget": 0}, {"budget": float("nan")}, {"threads": 0}, {"threshold": 1}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(SpecError, match=next(iter(settings))):
        LearnSettings(**settings)


def test_a_monotone_column_holds_beside_empty_cells_and_learned_features():
    rows = table("regression", 800)
    a, b = (rows.columns[name].to_numpy() for name in "ab")
    rows = replace(rows, target=rows.target + 3 * a * b)
    scorer = learn(rows, monotone={"b": -1})[1]
    for other in (-2.0, 2.0, None):
        line = rows.take(np.zeros(50, int))
        line = with_columns(line, a=pa.array([other] * 50, pa.float64()), b=np.linspace(-3, 3, 50))
        assert np.diff(predict(scorer, line)).max() <= 0


def test_only_a_monotone_model_is_continued_under_monotone():
    rows = replace(table("regression"), ids=np.arange(500))
    settings, metric = (
        LearnSettings(monotone={"b": 1}, continue_training=True),
        get_metric(None, "regression"),
    )
    free, bound = (InitialModel(learn(rows, monotone=one)[1], np.arange(10)) for one in ({}, {"b": 1}))
    assert "not monotone in 'b'" in free.obstacle(rows, settings, metric)
    assert bound.obstacle(rows, settings, metric) is None
