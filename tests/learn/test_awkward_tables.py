from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.datasets.dataset import Dataset
from regrow.errors import DataError
from regrow.evaluate.metrics import NAMES, get_metric
from regrow.learn import boosting
from regrow.learn.final.fitting import fit
from regrow.learn.learner import Learner
from regrow.learn.settings import LearnSettings
from tests.learn.tables import TASKS, labelled, learn, loss, predict, table, with_columns


def awkward(task, rows, random):
    columns = {
        "plain": random.normal(size=rows),
        "wild": random.choice([np.inf, -np.inf, 1e308, -1e308, 5e-324, 0, np.nan], rows),
        "gaps": pa.nulls(rows, pa.float64()),
        "no labels": pa.nulls(rows, pa.string()),
        "no dates": pa.nulls(rows, pa.timestamp("us")),
        "same": np.ones(rows),
        "ids": [f"id{row}" for row in range(rows)],
        "kind": pa.array(random.choice(["a", "A", "", None], rows), pa.string()),
        "when": [datetime(1, 1, 1) + timedelta(int(days)) for days in random.integers(0, 3_000_000, rows)],
    }
    names = random.choice(list(columns), random.integers(1, len(columns)), replace=False)
    picked = pa.table({str(name): pa.array(columns[name], from_pandas=name == "wild") for name in names})
    classes = {"binary": 2, "multiclass": 5}.get(task, 0)
    target = np.r_[0, 1, random.random(rows - 2) < random.choice([0, 0.05, 0.5])] * 1.0
    return Dataset(
        task,
        picked,
        target,
        classes,
        times=random.integers(0, random.integers(1, 4), rows) * 1.0 if random.random() < 0.5 else None,
        groups=random.integers(0, random.integers(1, 9), rows)
        if task == "ranking" or random.random() < 0.3
        else None,
        weights=np.r_[1, random.choice([0, 1e-3, 50], rows - 1)] if random.random() < 0.3 else None,
    )


@given(task=st.sampled_from(TASKS), rows=st.sampled_from([2, 5, 20, 150]), seed=st.integers(0, 10**6))
@settings(derandomize=True, deadline=None, max_examples=30)
def test_any_table_gives_finite_predictions(task, rows, seed):
    random = np.random.default_rng(seed)
    dataset, metric = awkward(task, rows, random), get_metric(random.choice(NAMES[task]), task)
    selection = str(random.choice(["auto", "auto", "none", "null", "permutation"]))
    learner = Learner(dataset, LearnSettings(trials=2, threads=1, selection=selection), metric)
    found = [baseline(dataset.columns) for baseline in learner.baselines().values()]
    learner.tune()
    learner.select()
    found += [learner.train().predict(dataset.columns), learner.refit(dataset).predict(dataset.columns)]
    for predictions in found:
        assert predictions.shape == ((rows, 5) if task == "multiclass" else (rows,))
        assert np.isfinite(predictions).all()
    assert np.isfinite(list(learner.summary().loss_by_stage.values())).all()


def test_odd_column_names_never_reach_lightgbm():
    names = ['a[0], "x": {y}', "价格\n", "a_0_x_y"]
    rows = table()
    rows = replace(rows, columns=rows.columns.rename_columns(names))
    scorer = learn(rows, learn_features=False)[1]
    assert scorer.preprocessing.encoder.inputs == tuple(names)
    assert scorer.booster.feature_name() == ["a_0_x_y_2", "column_1", "a_0_x_y"]
    assert loss(scorer, rows) < 0.3


def test_a_class_with_one_row_or_none_keeps_a_small_probability():
    rows = table("multiclass")
    rows = replace(rows, target=np.r_[3, rows.target[1:]], classes=5)
    scorer = learn(rows)[1]
    shares = predict(scorer, table("multiclass", seed=1)).mean(axis=0)
    assert 1e-6 < shares[3] < 0.01 and 1e-6 < shares[4] < 0.01
    assert loss(scorer, table("multiclass", seed=1)) < 0.5


def test_with_no_useful_column_the_model_is_the_mean():
    rows = with_columns(table("regression"), a=np.ones(500), b=np.zeros(500), plan=["gold"] * 500)
    assert predict(learn(rows)[1], rows) == pytest.approx(rows.target.mean())


def test_a_target_far_from_zero_keeps_its_detail():
    def far(rows):
        return replace(rows, target=rows.target + 1.7e9)

    assert loss(learn(far(table("regression")))[1], far(table("regression", seed=1))) < 1


@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_the_unit_of_the_target_does_not_matter(scale):
    rows = table("regression")
    scaled = replace(rows, target=rows.target * scale)
    assert loss(learn(scaled)[1], scaled) / scale == pytest.approx(loss(learn(rows)[1], rows), rel=0.2)


def test_a_table_too_big_for_one_matrix_is_binned_in_slices(monkeypatch):
    monkeypatch.setattr(boosting, "_WHOLE_CELLS", 1000)
    assert loss(learn(table(rows=1000))[1], table(seed=1)) < 0.3


def test_no_columns_and_negative_weights_are_refused():
    with pytest.raises(DataError, match="no column"):
        learn(replace(table(), columns=pa.table({})))
    with pytest.raises(DataError, match="weights"):
        learn(replace(table(), weights=np.linspace(-1, 1, 500)))


def test_a_periodic_column_of_a_large_table_keeps_its_bins(monkeypatch):
    monkeypatch.setattr(boosting, "_WHOLE_CELLS", 1000)
    monkeypatch.setattr(boosting, "_EDGE_ROWS", 200)
    hour = np.arange(4800) % 24 * 1.0
    rows = labelled("regression", {"hour": hour}, np.sin(hour))
    learner, scorer = learn(rows)
    assert loss(scorer, rows) < 0.05 and learner.summary().rows == len(rows)


def test_a_final_fit_far_worse_than_its_cross_validation_is_not_returned():
    def blind(problem, plan, dataset, *others):
        return fit(problem, plan, with_columns(dataset, a=np.zeros(len(dataset))), *others)

    learner, scorer = learn(table("regression"), options={"final_fit": blind})
    assert loss(scorer, table("regression", seed=1)) < 0.8
    assert "far worse" in learner.summary().notes[-1]
