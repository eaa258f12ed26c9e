"""A model as regrow itself trains it, with learned features, a SQL feature and a side table."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

import regrow
from tests.export.models import assert_c_agrees, assert_python_agrees, build_caller, export
from tests.projects import Folder, churners


def rates(rows):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(rows), unit="h")
    return pd.DataFrame({"day": days, "rate": np.random.default_rng(5).normal(size=rows).round(3)})


@pytest.fixture(scope="module")
def trained(tmp_path_factory, prefect):
    folder = Folder(tmp_path_factory.mktemp("trained"))
    folder.write("private-rates.csv", rates(1500))
    folder.start(
        churners(1200),
        *("--key", "id", "--time", "day"),
        name="private-customers.csv",
        features={"thrift": "age / (1 + spend)"},
        side_tables={"bank": {"source": "private-rates.csv", "lag": "0d", "columns": {"number": ["rate"]}}},
        learn={"selection": "none"},
    )
    folder.run("train")
    return folder


@pytest.fixture
def rows():
    rows = churners(300, start=1200)
    return rows.assign(
        bank_rate=rates(1500)["rate"][1200:].to_numpy(), thrift=rows["age"] / (1 + rows["spend"])
    )


def test_a_bundle_and_a_pickle_score_without_their_project(trained, rows, tmp_path, monkeypatch):
    expected = regrow.load(trained.path).predict_proba(rows.drop(columns=["bank_rate", "thrift"]))
    answer = trained.run("export", "v1", "-o", tmp_path / "bundle")
    assert "bank_rate" in answer["columns"]
    assert [warning.split("'")[1] for warning in answer["warnings"]] == ["bank_rate"]
    export(trained, "pickle", tmp_path / "model.pickle")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    shutil.move(tmp_path / "bundle", "moved")
    for model in (regrow.load("moved"), pickle.loads((tmp_path / "model.pickle").read_bytes())):
        np.testing.assert_array_equal(model.predict_proba(rows[answer["columns"]]), expected)
        with pytest.raises(regrow.DataError, match="bank_rate"):
            model.predict(rows.drop(columns="bank_rate"))


def test_rows_and_sources_stay_in_the_project(trained, tmp_path):
    bundle = export(trained, "bundle", tmp_path / "bundle")
    assert {path.suffix for path in bundle.iterdir()} == {"", ".json", ".txt"}
    for path in [*bundle.iterdir(), export(trained, "pickle", tmp_path / "model.pickle")]:
        assert b"private-" not in path.read_bytes(), path
    assert json.loads((bundle / "metrics.json").read_text())["score"]["value"] > 0


def test_other_callers_are_asked_for_what_only_regrow_computes(trained, rows, tmp_path):
    answer = trained.run("export", "--format", "c", "-o", tmp_path / "source")
    assert {"thrift", "bank_rate"} <= set(answer["columns"])
    for said in ("age / (1 + spend)", "rate in the side table bank"):
        assert said in " ".join(answer["warnings"])
        assert said in (tmp_path / "source/README.md").read_text()
    model, texts = regrow.load(trained.path), rows.astype(str)
    assert_c_agrees(model, texts, build_caller(tmp_path / "source", tmp_path / "caller"))
    forms = ("lightgbm", "json", "treelite")
    assert_python_agrees({export(trained, form, tmp_path / f"model.{form}"): model for form in forms}, texts)
