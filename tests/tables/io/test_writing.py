import csv
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.errors import SpecError
from regrow.tables.io.writing import TableWriter


def through_csv(folder, *tables):
    with TableWriter(folder / "out.csv") as writer:
        for table in tables:
            writer.write(table)
    with (folder / "out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_parts_share_one_header(tmp_path):
    part = pa.table({"id": ["a"], "at": [datetime(2024, 1, 2, 3)], "score": [0.1 + 0.2], "none": [None]})
    through_csv(tmp_path, part[:0], part, part)
    row = "a,2024-01-02 03:00:00,0.30000000000000004,\n"
    assert (tmp_path / "out.csv").read_text() == "id,at,score,none\n" + row * 2


def test_formulas_are_neutralised_and_ordinary_keys_are_not(tmp_path):
    formulas = ["=1+1", "@SUM(A1)", "+SUM(A1:A9)", "-2+3", " =A1", "\t=A1", "-cmd|' /C calc'!A0"]
    keys = ["-12", "+4477", "-Nx3a", "-1.5e+10", "+1 (555) 010-0199", "-", "a=b", "x@example.com"]
    rows = through_csv(tmp_path, pa.table({"=name": pa.array(formulas + keys).dictionary_encode()}))
    assert [cell for (cell,) in rows] == ["'=name", *("'" + formula for formula in formulas), *keys]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('aé1,;"\r\n '), max_size=5))
def test_any_text_comes_back(tmp_path_factory, texts):
    cells = ["x" + text for text in texts]
    table = pa.table({'a,"b"\n': pa.array(cells, pa.string()), "n": pa.array([1] * len(cells), pa.int8())})
    assert through_csv(tmp_path_factory.getbasetemp(), table) == [table.column_names] + [
        [c, "1"] for c in cells
    ]


def test_parquet_keeps_values_as_they_are(tmp_path):
    part = pa.table({"id": ["=1+1"], "score": [0.5]})
    with TableWriter(tmp_path / "new" / "out.PARQUET") as writer:
        writer.write(part)
        writer.write(part)
    assert pq.read_table(tmp_path / "new" / "out.PARQUET") == pa.concat_tables([part, part])


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_old_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt), TableWriter(tmp_path / name) as writer:
        writer.write(pa.table({"a": [1]}))
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


def test_unusable_paths(tmp_path):
    with pytest.raises(SpecError, match=r"\.csv, \.tsv or \.parquet"):
        TableWriter(tmp_path / "out.xlsx")
    (tmp_path / "file").touch()
    with pytest.raises(SpecError, match="Cannot write"), TableWriter(tmp_path / "file" / "out.csv"):
        pass
