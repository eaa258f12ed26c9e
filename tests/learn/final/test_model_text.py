import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from regrow.evaluate.metrics import get_metric
from regrow.learn.final.fitting import MemberPlan, fit
from regrow.learn.initial_model import InitialModel
from regrow.learn.problem import make_problem
from regrow.learn.settings import LearnSettings
from regrow.score.parity import disagreement
from regrow.score.scorer import Preprocessing, Scorer
from regrow.tables.schema.encoding_features import Combination, Plain, TargetEncoding
from tests.learn.tables import labelled, learn, predict, with_columns

SHOPS = np.array([f"shop {number}" for number in range(41)])


def people(rows=2050, seed=0):
    random = np.random.default_rng(seed)
    age, shop, gold = random.uniform(20, 80, rows), np.arange(rows) % 41, random.random(rows) < 0.8
    columns = {"age": age, "shop": SHOPS[shop], "plan": np.where(gold, "gold", "iron")}
    rows = labelled("regression", columns, age + 2 * shop + 30 * gold + random.normal(size=rows))
    return replace(rows, ids=np.arange(len(rows)) + 10_000 * seed)


def emptied(rows, name):
    return with_columns(rows, **{name: pa.nulls(len(rows), rows.columns[name].type)})


@pytest.mark.parametrize("categories", ["native", "label"])
def test_an_empty_cell_is_scored_as_a_typical_one_where_training_had_none(categories):
    rows = people()
    scorer = learn(rows, categories=categories, learn_features=False)[1]
    assert np.abs(predict(scorer, rows) - rows.target).mean() < 3
    for name, typical in {"age": np.median(rows.columns["age"]), "shop": "shop 20", "plan": "gold"}.items():
        filled = predict(scorer, with_columns(rows, **{name: [typical] * len(rows)}))
        assert np.abs(predict(scorer, emptied(rows, name)) - filled).mean() < 5
    matrix = scorer.preprocessing.encoder.encode(emptied(rows, "shop").columns)
    assert disagreement(scorer.forest, scorer.model_text, matrix) is None


def test_rows_without_an_empty_cell_score_as_lightgbm_grew_them(monkeypatch):
    rows = people()
    rewritten = learn(rows)[1]
    monkeypatch.setattr("regrow.learn.final.model_text.route_missing_values", lambda *_, **__: None)
    grown = learn(rows)[1]
    assert rewritten.model_text != grown.model_text
    assert (predict(rewritten, rows) == predict(grown, rows)).all()


def test_learned_features_of_an_empty_cell_are_typical_too():
    rows = people()
    rows = with_columns(rows, start=np.random.default_rng(1).uniform(-30, -10, len(rows)))
    age, start, shop = Plain("age", "number"), Plain("start", "number"), Plain("shop", "category")
    plan = (
        Combination((age, start), "-"),
        TargetEncoding((shop,), "frequency"),
        TargetEncoding((shop,), "target"),
    )
    problem = make_problem(rows, LearnSettings(threads=1), get_metric(None, "regression"))
    fitted = fit(problem, plan, rows, [MemberPlan(problem.params({}), 1, 5, 40, 1, 1)], math.inf)
    scorer = Scorer(fitted.text, Preprocessing(fitted.encoder))
    assert fitted.encoder.encode(emptied(rows, "shop").columns)[0, 1] == 1 / len(SHOPS)
    for name in ("age", "start", "shop"):
        assert predict(scorer, emptied(rows, name)).mean() == pytest.approx(rows.target.mean(), abs=4)


def test_one_stray_cell_does_not_decide_for_all_empty_ones():
    rows = people()
    ages = pa.array(rows.columns["age"].to_numpy(), mask=rows.target == rows.target.min())
    rows = with_columns(rows, age=ages)
    scorer = learn(rows, learn_features=False)[1]
    assert predict(scorer, emptied(rows, "age")).mean() == pytest.approx(rows.target.mean(), abs=4)


def test_what_training_taught_about_empty_cells_is_kept():
    rows = people()
    gaps = np.arange(len(rows)) % 10 == 0
    rows = with_columns(rows, age=pa.array(rows.columns["age"].to_numpy(), mask=gaps))
    rows = replace(rows, target=np.where(gaps, 500, rows.target))
    assert predict(learn(rows)[1], emptied(rows, "age")).mean() == pytest.approx(500, abs=10)


def test_continued_training_fixes_the_trees_that_it_keeps(monkeypatch):
    first, later = people(), people(seed=1)
    with monkeypatch.context() as patch:
        patch.setattr("regrow.learn.final.model_text.route_missing_values", lambda *_, **__: None)
        initial = learn(first, learn_features=False)[1]
    scorer = learn(
        later, continue_training=True, options={"initial_model": InitialModel(initial, first.ids)}
    )[1]
    unknown = emptied(later, "age")
    assert predict(initial, unknown).mean() < later.target.mean() - 20
    assert predict(scorer, unknown).mean() == pytest.approx(later.target.mean(), abs=4)
