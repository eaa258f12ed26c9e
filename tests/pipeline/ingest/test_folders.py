import os
import shutil
import time
from datetime import datetime

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regrow.deployments.adhoc import connected
from regrow.errors import DataError
from regrow.pipeline.ingest.intake import Intake
from regrow.storage.source_files import matching_files
from regrow.tables.io import parts as joining
from regrow.tables.io.folders import files_of
from regrow.tables.io.reading import read_raw, read_table, stream_raw
from tests.projects import churners


def settled(folder):
    for path in folder.rglob("*"):
        if path.stat().st_mtime > time.time() - 5:
            os.utime(path, (time.time() - 10,) * 2)
    return folder


def part(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def lake(folder, table, name="lake"):
    table.to_parquet(folder.path / name, partition_cols=["plan"], index=False)
    (folder.path / name / "_SUCCESS").touch()
    return settled(folder.path / name)


def stored_from_sources(folder):
    intake = Intake(folder.project)
    read = (intake.read(table) for table in intake.waiting_files())
    return [intake.store(incoming, intake.validate(incoming)).new for incoming in read]


@pytest.mark.parametrize("writer", ["arrow", "parquet", "csv", "json"])
def test_partition_values_come_back_as_they_were(tmp_path, writer):
    table = pd.DataFrame(
        {"x": range(5), "a/b": ["a b", "x=1/2%", None, "Köln+", "a b"], "n": [1, 2, 2, 10, 3]}
    )
    if writer == "arrow":
        table = table.rename(columns={"a/b": "a b"})
        table.to_parquet(tmp_path / "t", partition_cols=["a b", "n"])
    else:
        with duckdb.connect() as connection:
            connection.register("t", pa.table(table))
            connection.sql(f"""COPY t TO '{tmp_path}/t' (FORMAT {writer}, PARTITION_BY ("a/b", n))""")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t").sort_values("x", ignore_index=True), table)


def test_what_spark_leaves_beside_its_parts_is_passed_by(tmp_path):
    for day in (10, 9):
        part(tmp_path / f"day={day}" / "part-00000.snappy.parquet", x=[1.5])
    part(tmp_path / "_temporary" / "0" / "part-00000.parquet", x=[2.5])
    for name in ("_SUCCESS", "day=9_$folder$", "day=9/000001_0"):
        (tmp_path / name).touch()
    for name in ("._SUCCESS.crc", "day=9/.part-00000.snappy.parquet.crc", "_committed_7", "day=9/a.crc"):
        (tmp_path / name).write_bytes(b"crc\0\0\2")
    assert read_table(tmp_path).to_dict("list") == {"x": [1.5, 1.5], "day": [9, 10]}
    assert read_table(tmp_path / "day=9").to_dict("list") == {"x": [1.5], "day": [9]}


@pytest.mark.parametrize("kept_bytes", [0, joining.KEPT_BYTES])
def test_parts_whose_schemas_differ_lose_nothing(tmp_path, monkeypatch, kept_bytes):
    monkeypatch.setattr(joining, "KEPT_BYTES", kept_bytes)
    early, late = datetime(2024, 1, 2), datetime(9999, 12, 31)
    first = {
        "n": pa.array([1], pa.int8()),
        "f": pa.array([0.1], pa.float32()),
        "id": [2**60 + 1],
        "gap": [None],
    }
    part(tmp_path / "part-00000.parquet", **first, end=pa.array([early], pa.timestamp("ns")))
    part(tmp_path / "part-00001.parquet", end=[late], N=[2.5], f=[0.2], id=[0.5], gap=[7], new=["a"])
    expected = {"n": [1, 2.5], "f": [0.1, 0.2], "id": [str(2**60 + 1), "0.5"], "gap": [None, 7]}
    assert read_raw(tmp_path).cells.drop_columns("end").to_pydict() == expected | {"new": [None, "a"]}
    assert read_table(tmp_path).end.tolist() == [early, late]
    parts = [raw.cells for raw in stream_raw(tmp_path, columns=["new", "gap"])]
    assert pa.concat_tables(parts).to_pydict() == {"gap": [None, 7], "new": [None, "a"]}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("README.md", "other columns than"),
        ("old/a.csv", "not a partition"),
        ("_delta_log/0.json", "deleted rows"),
        ("a=2/part-0.parquet", r"a=2: part-0\.parquet is cut short"),
    ],
)
def test_a_folder_that_is_not_one_table_is_refused(tmp_path, name, message):
    part(tmp_path / "a=1" / "part-0.parquet", x=[1])
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("Notes\n")
    with pytest.raises(DataError, match=message):
        read_raw(tmp_path)


@pytest.mark.parametrize(
    "times", [["2025-03-01", "9999-12-31", "1500-01-01"], ["2025-03-01 00:00:00.000000001"]]
)
def test_the_times_of_spark_and_hive(tmp_path, times):
    table = pa.table({"at": pa.array(times).cast(pa.timestamp("us" if len(times) > 1 else "ns"))})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_raw(tmp_path / "t.parquet").cells == table


def test_patterns_find_datasets_whole_and_other_files_one_by_one(folder):
    names = ["in/a.csv", "in/b.csv", "in/day/part-00000.csv", "in/day/part-00001.csv", "in/done/c.csv"]
    for name in [*names, "lake/y=1/m=1/0.csv", "lake/y=1/m=2/0.csv", "lake/y=2/m=1/0.csv"]:
        folder.write(name, "x\n1\n")
    folder.write("lake/_temporary/0/part-00000.csv", "x\n1\n")

    def found(*patterns):
        tables = matching_files(folder.project, *patterns)
        return {os.path.relpath(table, folder.path): len(files_of(table)) for table in tables}

    assert found("in") == {"in/a.csv": 1, "in/b.csv": 1, "in/day": 2}
    assert (
        found("lake")
        == found("lake/**/*.csv")
        == found("lake/**")
        == found("lake/y=1", "lake/y=2")
        == {"lake": 3}
    )
    assert found("lake/*/m=1/*") == {"lake": 2}


def test_a_source_that_gains_a_partition_stores_only_that(folder):
    table = churners(300).drop(columns=["id", "day"])
    folder.run("init", lake(folder, table), "--target", "churn")
    assert stored_from_sources(folder) == [300]
    assert folder.query().plan.value_counts().to_dict() == table.plan.value_counts().to_dict()
    assert stored_from_sources(folder) == []

    path = lake(folder, churners(280, start=300).drop(columns=["id", "day"]))
    assert folder.run("ingest", path)["rows"] == 580
    assert folder.run("ingest", path, *path.glob("*/*.parquet"))["rows"] == 580
    assert stored_from_sources(folder) == []


def test_a_partition_that_is_written_anew_is_not_stored_again(folder):
    table = churners(600).drop(columns=["id", "day"])
    folder.run("init", path := lake(folder, table[:300]), "--target", "churn")
    folder.run("ingest", path)
    assert folder.run("ingest", lake(folder, table[300:500]))["ingested"][0]["notes"] == []
    shutil.rmtree(path / "plan=gold")
    stored = folder.run("ingest", lake(folder, table[table.plan == "gold"]))["rows"]
    assert stored == 500 + (table.plan[500:] == "gold").sum()


def test_good_parts_that_were_refused_with_a_bad_one_are_stored_once_it_is_gone(folder):
    folder.run("init", path := lake(folder, churners(300)), "--target", "churn")
    bad = folder.write("lake/plan=gold/cut.parquet", "PAR1")
    intake = Intake(folder.project)
    [table] = intake.waiting_files()
    with pytest.raises(DataError, match="cut short") as refusal:
        intake.read(table)
    intake.refuse(table, refusal.value)
    assert stored_from_sources(folder) == []
    bad.unlink()
    settled(path)
    assert stored_from_sources(folder) == [300]


def test_a_folder_is_trained_on_charted_joined_and_scored(folder, prefect):
    from regrow.flows.score import score

    table = churners(400)
    path = lake(folder, table)
    rates = pd.DataFrame(
        {"plan": ["basic", "silver", "gold"], "day": pd.Timestamp("2019-01-01"), "rate": [1, 2, 3]}
    )
    lake(folder, rates, "rates")
    folder.run("report", "--data", path, "--target", "churn")
    folder.run("init", path, "--target", "churn", "--key", "id", "--time", "day")
    side = {"source": "rates", "on": ["plan"], "lag": 0, "columns": {"number": ["rate"]}}
    folder.edit(learn={"trials": 2, "threads": 1}, compile={"seconds": 0}, side_tables={"r": side})
    assert [batch["new"] for batch in folder.run("train", path)["ingested"]] == [400]
    folder.run("data", "snapshot", "-o", out := folder.path / "out.csv")
    assert set(read_table(out)[["plan", "r_rate"]].itertuples(index=False)) == {
        ("basic", 1),
        ("silver", 2),
        ("gold", 3),
    }

    def scores(source):
        folder.run("predict", source, "-o", out)
        return read_table(out).sort_values("id", ignore_index=True)

    pd.testing.assert_frame_equal(scores(path), scores(folder.write("all.csv", table)))

    def flow():
        with connected(prefect, folder.project):
            return [len(read_table(name)) for name in score(str(folder.path), "lake", "scores/{name}.csv")]

    assert flow() == [400]
    lake(folder, churners(30, start=400))
    assert (flow(), flow()) == ([30], [])
