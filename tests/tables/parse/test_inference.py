from datetime import datetime

import pyarrow as pa
import pytest

from regrow.tables.io.reading import read_raw
from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import parse_column
from regrow.tables.parse.inference import infer_options, infer_types
from tests.tables.written import column, parsed, read

MEASURES = [f"{number}.5" for number in range(200)]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2", "NA"], "number"),
        (["0", "1"], "number"),
        ([*MEASURES, "oops"], "number"),
        (MEASURES + ["未知"] * 30, "number"),
        (["1,234"], "number"),
        (["01", "02", "12"], "number"),
        ([f"{hour:02}{minute:02}" for hour in range(24) for minute in (5, 30)], "number"),
        (["20240102", "20240103"], "number"),
        ([1e20, 2e20], "number"),
        (["0", "1", "2", "3+"] * 20, "category"),
        (["00501", "10001"] * 5, "category"),
        (["NA", "US", "DE"], "category"),
        (["F", "F"], "category"),
        (["yes", "no", "none"], "category"),
        (["18.00.00", "19.00.00"], "category"),
        (["Yes", "no", "NA", None], "boolean"),
        (["Y", "N"], "boolean"),
        ([True, False], "boolean"),
        (["01/02/2024", "n/a"], "datetime"),
        ([datetime(2024, 1, 2)], "datetime"),
        ([f"C-{number}" for number in range(50)], "text"),
        ([str(2**53 + number) for number in range(50)], "text"),
        ([2**60 + number for number in range(50)], "text"),
        ([str(number) for number in range(900)] + [f"C{number}" for number in range(30)], "text"),
        ([None, None], "text"),
        ([float("nan")], "text"),
    ],
)
def test_types(cells, kind):
    assert infer_types(read_raw(pa.table({"x": cells}))) == {"x": kind}


def test_the_whole_column_counts():
    assert infer_types(column(["yes", "no"] * 5_000 + ["maybe", "no"])) == {"x": "category"}


def test_a_one_row_file_reads_as_the_first_file_did(tmp_path):
    options = infer_options(read(tmp_path, "x;day\n1.234,5;24/03/2024\n"))
    assert options == ReadOptions(decimal=",", day_first=True)
    later = read(tmp_path, "x;day\n1.234;01/02/2024\n")
    assert parse_column(later, "x", "number", options).values.to_pylist() == [1234]
    assert parse_column(later, "day", "datetime", options).values.to_pylist() == [datetime(2024, 2, 1)]


def test_a_plain_file_needs_no_settings_and_the_users_are_kept(tmp_path):
    assert infer_options(read(tmp_path, "x,day\n1.5,2024-01-02\n")) == ReadOptions()
    stated = ReadOptions(decimal=".", missing=("-1",), sheet="Data")
    assert infer_options(read(tmp_path, "x;y\n1,5;2\n"), stated) == stated


@pytest.mark.parametrize(("zone", "setting"), [("Asia/Tokyo", "Asia/Tokyo"), ("UTC", None), ("+02:00", None)])
def test_a_typed_column_names_the_time_zone(zone, setting):
    assert infer_options(column([0], pa.timestamp("s", zone))).time_zone == setting


def test_words_for_missing_are_learned(tmp_path):
    assert infer_options(column(MEASURES + ["k.A."] * 10 + ["oops"])).missing == ("k.A.",)
    from_r = read(tmp_path, "x,n\ngold,1\nNA,NA\n")
    assert parsed(from_r, "category", missing=infer_options(from_r).missing) == ["gold", None]
    assert infer_options(read(tmp_path, "country,n\nUS,1\nNA,NA\n")).missing == ()


@pytest.mark.parametrize(
    ("others", "missing"), [(["US", "Türkiye", "Chile"], ()), (["red", "blue"], ("NA",))]
)
def test_na_stays_a_code_beside_even_one_other(tmp_path, others, missing):
    assert (
        infer_options(
            read(tmp_path, "\n".join(["x,n", "NA,NA", *(f"{other},1" for other in others), ""]))
        ).missing
        == missing
    )
    assert infer_options(read(tmp_path, "\n".join(["x", "NA", *others, ""]))).missing == ()
