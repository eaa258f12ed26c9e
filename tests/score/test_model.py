import json
import pickle
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from msgspec import structs

import regrow
from regrow.score.bundle import write_bundle
from regrow.score.forest import Forest
from tests.projects import Folder, churners

AGE, PLAN = 'age [years], "rounded"', "age 套餐: {plan}"


def table(rows, **options):
    return churners(rows, **options).rename(columns={"age": AGE, "plan": PLAN})


@pytest.fixture(scope="module")
def trained(tmp_path_factory, prefect):
    folder = Folder(tmp_path_factory.mktemp("model")).start(
        table(900), "--key", "id", "--drop", "day", learn={"selection": "none"}
    )
    folder.run("train")
    return folder


@pytest.fixture(scope="module")
def model(trained):
    return regrow.load(trained.path)


@pytest.fixture
def rows():
    return table(200, start=2000)


def predict(trained, tmp_path, content, *options, name="in.csv"):
    answer = trained.run(
        "predict", Folder(tmp_path).write(name, content), "-o", tmp_path / "out.csv", *options
    )
    return pd.read_csv(tmp_path / "out.csv", dtype={"id": str}, engine="pyarrow"), answer


def test_columns_match_by_name_in_every_kind_of_input(trained, model, rows, tmp_path):
    expected = model.predict_proba(rows)
    assert expected[rows[AGE] > 65, 1].mean() > 0.6 > 0.2 > expected[rows[AGE] < 35, 1].mean()
    respelled = (
        rows.iloc[:, ::-1]
        .assign(extra=1)
        .rename(columns={"spend": " SPEND "})
        .astype({PLAN: "category", AGE: float})
    )
    for given in (
        respelled,
        pl.from_pandas(rows),
        pa.table(rows),
        rows.to_dict("records"),
        rows.to_dict("list"),
    ):
        np.testing.assert_array_equal(model.predict_proba(given), expected)
    for name in ("in.csv", "in.parquet"):
        scores, _ = predict(trained, tmp_path, respelled, name=name)
        assert (scores.id.tolist(), scores.probability.tolist()) == (
            rows.id.tolist(),
            expected[:, 1].tolist(),
        )


def test_one_row_scores_as_it_does_among_others(model, rows):
    rows.loc[0, AGE], rows.loc[1, PLAN], rows.loc[2, PLAN], rows.loc[3, "spend"] = (
        np.nan,
        None,
        "GOLD ",
        np.inf,
    )
    records = rows.to_dict("records")
    np.testing.assert_array_equal([model.predict_proba(row) for row in records], model.predict_proba(rows))
    assert [model.predict(row) for row in records] == model.predict(rows).tolist()
    assert model.predict({AGE.upper(): "79", PLAN: "basic", "spend": None}) == "yes"
    with pytest.warns(regrow.BrokenInputWarning, match="'spend'"):
        model.predict({AGE: 30, PLAN: "basic", "spend": "lots"})


def test_an_unseen_category_scores_as_a_missing_one(model, rows):
    few = rows.iloc[:5]
    unseen, missing = (model.predict_proba(few.assign(**{PLAN: value})) for value in ("platinum", None))
    np.testing.assert_array_equal(unseen, missing)
    assert (unseen != model.predict_proba(few.assign(**{PLAN: "basic"}))).any()


def test_a_missing_column_is_named_and_nothing_is_written(trained, model, rows, tmp_path):
    renamed = rows.rename(columns={"spend": "spent"})
    with pytest.raises(regrow.DataError, match=r"lacks the column 'spend'\. Did you mean 'spent'"):
        model.predict(renamed)
    file = Folder(tmp_path).write("in.csv", renamed)
    assert "in.csv lacks the column 'spend'" in trained.refuse("predict", file, "-o", tmp_path / "out.csv")
    assert "is the input file" in trained.refuse("predict", file, "-o", file)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_broken_input_is_scored_row_for_row_with_a_warning(trained, model, rows, tmp_path):
    broken = rows.astype({AGE: object}).assign(spend=rows.spend * 1000)
    broken.loc[3, AGE] = "forty"
    scores, answer = predict(trained, tmp_path, broken)
    assert len(scores) == len(rows)
    assert ["'forty'" in answer["warnings"][0], "'spend'" in answer["warnings"][1]] == [True, True]


@pytest.mark.parametrize("method", ["predict", "predict_proba", "explain", "encode"])
def test_each_broken_column_is_a_warning_at_the_callers_line(model, rows, method):
    with pytest.warns(regrow.BrokenInputWarning) as caught:
        getattr(model, method)(rows.assign(**{AGE: None, PLAN: None}))
    assert {str(warning.message).partition(" is empty")[0] for warning in caught} == {repr(AGE), repr(PLAN)}
    assert {warning.filename for warning in caught} == {__file__}


def test_extra_outputs_agree_with_lightgbm(trained, model, rows, tmp_path):
    matrix = model.encode(rows)
    scores, _ = predict(trained, tmp_path, rows, "--raw", "--leaves", "--trees", 3, "--keep", f"{AGE},churn")
    assert list(scores)[:4] == ["id", AGE, "churn", "prediction"]
    np.testing.assert_array_equal(
        scores.raw_score, model.booster.predict(matrix, raw_score=True, num_iteration=3)
    )
    np.testing.assert_array_equal(
        scores.filter(like="leaf_"), model.booster.predict(matrix, pred_leaf=True, num_iteration=3)
    )
    explained = model.explain(rows)
    assert set(explained) == {AGE, PLAN, "spend", "base"}
    np.testing.assert_allclose(explained.sum(axis=1), model.booster.predict(matrix, raw_score=True))


def test_a_kernel_that_disagreed_is_never_used(trained, model, rows, tmp_path, monkeypatch):
    options = "--raw", "--leaves", "--trees", 3
    expected, _ = predict(trained, tmp_path, rows, *options)
    metadata = structs.replace(model.metadata, kernel_agrees=False)
    write_bundle(tmp_path / "bundle", "v1", {"model.txt": model.scorer.model_text, "model.json": metadata})
    for method in ("predict", "leaves"):
        monkeypatch.delattr(Forest, method)
    pd.testing.assert_frame_equal(predict(Folder(tmp_path / "bundle"), tmp_path, rows, *options)[0], expected)
    assert regrow.load(tmp_path / "bundle").predict_proba(rows.iloc[:0]).shape == (0, 2)


def test_no_rows_give_no_scores(model, rows):
    assert (model.predict(rows.iloc[:0]).shape, model.predict_proba(rows.iloc[:0]).shape) == ((0,), (0, 2))


def test_a_version_scores_as_a_bundle_and_as_a_pickle(trained, model, rows, tmp_path):
    bundle = shutil.copytree(trained.project.versions / "v1", tmp_path / "bundle")
    for copy in (regrow.load(bundle), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(rows), model.predict_proba(rows))
    assert (
        Folder(bundle).run("predict", trained.path / "first.csv", "-o", tmp_path / "out.csv")["rows"] == 900
    )


def test_any_damaged_file_of_a_version_is_caught(trained, tmp_path):
    for original in (trained.project.versions / "v1").iterdir():
        bundle = shutil.copytree(original.parent, tmp_path / original.name)
        (bundle / original.name).write_bytes(original.read_bytes()[:-3])
        with pytest.raises(regrow.RegrowError, match="damaged"):
            regrow.load(bundle)


@pytest.mark.parametrize("document", ["versions/v1/manifest.json", "registry.json"])
def test_a_newer_format_is_refused(trained, tmp_path, document):
    copy = Folder(shutil.copytree(trained.path, tmp_path / "copy"))
    (copy.project.state / document).write_text(json.dumps({"format": 99, "champion": {"unheard": "of"}}))
    with pytest.raises(regrow.RegrowError, match=r"newer regrow \(format 99.*Upgrade"):
        regrow.load(copy.path)
