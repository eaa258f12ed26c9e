import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import regrow
from regrow.storage.store.snapshot import take_snapshot
from regrow.tables.options import ReadOptions
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import row_times
from regrow.tables.schema.schema import Schema, Target

TICKS = pd.to_datetime(1_700_000_000 * 10**9 + np.arange(400) * 250, utc=True)


def autumn(zone, day="2024-10-27", step="20min"):
    middle = pd.Timestamp(day, tz="UTC")
    return pd.date_range(middle - pd.Timedelta(days=2), middle + pd.Timedelta(days=2), freq=step).tz_convert(
        zone
    )


def readings(at):
    random = np.random.default_rng(0)
    return pd.DataFrame({"meter": "m1", "at": at, "x": random.normal(size=len(at))}).eval("y = 3 * x")


def placed(cells, zone=None, kind="datetime"):
    schema = Schema(
        types={"at": kind},
        target=Target("y", "regression"),
        features=(),
        time="at",
        read=ReadOptions(time_zone=zone),
    )
    seconds, remainders = row_times(RawTable(pa.table({"at": cells}), "cells"), schema)
    return list(zip(seconds.to_pylist(), remainders.tolist(), strict=True))


@pytest.mark.parametrize(
    ("zone", "at"),
    [
        *((zone, autumn(zone)) for zone in ("Europe/Berlin", "Europe/London", "Atlantic/Azores")),
        ("America/St_Johns", autumn("America/St_Johns", "2024-11-03")),
        ("Australia/Lord_Howe", autumn("Australia/Lord_Howe", "2024-04-07", "10min")),
        ("Europe/Berlin", pd.Timestamp("2024-10-27 01:30", tz="UTC") + (TICKS - TICKS[0])),
        (None, TICKS),
    ],
)
def test_every_spelling_of_an_instant_names_it_alone_and_keeps_the_order(zone, at):
    expected = placed(pa.array(at), zone)
    assert len(set(expected)) == len(at)
    assert expected == sorted(expected)
    nanos = at.as_unit("ns").asi8
    spellings = (
        [moment.isoformat() for moment in at],
        [moment.isoformat(" ").replace("-", "/", 2) for moment in at],
        nanos,
        nanos.astype(str),
        [f"{count // 10**9}.{count % 10**9:09}" for count in nanos],
    )
    for cells in spellings:
        assert placed(pa.array(cells), zone) == expected


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London"])
def test_a_time_with_no_offset_is_the_first_that_the_clock_shows_it(zone):
    at = autumn(zone)
    first = ~at.tz_localize(None).duplicated()
    assert placed(pa.array(at.tz_localize(None)[first]), zone) == placed(pa.array(at[first]), zone)


def test_whole_numbers_beyond_a_float_stay_apart():
    assert len(set(placed(pa.array(2**62 + np.arange(50)), kind="number"))) == 50


@pytest.mark.parametrize(
    "options", [("--key", "meter", "--time", "at"), ("--key", "meter,at"), ("--time", "at")]
)
@pytest.mark.parametrize("at", [autumn("Europe/Berlin"), TICKS], ids=["autumn", "ticks"])
@pytest.mark.slow_after_first
def test_rows_of_distinct_instants_are_kept_and_corrected_one_by_one(folder, at, options):
    table = readings(at)
    folder.write("regrow.toml", '[read]\ntime_zone = "Europe/Berlin"\n')
    folder.start(table, *options, target="y", name="first.parquet")
    assert folder.query().x.tolist() == table.x.tolist()
    assert folder.ingest("again.csv", table[::-1][:-1])["batch"] is None
    if "--key" in options:
        table.loc[140:160:2, "y"] += 1
        folder.ingest("labels.csv", table.loc[140:160:2, ["meter", "at", "y"]])
        np.testing.assert_allclose(folder.query().y, table.y)


@pytest.mark.parametrize(
    ("at", "lag"),
    [
        (autumn("Europe/Berlin"), "0s"),
        (autumn("Europe/Berlin"), "1d"),
        (autumn("Europe/Berlin", "2024-03-31"), "1h"),
        (TICKS, "0s"),
    ],
)
@pytest.mark.slow_after_first
def test_side_rows_are_joined_by_their_instant_in_training_and_scoring(folder, prefect, at, lag):
    table = readings(at)
    side = pd.DataFrame({"at": at[1::2], "level": np.random.default_rng(1).normal(size=len(at) // 2)})
    folder.write("levels.csv", side.sample(frac=1, random_state=0))
    expected = pd.merge_asof(table.assign(at=at - pd.Timedelta(lag)), side, on="at").level
    table["y"] = expected.fillna(0)
    folder.write("regrow.toml", '[read]\ntime_zone = "Europe/Berlin"\n')
    joined = {"source": "levels.csv", "lag": lag, "columns": {"number": ["level"]}}
    folder.start(table, "--time", "at", target="y", name="first.parquet", side_tables={"gauge": joined})
    trained = take_snapshot(folder.project).dataset.columns
    np.testing.assert_allclose(trained["gauge_level"].to_numpy(), expected)
    folder.run("train")
    model = regrow.load(folder.path, "v1")
    np.testing.assert_array_equal(model.predict(table), model.scorer.predict(trained))
    assert model.predict(table.iloc[150].to_dict()) == model.scorer.predict(trained)[150]


def test_dates_are_joined_by_the_calendar(folder):
    days = pd.date_range("2024-03-01", "2024-11-30")
    folder.write("levels.csv", pd.DataFrame({"at": days, "level": range(len(days))}))
    joined = {"source": "levels.csv", "lag": "1d", "max_age": "0s", "columns": {"number": ["level"]}}
    settings = {"side_tables": {"gauge": joined}, "read": {"time_zone": "Europe/Berlin"}}
    folder.start(readings(days[1:]), "--time", "at", target="y", **settings)
    assert take_snapshot(folder.project).dataset.columns["gauge_level"].to_pylist() == list(
        range(len(days) - 1)
    )
