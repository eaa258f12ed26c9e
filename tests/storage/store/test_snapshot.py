import numpy as np
import pandas as pd
import pytest

import regrow
from regrow.storage.store.database import opened
from regrow.storage.store.snapshot import take_snapshot
from tests.projects import churners


def days(snapshot):
    return pd.to_datetime(snapshot.dataset.times, unit="s")


def test_rows_without_a_label_are_stored_and_not_trained_on(folder):
    table = churners(100)
    table.loc[::4, "churn"] = None
    folder.start(table)
    assert folder.run("status")["rows"] == 100
    assert take_snapshot(folder.project).dataset.target.tolist() == (table.churn.dropna() == "yes").tolist()


def test_features_keep_to_their_labels_in_whatever_order_the_store_holds_them(folder):
    folder.start(churners(300))
    before = take_snapshot(folder.project).fingerprint
    with opened(folder.project) as database:
        database.run("CREATE OR REPLACE TABLE features AS FROM features ORDER BY hash(row_id)")
    assert take_snapshot(folder.project).fingerprint == before


def test_label_delay_and_window_cut_by_the_datas_own_clock(folder):
    table = churners(24 * 20)
    folder.start(table, "--time", "day", label_delay="2d", window="1w")
    snapshot, last = take_snapshot(folder.project), table.day.max()
    assert days(snapshot).max() == last - pd.Timedelta(days=2)
    assert (len(snapshot.dataset), snapshot.immature) == (24 * 7, 48)

    folder.ingest("typo.csv", churners(1, start=999).assign(day=pd.Timestamp("2200-01-01")))
    assert take_snapshot(folder.project).fingerprint == snapshot.fingerprint
    folder.ingest("next.csv", churners(24, start=24 * 20).assign(churn=None))
    assert days(take_snapshot(folder.project)).max() == last - pd.Timedelta(days=1)


def test_a_time_column_of_plain_numbers_takes_plain_durations(folder):
    folder.start(churners(200).assign(week=np.arange(200) // 10), "--time", "week", label_delay=2, window=5)
    assert set(take_snapshot(folder.project).dataset.times) == {13, 14, 15, 16, 17}


def test_only_a_change_of_trainable_rows_is_something_new(folder):
    table = churners(100).assign(note="a")
    folder.start(table, "--key", "id", "--drop", "note")
    before = take_snapshot(folder.project).fingerprint
    folder.ingest("unlabelled.csv", churners(10, start=100).assign(churn=None))
    folder.ingest("notes.csv", table.assign(note="b"))
    assert take_snapshot(folder.project).fingerprint == before
    folder.ingest("label.csv", pd.DataFrame({"id": ["c100"], "churn": ["yes"]}))
    assert take_snapshot(folder.project).fingerprint != before


def test_a_versions_data_is_rebuilt_after_everything_has_changed(folder, prefect):
    table = churners(300).astype({"age": object})
    table.loc[0, "age"] = "old"
    folder.start(table, "--key", "id", "--drop", "day").run("train")
    folder.run("data", "quarantine", "--release", "--force")
    folder.ingest("second.csv", pd.concat([table.iloc[1:50].assign(age=30), churners(50, start=300)]))
    folder.run("data", "retract", 1)
    folder.edit(drop=["day", "plan"], features={"half": "spend / 2"})

    result = folder.invoke("data", "snapshot", "v1", "-o", folder.path / "v1.parquet")
    assert "differ" not in result.output
    expected = table.iloc[1:][["age", "spend", "plan", "churn"]]
    assert pd.read_parquet(folder.path / "v1.parquet").values.tolist() == expected.values.tolist()


@pytest.fixture
def prices():
    """A reading for each plan every six hours, whose value is its own hour, so that a join shows what it took."""
    hours = np.arange(0, 600, 6)
    moments = pd.Timestamp("2020-01-01") + pd.to_timedelta(hours, unit="h")
    return pd.concat(pd.DataFrame({"plan": plan, "at": moments, "hour": hours}) for plan in ("basic", "gold"))


SIDE = {"source": "prices/*.csv", "on": ["plan"], "time": "at", "lag": "2h", "columns": {"number": ["hour"]}}


def test_a_side_table_never_comes_from_the_future(folder, prices):
    table = churners(700)
    folder.write("prices/all.csv", prices)
    folder.start(table, "--time", "day", side_tables={"price": SIDE | {"max_age": "1d"}})
    joined = take_snapshot(folder.project).dataset.columns["price_hour"].to_numpy()
    known_by = np.arange(700) - 2
    expected = np.minimum(known_by // 6 * 6, 594).astype(float)
    expected[(known_by < 0) | (known_by > 594 + 24) | (table.plan == "silver")] = np.nan
    np.testing.assert_array_equal(joined, expected)


def test_a_side_key_matches_loosely_unless_the_stored_rows_tell_the_spellings_apart(folder, prices, prefect):
    table = churners(600).replace({"plan": {"basic": "BASIC", "silver": "Gold"}})
    folder.write("prices/all.csv", prices)
    folder.start(table, "--time", "day", side_tables={"price": SIDE}, learn={"selection": "none"})
    joined = take_snapshot(folder.project).dataset.columns["price_hour"].to_numpy()
    assert (np.isnan(joined) == (table.plan == "Gold"))[2:].all()
    folder.run("train")
    model = regrow.load(folder.path, "v1")
    rows = [table[-1:].assign(plan=plan) for plan in ("BASIC", "Gold", "gold", "Basic")]
    hour = model.metadata.preprocessing.encoder.names.index("price_hour")
    np.testing.assert_array_equal([model.encode(row)[0, hour] for row in rows], [594, np.nan, 594, 594])


def test_side_rows_outlive_their_file(folder, prices):
    folder.write("prices/latest.csv", prices[prices.hour < 300])
    folder.start(churners(600), "--time", "day", side_tables={"price": SIDE})
    take_snapshot(folder.project)
    folder.write("prices/latest.csv", prices[prices.hour >= 300])
    joined = take_snapshot(folder.project).dataset.columns["price_hour"].drop_null().to_numpy()
    assert (joined.min(), joined.max()) == (0, 594)


@pytest.mark.slow
def test_features_and_weather_are_the_same_in_training_and_scoring(folder, shared_data, prefect):
    flights = pd.read_parquet(shared_data / "bench" / "nyc_flights.parquet")
    flights = flights.query("month == 6 and arr_delay == arr_delay")[
        ["time_hour", "origin", "dest", "hour", "distance", "arr_delay"]
    ]
    weather = pd.read_parquet(shared_data / "bench" / "nyc_weather.parquet")
    folder.write("weather.parquet", weather)
    side = {
        "source": "weather.parquet",
        "on": ["origin"],
        "lag": "1h",
        "columns": {"number": ["pressure", "humid"]},
    }
    folder.start(
        flights, "--time", "time_hour", target="arr_delay", name="june.parquet",
        side_tables={"weather": side},
        features={"muggy": "weather_humid * hour / 24", "route": "origin || '-' || dest"},
        learn={"selection": "none"},
    )  # fmt: skip
    folder.run("train")
    model, trained = regrow.load(folder.path), take_snapshot(folder.project).dataset.columns
    assert {"weather_pressure", "muggy", "route"} <= set(model.features)

    expected = pd.merge_asof(
        flights.reset_index().assign(known=lambda t: t.time_hour - pd.Timedelta(hours=1)).sort_values("known"),
        weather.sort_values("time_hour").astype({"time_hour": flights.time_hour.dtype}),
        left_on="known", right_on="time_hour", by="origin",
    ).sort_values("index")  # fmt: skip
    np.testing.assert_array_equal(trained["weather_pressure"].to_numpy(), expected.pressure)

    scores = model.scorer.predict(trained)
    np.testing.assert_array_equal(model.predict(flights), scores)
    for row in (0, 5000, len(flights) - 1):
        assert model.predict(flights.iloc[row].to_dict()) == scores[row]

    bundle = regrow.load(folder.project.versions / "v1")
    with pytest.raises(regrow.DataError, match="'weather_pressure'"):
        bundle.predict(flights)
    supplied = flights.assign(weather_pressure=expected.pressure.values, weather_humid=expected.humid.values)
    np.testing.assert_array_equal(bundle.predict(supplied), scores)


def test_columns_are_held_in_the_smallest_type_that_loses_nothing(folder):
    table = churners(300).assign(half=lambda rows: rows.age / 2, large=lambda rows: rows.age * 1000)
    folder.start(table, "--key", "id", features={"square": "age * age"})
    dataset = take_snapshot(folder.project).dataset
    widths = {field.name: field.type.bit_width for field in dataset.columns.schema}
    assert widths == {"age": 8, "plan": 8, "square": 16, "half": 32, "large": 32, "spend": 64, "day": 64}
    expected = table.assign(square=table.age**2)[list(widths)]
    pd.testing.assert_frame_equal(dataset.widened().columns.to_pandas(), expected, check_dtype=False)


def test_what_cannot_fit_in_memory_is_refused(folder, monkeypatch):
    folder.start(churners(3000))
    monkeypatch.setattr("regrow.system.memory.total_memory", lambda: 3 * 2**28 + 100_000)
    assert "Split it into smaller files" in folder.refuse(
        "ingest", folder.write("more.csv", churners(3000, start=3000))
    )
    with pytest.raises(regrow.DataError, match="Set window"):
        take_snapshot(folder.project)
