from datetime import datetime

import pytest

from regrow.errors import DataError
from regrow.tables.io import text
from regrow.tables.io.reading import read_raw, stream_raw
from tests.tables.written import parsed, read, write

JANUARY_2, FEBRUARY_1 = datetime(2024, 1, 2), datetime(2024, 2, 1)


@pytest.mark.parametrize(
    ("content", "options", "number"),
    [
        ("x;y\n1.234;a\n2,5;b\n", {}, 1234),
        ("x;y\n1.234;2,5\n", {}, 1234),
        ("x;y\n1,234;2,5\n", {"decimal": "."}, 1.234),
        ("x;y\n1.234;2.5\n", {"decimal": ","}, 1.234),
        ("x;y\n1.234;2\n", {"decimal": ","}, 1234),
        ("x;y\n1.234;2,5\n0.5;3,5\n", {}, 1.234),
        ("x,y\n1.234,2\n", {}, 1.234),
        ('x,y\n"1,234",2\n', {}, 1234),
        ("x,y\n1.234,2\n", {"decimal": ","}, 1.234),
        ("x,y\n1.234,2\n", {"decimal": ",", "separator": ","}, 1234),
        ("x\ty\n1.234\t2\n", {}, 1.234),
        ("x\ty\n1.234\t1,2\n" + "1.234\twords, words\n" * 9, {}, 1.234),
    ],
)
def test_the_column_decides_then_the_file_then_the_settings(tmp_path, content, options, number):
    assert parsed(read(tmp_path, content, **options), "number", **options)[0] == number


@pytest.mark.parametrize("content", ["x;y\n1.234;2\n", "x;y\n1,234;2\n", "x;y;z\n1,234;2,5;2.5\n"])
def test_an_unsettled_mark_is_an_error_only_for_that_column(tmp_path, content):
    raw = read(tmp_path, content)
    assert parsed(raw, "number", "y")[0] in (2, 2.5)
    with pytest.raises(DataError, match=r"t\.csv, column 'x': '1.234'.*decimal"):
        parsed(raw, "number")


def test_columns_can_disagree_on_the_day_order(tmp_path):
    raw = read(tmp_path, "x,y,z\n01/02/2024,01/02/2024,01/02/2024\n24/03/2024,03/24/2024,\n")
    assert parsed(raw, "datetime", "x", day_first=False)[0] == FEBRUARY_1
    assert parsed(raw, "datetime", "y")[0] == JANUARY_2
    with pytest.raises(DataError, match="day_first"):
        parsed(raw, "datetime", "z")


def test_a_column_that_contradicts_itself_has_bad_cells_and_no_guesses(tmp_path):
    raw = read(tmp_path, "x;y\n01/02/2024;1.234\n24/03/2024;2,5\n03/24/2024;2.5\n")
    assert parsed(raw, "datetime", day_first=True) == ["bad", datetime(2024, 3, 24), datetime(2024, 3, 24)]
    assert parsed(raw, "number", "y") == ["bad", 2.5, 2.5]


def test_a_stream_uses_evidence_from_the_end_of_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 200)
    path = write(tmp_path, "x;day;y\n" + "1.234;01/02/2024;1\n" * 100 + "5;24/03/2024;2,5\n")
    parts = list(stream_raw(path, columns=["X", "day"]))
    assert len(parts) > 3
    assert (parts[0].cells.column_names, parts[0].unread) == (["x", "day"], ("y",))
    numbers = [number for part in parts for number in parsed(part, "number")]
    assert numbers == parsed(read_raw(path), "number") == [1234] * 100 + [5]
    assert parsed(parts[0], "datetime", "day")[0] == FEBRUARY_1
