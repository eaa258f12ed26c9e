import gzip
import io
import json
import uuid
import warnings
import zipfile
from datetime import date, datetime, time
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regrow.errors import DataError, SpecError
from regrow.tables import limits
from regrow.tables.io import parquet, text
from regrow.tables.io.reading import read_raw, read_table, stream_raw
from regrow.tables.parse.inference import infer_types
from tests.tables.written import parsed, read, write

CSV = """id,plan,code,share,count,paid,day
1,gold,7,0.1,3,True,2024-01-02
2,free,,1.234,,,2024-03-24
3,gold,12,-2.5,5,False,
"""
KINDS = dict(
    zip(
        ["id", "plan", "code", "share", "count", "paid", "day"],
        ["text", "category", "category", "number", "number", "boolean", "datetime"],
        strict=True,
    )
)


def frame():
    return pd.read_csv(io.StringIO(CSV))


def saved(name, save):
    def source(folder):
        save(folder / name)
        return folder / name

    return source


SOURCES = {
    "pandas": lambda _: frame(),
    "small types": lambda _: frame().astype({"share": "float32", "plan": "category", "code": "category"}),
    "nullable types": lambda _: frame().convert_dtypes(),
    "arrow-backed": lambda _: frame().convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda _: frame().astype(object),
    "mixed objects": lambda _: frame().assign(share=[Decimal("0.1"), 1.234, "-2.5"], code=["7", pd.NA, 12.0]),
    "sparse": lambda _: frame().astype({"count": pd.SparseDtype(float)}),
    "named index": lambda _: frame().astype({"day": "datetime64[ns]"}).set_index(["id", "plan"]),
    "polars": lambda _: pl.read_csv(CSV.encode(), try_parse_dates=True).cast({"plan": pl.Categorical}),
    "arrow": lambda _: pa.Table.from_pandas(frame()).to_batches()[0],
    "parquet": saved("t.parquet", lambda path: frame().astype({"plan": "category"}).to_parquet(path)),
    "parquet, counted index": saved(
        "t.parquet",
        lambda path: frame().drop(columns="id").set_index(pd.RangeIndex(1, 4, name="id")).to_parquet(path),
    ),
    "parquet, misnamed": saved("t.csv", lambda path: frame().set_axis([5, 3, 9]).to_parquet(path)),
    "json lines": saved("t.jsonl.gz", lambda path: frame().to_json(path, orient="records", lines=True)),
    "xlsx": saved(
        "t.xlsx", lambda path: frame().astype({"day": "datetime64[s]"}).to_excel(path, index=False)
    ),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_parses_as_the_csv_does(tmp_path, source):
    expected = read(tmp_path, CSV, "expected.csv")
    raw = read_raw(source(tmp_path))
    assert sorted(raw.cells.column_names) == sorted(KINDS)
    for name, kind in KINDS.items():
        assert parsed(raw, kind, name) == parsed(expected, kind, name), name


def test_rare_types_become_flat(tmp_path):
    key = uuid.UUID(int=5)
    table = pa.table(
        {
            "list": [[1, 2]],
            "struct": [{"a": date(2024, 1, 2)}],
            "bytes": [b"ab\xff"],
            "clock": [time(18, 30)],
            "wait": pa.array([1500], pa.duration("ms")),
            "half": pa.array([np.float16(0.5)]),
            "key": pa.array([key.bytes], pa.uuid()),
            "nothing": pa.nulls(1),
        }
    )
    pq.write_table(table, tmp_path / "t.parquet")
    for source in (table, tmp_path / "t.parquet"):
        assert list(read_raw(source).cells.to_pylist()[0].values()) == [
            *["[1,2]", '{"a":"2024-01-02"}', "ab\\xff", "18:30:00", 1.5, 0.5, str(key), None]
        ]


def test_a_parquet_interval_is_seconds(tmp_path):
    waits = duckdb.sql("SELECT unnest([INTERVAL '1 month 2 days 1.5 seconds', NULL]) AS wait")
    waits.write_parquet(str(tmp_path / "t.parquet"))
    assert read_raw(tmp_path / "t.parquet").cells["wait"].to_pylist() == [32 * 86_400 + 1.5, None]


def test_odd_pandas_columns():
    odd = pd.DataFrame([[2**70, pd.Period("2024-03"), 1]], columns=[0, "a", "a"])
    assert read_raw(odd).cells.to_pydict() == {"0": [2**70], "a": ["2024-03"], "a.1": [1]}


def test_json_lines_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 200)
    rows = [{"x": 1, "at": "2024-01-02T03:00:00+02:00"}] * 20 + [{"x": 2.5}] * 40
    rows += [{"x": "n/a", "late": 2**64 + 1, "more": {"a": [1]}}]
    path = write(tmp_path, "\n".join(map(json.dumps, rows)), "t.jsonl")
    raw = read_raw(path)
    assert parsed(raw, "number") == [1] * 20 + [2.5] * 40 + [None]
    assert parsed(raw, "datetime", "at", time_zone="Asia/Tokyo")[0] == datetime(2024, 1, 2, 10)
    assert raw.cells.to_pylist()[-1] == {"x": "n/a", "at": None, "late": 2**64 + 1, "more": '{"a":[1]}'}
    assert next(stream_raw(path, columns=["late"])).cells.column_names == ["late"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_json_lines_as_python_writes_them(tmp_path, end):
    raw = read(tmp_path, end.join(['{"x": NaN, "y": "a\u2028b"}', "", '{"x": -Infinity}']), "t.jsonl")
    assert parsed(raw, "number") == [None, -np.inf]
    assert raw.cells["y"].to_pylist() == ["a\u2028b", None]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["x;y", "1,5;a", "2,5;b"], {"x": [1.5, 2.5], "y": ["a", "b"]}), (["x", 1.234], {"x": [1.234]})],
)
def test_a_sheet_of_one_column_may_hold_pasted_lines(tmp_path, cells, expected):
    pd.Series(cells).to_excel(path := tmp_path / "t.xlsx", index=False, header=False)
    assert read_table(path).to_dict("list") == expected


def test_the_sheet_is_the_first_table_or_the_named_one(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read the next sheet"])
    for name, cell in (("Sales", 1.234), ("Costs", "007")):
        sheet = workbook.create_sheet(name)
        for row in (["Report"], [], ["x", "y"], [cell, "2,5"]):
            sheet.append(row)
    workbook.save(path := tmp_path / "t.xlsx")
    assert read_table(path).to_dict("list") == {"x": [1.234], "y": [2.5]}
    assert read_table(path, sheet="costs")["x"].tolist() == ["007"]
    with pytest.raises(DataError, match="Did you mean 'Sales'"):
        read_table(path, sheet="Sale")


def test_typed_cells_of_a_sheet_stay_typed_between_its_clutter(tmp_path):
    workbook, header = openpyxl.Workbook(), ["n", "share", "typed by hand", "day"]
    rows = [[1, 1.234, "1.234", date(2024, 1, 2)], [], [2, 2.5, "2.000", date(2024, 3, 4)]]
    for row in (["North region"], header, *rows, ["South region"], header, rows[0], [], ["Total", 4.968]):
        workbook.active.append(row)
    workbook.active["XFD1048576"].number_format = "0.00"
    workbook.create_sheet("Unused")["XFD1048576"] = 1
    workbook.save(path := tmp_path / "t.xlsx")
    assert [list(row.values()) for row in read_raw(path).cells.to_pylist()] == [
        rows[0],
        [None] * 4,
        rows[2],
        rows[0],
    ]
    assert read_table(path, decimal=",").iloc[0].tolist()[1:3] == [1.234, 1234]


def test_json_lines_with_empty_objects_and_half_characters(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 20)
    cells = ["cut \ud83d", "\udc00", "\U0001f600", "\\ud83d"]
    lines = ["{}"] * 20 + [json.dumps({"x": cell}) for cell in cells]
    raw = read(tmp_path, "\n".join(lines), "t.jsonl")
    assert raw.cells["x"].to_pylist() == [None] * 20 + ["cut \\ud83d", "\\udc00", *cells[2:]]


def test_parquet_streams_the_wanted_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_CELLS_AT_ONCE", 1)
    pq.write_table(pa.table({"a.b": range(3_000), "C": range(3_000)}), path := tmp_path / "t.parquet")
    for wanted, names in ((["c", "gone"], ["C"]), (["a.b"], ["a.b"]), (["gone"], [])):
        parts = list(stream_raw(path, columns=wanted))
        assert [len(part.cells) for part in parts] == [1_024, 1_024, 952]
        assert parts[0].cells.column_names == names
        assert sorted([*names, *parts[0].unread]) == ["C", "a.b"]


def test_a_header_alone_is_one_empty_table(tmp_path):
    frame().iloc[:0].to_parquet(tmp_path / "t.parquet")
    for path in (write(tmp_path, CSV.splitlines()[0]), tmp_path / "t.parquet"):
        (part,) = stream_raw(path)
        assert part.cells.shape == read_table(path).shape == (0, 7)
        assert parsed(part, "number", "share") == []


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


UNUSABLE = [
    ("t.csv", b"", "is empty"),
    ("t.csv", b"\xef\xbb\xbf\n \n", "is empty"),
    ("t.jsonl", b"\n", "is empty"),
    ("t.csv.gz", gzip.compress(b""), "is empty"),
    ("t.csv.gz", gzip.compress(CSV.encode())[:-12], "cut short"),
    ("t.parquet", frame().to_parquet()[:-20], "cut short"),
    ("t.xlsx", zipped(a=CSV)[:-30], "not a readable workbook"),
    ("t.zip", zipped(a=CSV), "not a readable workbook"),
    ("t.jsonl", b'{"a": 1}\n{"a": ', "line 2, is not a JSON object"),
    ("t.json", b'[{"a": 1}]', "line 1, is not a JSON object"),
    ("t.jsonl", "".join(f'{{"user{number}": 1}}\n' for number in range(5_000)), "very few of its columns"),
    ("t.csv", ",".join(f"c{number}" for number in range(2_000)) + "\n1,2" * 9_000, "very few of its columns"),
    ("t.csv", b"%PDF-1.7", "is a PDF file"),
    ("t.csv", b"<!DOCTYPE html>\n<p>Sign in</p>", "does not look like a table"),
    ("t.csv", CSV.encode("utf-16-le"), "does not look like a table"),
    ("t.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "does not look like a table"),
]


@pytest.mark.parametrize(("name", "content", "message"), UNUSABLE, ids=range(len(UNUSABLE)))
def test_an_unusable_file_gets_one_message(tmp_path, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        read(tmp_path, content, name)


def test_what_is_not_a_file_or_a_frame(tmp_path):
    write(tmp_path, CSV, "sales.csv")
    with pytest.raises(DataError, match=r"no file .* Did you mean 'sales\.csv'"):
        read_raw(tmp_path / "sale.csv")
    for thing in ([1, 2], pd.Series([1]), np.zeros((2, 2))):
        with pytest.raises(DataError, match="is not a table"):
            read_raw(thing)


def test_limits(tmp_path):
    with pytest.raises(DataError, match="20,001 columns"):
        read(tmp_path, ",".join(["a"] * (limits.MAX_COLUMNS + 1)))
    large = "x" * (limits.MAX_CELL + 1)
    for source in (write(tmp_path, f"a,b\n1,2\n3,{large}\n"), pa.table({"a": [large]})):
        with pytest.raises(DataError, match="cell larger than"):
            read_raw(source)
    with pytest.raises(DataError, match="line longer than"):
        read(tmp_path, "a,b\n" + "x" * limits.MAX_LINE + ",1\n")
    with pytest.raises(DataError, match="200 times its size"):
        read(tmp_path, gzip.compress(b"1,2\n" * limits.MIB) * 100, "t.csv.gz")
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match="XFD1048576"):
        read_raw(tmp_path / "t.xlsx")


def test_a_parquet_file_is_sized_before_it_is_unpacked(tmp_path):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 500_000])
    pq.write_table(pa.table({"a": repeated}), path := tmp_path / "t.parquet", store_schema=False)
    for reader in (read_raw, lambda path: next(stream_raw(path))):
        with pytest.raises(DataError, match="unpacks to more than"):
            reader(path)


def test_a_large_cell_within_the_limit(tmp_path):
    large = "x, " * (limits.MAX_CELL // 3)
    assert read(tmp_path, f'a,b\n1,"{large}"\n2,y\n').cells["b"].to_pylist() == [large, "y"]


def test_read_table_gives_pandas_types_and_tells_what_it_lost(tmp_path):
    table = read_table(write(tmp_path, CSV))
    assert table.dtypes.astype(str).tolist() == [
        *["int64", str(pd.Series(["a"]).dtype), "float64", "float64", "float64", "boolean", "datetime64[us]"]
    ]
    table.loc[0, ["id", "share"]] = 9
    with pytest.warns(UserWarning, match="column 'x'.*'oops' in row 4"):
        read_table(write(tmp_path, "x\n1\n2\n3\noops\n"))
    with pytest.raises(SpecError, match="Did you mean 'day_first'"):
        read_table(tmp_path / "t.csv", dayfirst=True)


@pytest.mark.parametrize(
    ("name", "shape", "not_numbers", "column", "first"),
    [
        ("algerian_forest_fires.csv", (244, 14), 1, "FFMC", 65.7),
        ("credit_default_two_headers.csv", (3157, 25), 0, "LIMIT_BAL", 230000),
        ("air_quality.csv", (3593, 15), 2, "AH", 0.7578),
        ("seoul_bike_latin1.csv", (4422, 14), 4, "Temperature(°C)", -5.2),
        ("beijing_housing_gbk.csv", (1366, 27), 7, "Construction time", 2005),
        ("tokyo_rent_utf16.csv", (963, 31), 10, "賃料", 73000),
        ("synchronous_machine.csv", (557, 5), 0, "If", 1.563),
        ("skillcraft.csv", (2035, 20), 0, "TotalHours", 3000),
        ("google_stock_thousands.csv", (1258, 6), 1, "Volume", 7380500),
        ("imf_gdp_per_capita.csv", (189, 7), 5, "2015", 599.994),
        ("residential_building.xlsx", (372, 109), 0, "V-9", 2200),
    ],
)
def test_real_messy_files(shared_data, name, shape, not_numbers, column, first):
    raw = read_raw(shared_data / "messy" / name)
    assert raw.cells.shape == shape
    assert sum(kind != "number" for kind in infer_types(raw).values()) == not_numbers
    with warnings.catch_warnings(record=True) as losses:
        warnings.simplefilter("always")
        assert read_table(shared_data / "messy" / name)[column][0] == first
    assert len(losses) == len(raw.broken)
