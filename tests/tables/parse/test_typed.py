"""A value that arrives typed keeps its meaning, whatever the settings for text say."""

import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import regrow
from regrow.errors import DataError
from regrow.storage.scratch import frame_file
from regrow.tables.io.reading import read_raw
from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import parse_column, parse_value
from regrow.tables.parse.inference import infer_types
from regrow.tables.parse.typed import with_ordinals
from tests.projects import Folder

CONTRARY = ReadOptions(decimal=",", day_first=True)
NOON = datetime(2024, 1, 2, 12)
OBJECTS = {
    "decimal": ([Decimal("1.659"), Decimal("NaN"), 2], "number", [1.659, None, 2]),
    "endless": ([Decimal("1.659"), Decimal("Infinity"), 0.5], "number", [1.659, np.inf, 0.5]),
    "mixed": ([Decimal("1.659"), 2.125, "3"], "number", [1.659, 2.125, 3]),
    "clock": ([time(1, 0, 2), time(0, 0, 0, 500_000), None], "number", [3602, 0.5, None]),
    "span": ([timedelta(1), pd.Timedelta("1.125s"), np.timedelta64(2, "m")], "number", [86_400, 1.125, 120]),
    "huge": ([2**70, 2**70 + 1, pd.NA], "category", [str(2**70), str(2**70 + 1), None]),
    "uuid": ([UUID(int=1), None, None], "category", [str(UUID(int=1)), None, None]),
    "bytes": ([b"ab", memoryview(b"\xff"), None], "category", ["ab", "\\xff", None]),
    "lists": ([[1, 2], np.array([1, 2]), [np.int8(1), 2]], "category", ["[1,2]"] * 3),
    "days": ([date(2024, 1, 2), NOON, pd.NaT], "datetime", [datetime(2024, 1, 2), NOON, None]),
    "zoned": (
        [NOON.replace(tzinfo=UTC), pd.Timestamp("2024-01-02 13:00+01:00"), None],
        "datetime",
        [NOON, NOON, None],
    ),
    "truth": ([True, np.False_, np.nan], "boolean", [1, 0, None]),
}


def objects():
    return pd.DataFrame({name: pd.Series(cells, dtype=object) for name, (cells, _, _) in OBJECTS.items()})


def test_objects_read_the_same_in_a_frame_in_its_scratch_file_and_alone(tmp_path):
    with frame_file(Folder(tmp_path).project, objects()) as path:
        tables = read_raw(objects()), read_raw(path)
    for name, (cells, kind, values) in OBJECTS.items():
        assert [parse_value(cell, kind, CONTRARY) for cell in cells] == values, name
        for raw in tables:
            assert infer_types(raw)[name] == kind, name
            assert parse_column(raw, name, kind, CONTRARY).values.to_pylist() == values, name


def test_objects_outlast_the_store_and_a_rebuild(tmp_path):
    frame = pd.concat([objects()] * 10, ignore_index=True).assign(y=np.random.default_rng(0).random(30))
    folder = Folder(tmp_path)
    with frame_file(folder.project, frame) as path:
        folder.run("init", path, "--target", "y")
        folder.edit(sources=None)
        folder.run("ingest", path)
    before = folder.query()
    folder.edit(read={"decimal": ",", "day_first": True})
    pd.testing.assert_frame_equal(folder.query(), before)
    assert before.loc[0, ["decimal", "mixed", "clock", "huge"]].tolist() == [1.659, 1.659, 3602, str(2**70)]


def test_times_of_day_and_spans_read_the_same_from_csv(tmp_path):
    spans = pd.to_timedelta(["1 days 01:00:00", "-1.5s"])
    frame = pd.DataFrame({"clock": [time(23, 59, 1), time(0, 0, 1, 250_000)], "span": spans})
    for source in (frame, pa.table(frame), pl.from_pandas(frame), Folder(tmp_path).write("t.csv", frame)):
        assert regrow.read_table(source).values.tolist() == [[86_341, 90_000], [1.25, -1.5]]


def test_periods_are_dates_also_in_a_process_that_has_converted_none(tmp_path):
    frame = pd.DataFrame({freq: pd.period_range("2024-01-01", periods=2, freq=freq) for freq in "DWMQ"})
    assert regrow.read_table(frame).iloc[1].tolist() == [period.start_time for period in frame.iloc[1]]
    frame.to_parquet(tmp_path / "t.parquet")
    code = "import regrow; print(regrow.read_table('t.parquet').to_csv(), end='')"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == regrow.read_table(frame).to_csv()


def test_periods_that_the_spec_lists_as_numbers_are_their_ordinals(tmp_path):
    steps = ("min", "D", "W", "M", "Q-MAR")
    frame = pd.DataFrame(
        {step: pd.PeriodIndex(["2024-01-05", None, "1960-07-01"], freq=step) for step in steps}
    )
    raw = read_raw(Folder(tmp_path).write("t.parquet", frame))
    stored = with_ordinals(raw.cells, dict.fromkeys(steps, "number"))
    for step in steps:
        expected = [frame[step][0].ordinal, None, frame[step][2].ordinal]
        assert parse_column(raw, step, "number").values.to_pylist() == stored[step].to_pylist() == expected


def test_a_category_of_numbers_stays_one_from_every_typed_source(tmp_path):
    frame = pd.DataFrame({"code": pd.Categorical([3, 5]), "digits": pd.Categorical(["3", "5"]), "text": "3"})
    folder = Folder(tmp_path)
    with frame_file(folder.project, frame) as path:
        for source in (frame, pa.table(frame), path, folder.write("t.parquet", frame)):
            assert list(infer_types(read_raw(source)).values()) == ["category", "category", "number"]


def test_an_unnamed_index_is_no_column_in_arrow_either():
    assert read_raw(pa.table(pd.DataFrame({"x": [1, 2, 3]}, index=[7, 2, 5]))).cells.column_names == ["x"]


def test_polars_types_that_arrow_lacks():
    wide = pl.Series([5, None, 2**127 - 1], dtype=pl.Int128)
    frame = pl.DataFrame({"wide": wide, "id": pl.Series([UUID(int=1)] * 3, dtype=pl.Object)})
    assert regrow.read_table(frame[:1]).values.tolist() == [[5, str(UUID(int=1))]]
    assert regrow.read_table(frame)["wide"][2] == str(2**127 - 1)


def test_half_a_character_is_refused():
    with pytest.raises(DataError, match="lone surrogate"):
        read_raw(pd.DataFrame({"x": pd.Series(["a\ud800"], dtype=object)}))
