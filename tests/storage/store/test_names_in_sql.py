import numpy as np
import pandas as pd
import pytest

from regrow.storage.store.snapshot import take_snapshot
from regrow.tables.io.reading import read_table


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    names = ["t", "T", "Year", "YEAR", "_batch", "_ROW", "_reason"]
    table = pd.DataFrame({name: place + random.random(200).round(3) for place, name in enumerate(names)})
    return table.assign(_fold=[f"k{row}" for row in range(200)], prediction=table["T"] * 2 + 1)


def test_each_column_is_itself_in_a_query(folder, table):
    folder.start(table, "--key", "_fold", target="prediction")
    assert folder.query()[table.columns].equals(table)
    asked = """SELECT t, T, r."T" + 0 AS é, Year, "YEAR", YEAR(DATE '2024-01-01'), 'T' AS _ FROM rows r"""
    assert folder.query(asked).iloc[0].tolist() == [*table.iloc[0, [0, 1, 1, 2, 3]], 2024, "T"]
    assert list(folder.query('SELECT * EXCLUDE ("T"), max("T") OVER () AS m FROM rows'))[:2] == ["t", "Year"]
    assert list(folder.query('SELECT min("T") FROM rows')) == ['min("T")']
    assert "failed" in folder.refuse("data", "query", "SELECT year FROM rows")
    placed = folder.query("SELECT __batch, __row, _batch::DOUBLE FROM history LIMIT 1")
    assert placed.iloc[0].tolist() == [1, 1, table["_batch"][0]]
    assert list(folder.query("SELECT __reason, _reason FROM quarantined")) == ["__reason", "_reason"]

    repeated = "SELECT a.t, b.t, INTERVAL 1 MINUTE AS wait FROM rows a JOIN rows b ON a.t < b.t LIMIT 3"
    assert list(folder.query(repeated)) == ["t", "t.1", "wait"]
    folder.run("data", "query", repeated, "-o", out := folder.path / "out.parquet")
    assert read_table(out).eval("t < `t.1` and wait == 60").tolist() == [True] * 3


def test_each_column_is_itself_in_features_and_results(folder, table, prefect):
    folder.start(table, "--key", "_fold", target="prediction", drop=None, features={"gap": 'T - t + "Year"'})
    folder.run("train")
    folder.run("data", "snapshot", "-o", out := folder.path / "out.parquet")
    snapshot = read_table(out)
    assert snapshot[["t", "T"]].equals(table[["t", "T"]])
    np.testing.assert_allclose(snapshot.gap, table["T"] - table["t"] + table["Year"])
    folds = pd.DataFrame(folder.run("data", "out-of-fold")["rows"]).merge(table, on="_fold")
    assert folds.prediction_x.equals(folds.prediction_y)
    assert folds["__fold"].nunique() > 1
    assert not folds["_prediction"].equals(folds.prediction_y)


def test_each_column_of_a_side_table_is_itself(folder, table):
    folder.write("side.csv", "Year,t,T\n0,1,5\n")
    side = {"source": "side.csv", "on": [], "lag": 0, "columns": {"number": ["t", "T"]}}
    folder.start(table, "--time", "Year", target="prediction")
    folder.edit(side_tables={"s": side}, features={"gap": "s_T - s_t"})
    columns = take_snapshot(folder.project).dataset.widened().columns
    assert columns.select(["s_t", "s_T", "gap"]).to_pylist()[0] == {"s_t": 1, "s_T": 5, "gap": 4}


@pytest.mark.parametrize("feature", ["strptime(_fold, '%Q')", "strftime(t, '%Y')"])
def test_a_feature_with_a_bad_argument_is_refused_by_name(folder, table, feature):
    folder.start(table, target="prediction").edit(features={"odd": feature})
    assert "'odd' cannot be computed" in folder.refuse("data", "query", "FROM rows")
