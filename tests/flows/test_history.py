"""History from the table's own past and from an event table, through whole projects."""

import ctypes
import pickle
import shutil
import sqlite3
import warnings
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import regrow
from regrow.deployments.adhoc import connected
from regrow.score.model import BrokenInputWarning
from regrow.storage.locks import locked
from regrow.storage.store.snapshot import take_snapshot
from tests.projects import Folder

WRITTEN = {
    "last": "rows by shop: mean of sales, last time",
    "rows": "rows by shop: count, last 21 days",
    "priced": "price - (rows by shop: mean of price, last 2 times)",
    "seen": "visits: sum of people, last 7 days",
}
WEEKS, SHOPS = 40, 30


def make_tables():
    """Sales grow, wander, and follow the price and the last week's visits."""
    random = np.random.default_rng(0)
    week, shop = (index.ravel() for index in np.indices((WEEKS, SHOPS)))
    weeks, names = (
        pd.Timestamp("2023-01-02") + pd.to_timedelta(7 * week, "D"),
        [f"shop{each}x" for each in shop],
    )
    people, price = random.poisson(8, len(week)), random.normal(size=len(week)).round(2)
    level = 100 + random.normal(3, 4, (WEEKS, SHOPS)).cumsum(axis=0).ravel() + 20 * shop
    rows = pd.DataFrame(
        {"shop": names, "week": weeks, "price": price, "sales": (level + 3 * people - 4 * price).round(1)}
    )
    at = weeks - pd.to_timedelta(random.integers(25, 160, len(week)), "h")
    return rows, pd.DataFrame({"at": at, "shop": names, "people": people})


ROWS, VISITS = make_tables()
STORED = 34 * SHOPS


@pytest.fixture(scope="module")
def original(tmp_path_factory, prefect):
    folder = Folder(tmp_path_factory.mktemp("history"))
    roles = (
        "--key",
        "shop",
        "--time",
        "week",
        "--horizon",
        "1d",
        "--events",
        folder.write("visits.csv", VISITS),
    )
    folder.start(ROWS[:STORED], *roles, target="sales", features=WRITTEN, learn={"selection": "none"})
    return folder, folder.run("train")


@pytest.fixture
def live(original, tmp_path):
    return Folder(shutil.copytree(original[0].path, tmp_path / "copy"))


def features_of(model, rows):
    return pd.DataFrame(model.encode(rows), columns=model.metadata.preprocessing.encoder.names)


def assert_one_definition(folder, rows):
    """Training, a batch and single requests agree on these stored rows."""
    model, dataset = regrow.load(folder.path), take_snapshot(folder.project).dataset
    dataset = dataset.with_history(model.schema.history_for(model.features))
    trained = pd.DataFrame(
        {"shop": dataset.history.rows["shop"].to_pylist(), "week": pd.to_datetime(dataset.times, unit="s")}
    )
    expected = rows.merge(trained.assign(score=model.scorer.predict(dataset.columns)))["score"]
    assert len(expected) == len(rows)
    np.testing.assert_allclose(model.predict(rows), expected, rtol=1e-12)
    np.testing.assert_allclose([model.predict(row) for row in rows.to_dict("records")], expected, rtol=1e-12)


def test_it_follows_the_trend_and_scores_while_the_stores_are_held(original):
    folder, run = original
    assert run["score"] < 0.8 * run["baselines"]["last_value"]
    assert "The target is learned as its" in " ".join(run["notes"])
    coming = ROWS[STORED:][:SHOPS]
    with locked(folder.project.lock_path("store")), locked(folder.project.events / "visits/locks/store"):
        model = regrow.load(folder.path)
        assert sorted(model.columns) == ["price", "shop", "week"]
        assert np.abs(model.predict(coming.drop(columns="sales")) - coming["sales"]).mean() < 10
    assert "rows by shop" in folder.project.report_path("v1").read_text()


def test_one_definition_holds_through_late_corrected_retracted_and_forgotten_rows(live):
    model, asked = regrow.load(live.path), ROWS[STORED + SHOPS :][:SHOPS].drop(columns="sales")
    late, now = ROWS[STORED:][:SHOPS], ROWS[STORED + SHOPS :][:SHOPS]
    live.ingest("now.csv", now)
    live.ingest("late.csv", late.assign(sales=None))
    assert features_of(model, asked)["last"].tolist() == ROWS[STORED - SHOPS : STORED]["sales"].tolist()
    live.ingest("labels.csv", late[["shop", "week", "sales"]])
    assert features_of(model, asked)["last"].tolist() == late["sales"].tolist()
    batch = live.ingest("corrected.csv", late[:5].assign(sales=150.0, price=0.5))["batch"]
    assert features_of(model, asked)["last"].tolist() == [150] * 5 + late["sales"].tolist()[5:]
    parts = [
        sorted(len(pd.read_parquet(each)) for each in path.glob("*.parquet"))
        for path in live.project.history.iterdir()
    ]
    assert [5, SHOPS, SHOPS, SHOPS, STORED] in parts
    assert_one_definition(live, asked)

    live.run("data", "retract", batch)
    assert features_of(model, asked)["last"].tolist() == late["sales"].tolist()
    live.ingest("shouted.csv", VISITS[VISITS["shop"] == "shop3x"].assign(shop="SHOP3X"))
    live.run("data", "forget", "shop3x")
    live.ingest("again.csv", VISITS[VISITS["shop"] == "shop3x"].assign(people=9))
    assert features_of(model, asked)[["rows", "seen"]].loc[3].tolist() == [0, 0]
    assert (
        live.run("data", "query", "FROM history WHERE lower(shop) = 'shop3x'", "--events", "visits")["rows"]
        == []
    )
    assert not any(
        "shop3x" in set(pd.read_parquet(path)["shop"]) for path in live.project.history.glob("*/*.parquet")
    )
    assert_one_definition(live, asked.drop(index=asked.index[3]))


def test_a_file_is_history_for_its_own_later_rows_and_none_counts_twice(live):
    rows = ROWS[STORED - 2 * SHOPS :].sample(frac=1, random_state=0)
    scored = live.run("predict", live.write("rows.csv", rows), "-o", live.path / "scores.csv")
    assert scored["warnings"] == []
    live.ingest("rest.csv", ROWS[STORED:])
    model = regrow.load(live.path)
    expected = [model.predict(row) for row in rows.to_dict("records")]
    np.testing.assert_allclose(pd.read_csv(live.path / "scores.csv")["prediction"], expected, rtol=1e-12)
    found = live.run("monitor")
    assert found["live"]["rows"] == len(ROWS) - STORED
    assert live.run("train")["decision"] == "promoted"
    assert_one_definition(live, ROWS[-SHOPS:].drop(columns="sales"))


def test_stale_history_is_said_and_leaves_the_windows_where_it_ends(original):
    model, last = regrow.load(original[0].path), ROWS[-SHOPS:].drop(columns="sales")
    with pytest.warns(BrokenInputWarning, match="stale: the newest known .* are of 2023-08-2"):
        assert set(features_of(model, last)["rows"]) == {3}
    with pytest.warns(BrokenInputWarning) as caught:
        later = last.assign(week="2024-06-03")
        assert model.predict(later.iloc[0].to_dict()) == pytest.approx(model.predict(later)[0], rel=1e-12)
    assert any("events of 'visits'" in str(each.message) for each in caught)
    with pytest.warns(BrokenInputWarning, match="Hardly any 'shop'"):
        model.predict(pd.concat([ROWS[STORED:][:SHOPS]] * 2).assign(shop="#" + last["shop"].iloc[0]))


def test_a_damaged_copy_of_the_history_is_made_again_even_under_another_target(live):
    coming = ROWS[STORED:][:SHOPS]
    expected = regrow.load(live.path).predict(coming)
    for path in live.project.history.glob("*/*.parquet"):
        path.write_bytes(b"damaged")
    live.edit(target="sales * 2", features=None)
    np.testing.assert_array_equal(regrow.load(live.path).predict(coming), expected)
    shutil.rmtree(live.project.events)
    shutil.rmtree(live.project.history)
    with pytest.raises(regrow.RegrowError, match=r"reads history from .*visits, which is missing"):
        regrow.load(live.path).predict(coming)


def test_exports_carry_their_history_or_ask_for_it(original, tmp_path):
    folder, coming = original[0], ROWS[STORED:][:SHOPS].drop(columns="sales")
    model = regrow.load(folder.path)
    expected, features = model.predict(coming), features_of(model, coming)
    assert "rows of history" in folder.run("export", "-o", tmp_path / "whole")["warnings"][0]
    for carrying in (regrow.load(tmp_path / "whole"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(carrying.predict(coming), expected)

    asked = folder.run("export", "-o", tmp_path / "bare", "--no-history")["columns"]
    assert "seen" in asked
    assert not list((tmp_path / "bare").glob("*.parquet"))
    with pytest.raises(regrow.DataError, match="lacks the columns"):
        regrow.load(tmp_path / "bare").predict(coming)
    supplied = coming.assign(**{name: features[name].to_numpy() for name in asked if name not in coming})
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(regrow.load(tmp_path / "bare").predict(supplied), expected)

    folder.run("export", "-o", tmp_path / "model.so")
    cells, texts = supplied.iloc[0].map(str), ctypes.c_char_p * supplied.shape[1]
    answer = (ctypes.c_double * 128)()
    arguments = (texts(*map(str.encode, each)) for each in (cells.index, cells))
    assert (
        ctypes.CDLL(tmp_path / "model.so").regrow_score(*arguments, ctypes.c_size_t(len(cells)), answer, None)
        == 0
    )
    assert answer[1] == pytest.approx(expected[0], rel=1e-12)


@pytest.mark.parametrize(
    ("events", "said"),
    [
        (VISITS[: 20 * SHOPS], "events of 'calls' end on 2023-05-1"),
        (VISITS.assign(shop=VISITS["shop"] + "!"), "No 'shop' of the event table 'calls'"),
        (VISITS.drop(columns="shop"), "no column that says whose events these are"),
        (VISITS.assign(ended=VISITS["at"]), "several columns of dates"),
        (None, "has no file at 'calls.csv'"),
    ],
)
@pytest.mark.slow_after_first
def test_a_stale_broken_or_missing_event_source_stops_a_retrain(live, events, said):
    if events is not None:
        live.write("calls.csv", events)
    live.edit(events={"calls": {"source": "calls.csv"}})
    assert said in " ".join(live.refuse("train").split())


def test_each_file_finds_its_table(folder):
    spent = VISITS.rename(columns={"at": "week", "people": "sales"}).assign(till=1)
    files = [
        word for name in ("orders", "refunds") for word in ("--events", folder.write(f"{name}.csv", spent))
    ]
    folder.write("regrow.toml", '[features]\nn = "refunds: count"\n')
    folder.start(ROWS, "--key", "shop", "--time", "week", "--horizon", "1d", *files, target="sales")
    assert list(folder.project.schema.events) == ["orders", "refunds"]
    assert list(folder.project.schema.history) == ["n"]
    assert folder.ingest("refunds_2.csv", spent[:900])["events"] == "refunds"
    assert "several event tables" in folder.refuse("ingest", folder.write("july.csv", spent))
    [note] = folder.ingest("refunds_2.csv", spent[:900].assign(till=2))["notes"]
    assert "`regrow data retract 1 --events refunds`" in note


def test_events_come_from_a_database_once_each(live, prefect):
    def stored(count):
        with closing(sqlite3.connect(live.path / "calls.db")) as connection:
            VISITS[:count].rename(columns={"people": "calls"}).to_sql(
                "calls", connection, if_exists="replace", index=False
            )
        with connected(prefect, live.project):
            from regrow.flows.score import score

            assert score(str(live.path), "nothing/*.csv") == []
        return live.run("data", "query", "SELECT count(*) AS n FROM rows", "--events", "calls")["rows"][0][
            "n"
        ]

    events = {"source": "db:phone", "on": ["shop"], "time": "at", "columns": {"number": ["calls"]}}
    live.edit(
        databases={"phone": {"url": "sqlite:///calls.db", "query": "SELECT * FROM calls ORDER BY random()"}},
        events={"calls": events},
    )
    assert [stored(count) for count in (900, 1000, 1000)] == [900, 1000, 1000]


def test_broken_labels_stay_out_of_the_live_history_until_they_are_corrected(live):
    wrong, asked = ROWS[STORED:][: 2 * SHOPS], ROWS[STORED + 2 * SHOPS :][:SHOPS]
    live.ingest("wrong.csv", wrong.assign(sales=wrong["sales"].sample(frac=1, random_state=0).to_numpy()))
    assert live.run("train")["code"] == "broken_labels"
    with pytest.warns(BrokenInputWarning, match="newest known labels"):
        assert (
            features_of(regrow.load(live.path), asked)["last"].tolist()
            == ROWS[STORED - SHOPS : STORED]["sales"].tolist()
        )
    live.ingest("right.csv", wrong)
    assert features_of(regrow.load(live.path), asked)["last"].tolist() == wrong["sales"].tolist()[SHOPS:]


@pytest.mark.slow
def test_a_model_from_elsewhere_can_read_written_features_and_a_backtest_uses_history(live):
    import lightgbm as lgb

    live.run("data", "snapshot", "-o", live.path / "rows.parquet")
    rows = pd.read_parquet(live.path / "rows.parquet")
    booster = lgb.train(
        {"verbose": -1, "num_threads": 1}, lgb.Dataset(rows[["last", "seen", "price"]], rows["sales"]), 20
    )
    booster.save_model(live.path / "old.txt")
    live.run("adopt", live.path / "old.txt", "--trained-until", "2023-08-21")
    np.testing.assert_allclose(
        regrow.load(live.path).predict(ROWS[:STORED]), booster.predict(rows[["last", "seen", "price"]])
    )
    never = live.run("backtest", "--every", "never", "--start", "2023-06-01")["schedules"][-1]
    assert never["score"]["value"] < 13


def test_a_spec_that_asks_for_no_history_gets_none_and_is_told_what_to_set(folder, prefect):
    roles = ("--key", "shop", "--time", "week", "--label-delay", "0")
    run = folder.start(ROWS, *roles, target="sales", entities=None).run("train")
    assert 'History features are off. To try them, set entities = ["shop"] in regrow.toml.' in run["notes"]
    assert not regrow.load(folder.path, "v1").schema.history
