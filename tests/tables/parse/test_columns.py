import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.errors import DataError
from regrow.tables.options import Conventions, ReadOptions
from regrow.tables.parse.columns import parse_value
from regrow.tables.raw import RawTable
from tests.tables.written import column, parsed

seeded = settings(derandomize=True, deadline=None, max_examples=150)
KINDS = st.sampled_from(["number", "boolean", "datetime", "category", "text"])
MARCH_24 = datetime(2024, 3, 24)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *{" 12 ": 12, "+1e3": 1000, ".5": 0.5, "1,234.5": 1234.5, "1.234,5": 1234.5, "12,5": 12.5}.items(),
        *{"1 045,125": 1045.125, "1'234.5": 1234.5, "12,34,567": 1234567, "1.234e2": 123.4}.items(),
        *{"$-3": -3, "-$3": -3, "3,5 €": 3.5, "(17.5)": -17.5, "17-": -17, "−4": -4, "１２": 12}.items(),
        *{"25:00:01": 90_001, "12.3%": 0.123, "-Infinity": -math.inf, "inf": math.inf, "TRUE": 1}.items(),
        *dict.fromkeys(["NA", "n/a", "null", "?", "-", "NaN", "#DIV/0!", " "]).items(),
        *dict.fromkeys(
            ["about 5", "1,2,3", "1_000", "--3", "(3", "10²", "1 2", "T", "0x10", "1:30"], "bad"
        ).items(),
    ],
)
def test_numbers(text, number):
    assert parsed(column([text]), "number") == [number]


def test_booleans():
    texts = ["Yes", " FALSE", "t", "1", "0.0", "NA", "2", "maybe"]
    assert parsed(column(texts), "boolean") == [1, 0, 1, 1, 0, None, "bad", "bad"]
    assert parsed(column([True, None, False]), "boolean") == [1, None, 0]
    assert parsed(column([1.0, math.nan, 0.5]), "boolean") == [1, None, "bad"]


@pytest.mark.parametrize(
    "text",
    [
        *["2024-03-24", "2024/3/24", "24/03/2024", "3/24/24", "24.03.2024", "24 Mar 2024", "24-MAR-24"],
        *["March 24th, 2024", "Sun, 24 Mar 2024 00:00:00 GMT", "2024年3月24日", "20240324", "20240324.0"],
        *["45375", "1711238400", "1711238400000", "2024-03-24T01:00:00+01:00", "3/24/2024 12:00 AM"],
        *["2024-03-24 00:00:00.000000000", "2024-03-24 00:00:00 UTC", "2024-03-23 19:00:00-05"],
    ],
)
def test_spellings_of_one_date(text):
    assert parsed(column([text]), "datetime") == [MARCH_24]


def test_impossible_dates_are_bad():
    texts = ["2024-02-30", "31/31/2024", "20241301", "7", "soon", "0000-01-01", "0000-00-00"]
    assert parsed(column(texts), "datetime") == ["bad"] * 6 + [None]
    assert parsed(column([20240324, None, 7]), "datetime") == [MARCH_24, None, "bad"]
    assert parsed(column([2**62], pa.timestamp("us")), "datetime") == ["bad"]
    assert parsed(column([2**62], pa.timestamp("s")), "datetime") == ["bad"]


def test_offsets_become_the_clock_of_the_time_zone():
    noon = datetime(2024, 7, 1, 12)
    for cells in (["2024-07-01T10:00Z"], ["1 Jul 2024 10:00 UTC"], [datetime(2024, 7, 1, 10, tzinfo=UTC)]):
        assert parsed(column(cells), "datetime", time_zone="Europe/Paris") == [noon]
    assert parsed(column(["2024-07-01 12:00"]), "datetime", time_zone="Europe/Paris") == [noon]


@pytest.mark.parametrize(
    ("cells", "label"),
    [
        ([7, 7.0, "7", " 7.0 ", "7.000000e+00", Decimal("7.00"), np.int8(7), np.float32(7)], "7"),
        ([1.1, "1.1", np.float32(1.1), Decimal("1.10")], "1.1"),
        ([True, "TRUE", np.True_], "true"),
        ([date(2024, 3, 24), MARCH_24, pd.Timestamp(MARCH_24), "2024-03-24T00:00:00"], "2024-03-24"),
        ([2**63 - 1, str(2**63 - 1)], "9223372036854775807"),
        (["Zu\u0308rich\u00a0HB", "Zürich HB\0"], "Zürich HB"),
        ([None, math.nan, "", "NULL", "N/A"], None),
    ],
)
def test_one_spelling_for_each_label(cells, label):
    for cell in cells:
        assert parse_value(cell, "category") == label
        assert parsed(column([cell]), "category") == [label]


def test_codes_stay_as_written():
    codes = ["007", "NA", "None", "-", "+4477", "12E3", "Nan", "1.10", "1,1"]
    assert parsed(column(codes), "category") == codes
    assert parsed(column(["1.10", "1.1", "5.0"]), "text") == ["1.10", "1.1", "5"]


def test_the_users_words_for_missing():
    assert parsed(column(["-200", "-200.0", "k.A.", "3"]), "number", missing=("-200", "k.A.")) == [
        None
    ] * 3 + [3]
    assert parsed(column([-200, 3]), "category", missing=("-200",)) == [None, "3"]
    for cells in (["9999-12-31"], [date(9999, 12, 31)]):
        assert parsed(column(cells), "datetime", missing=("9999-12-31",)) == [None]


def test_ambiguous_cells_name_the_column_the_value_and_the_setting():
    with pytest.raises(DataError, match=r"the frame, column 'x': '01/02/2024'.*day_first = true"):
        parsed(column(["01/02/2024"]), "datetime")
    with pytest.raises(DataError, match=r"'1,234'.*decimal = "):
        parse_value("1,234", "number")
    assert parse_value("01/02/2024", "datetime", ReadOptions(day_first=False)) == datetime(2024, 1, 2)
    assert parse_value("1,234", "number", ReadOptions(decimal=",")) == 1.234


def test_parse_value_takes_the_missing_values_of_pandas_and_refuses_junk():
    for missing in (pd.NA, pd.NaT, np.datetime64("NaT", "s"), np.float32("nan")):
        assert parse_value(missing, "datetime") is None
    with pytest.raises(DataError, match="'many' is not a number"):
        parse_value("many", "number")


def test_bad_positions_count_through_a_long_column():
    texts = ["1"] * 300_000
    texts[-1], texts[-2] = "junk", "2.6"
    assert parsed(column(texts), "number")[-3:] == [1, 2.6, "bad"]


@pytest.mark.parametrize(
    ("spell", "conventions"),
    [
        (lambda moment: f"{moment:%d/%m/%Y %H:%M}", Conventions(date_orders={"x": "day"})),
        (lambda moment: f"{moment:%m-%d-%Y %H:%M:%S}", Conventions(date_orders={"x": "month"})),
        (lambda moment: f"{moment.replace(tzinfo=UTC).timestamp():.0f}", Conventions()),
    ],
)
def test_many_distinct_times(spell, conventions):
    moments = [MARCH_24 + timedelta(hours=7 * step) for step in range(1_000)]
    assert (
        parsed(RawTable(pa.table({"x": list(map(spell, moments))}), "t", conventions), "datetime") == moments
    )


def one_by_one(cells, kind, options):
    values = []
    for cell in cells:
        try:
            values.append(parse_value(cell, kind, ReadOptions(**options)))
        except DataError:
            values.append("bad")
    return values


TEXTS = st.one_of(
    st.text("0123456789.,-+e %", max_size=7),
    st.floats().map(repr),
    st.datetimes().map(str),
    st.dates().map(str),
    st.times().map(str),
    st.sampled_from(["NA", "true", "No", "-200", "1.234", "1,234", "01/02/2024", "nan", "INF"]),
    st.text(max_size=4),
)
OPTIONS = st.fixed_dictionaries(
    {
        "decimal": st.sampled_from(".,"),
        "day_first": st.booleans(),
        "missing": st.sampled_from([(), ("-200", "0")]),
        "time_zone": st.sampled_from([None, "America/New_York"]),
    }
)
COLUMNS = st.one_of(
    st.lists(st.none() | cells, max_size=6)
    for cells in (
        TEXTS,
        TEXTS.filter(bool),
        st.floats(),
        st.integers(-(2**63), 2**63 - 1),
        st.integers(10**9, 2 * 10**9),
        st.booleans(),
        st.dates(),
        st.times(),
        st.datetimes(datetime(1900, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC)),
        st.decimals(-1000, 1000, places=2),
    )
)


@settings(seeded, max_examples=1_000)
@given(COLUMNS, KINDS, OPTIONS)
def test_a_column_parses_as_its_cells_do(cells, kind, options):
    assert parsed(column(cells), kind, **options) == one_by_one(cells, kind, options)


@seeded
@given(st.lists(TEXTS, max_size=8), st.sampled_from([".", ",", "mixed"]))
def test_other_rows_never_change_a_number(texts, mark):
    def parse(cells):
        conventions = Conventions(decimal_marks={"x": mark})
        return parsed(RawTable(pa.table({"x": pa.array(cells, pa.string())}), "t", conventions), "number")

    assert parse(texts) == [parse([text, "junk"])[0] for text in texts]


@seeded
@given(st.floats(allow_nan=False, width=32))
def test_float32_equals_its_csv_text(number):
    small = np.float32(number)
    assert parsed(column([small]), "number") == [parse_value(small, "number")] == [float(str(small))]
