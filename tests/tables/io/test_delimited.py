import csv
import gzip
import io

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.errors import DataError
from regrow.tables.io import text
from regrow.tables.io.reading import read_filled, read_raw, read_table, stream_raw
from tests.tables.written import read, write

HEADER = "id,city,amount,plan\n"
ROWS = "1,Zürich,10.5,gold\n2,Paris,20,free\n3,Köln,-4,gold\n"
PLAIN = HEADER + ROWS
EXPECTED = {
    "id": [1, 2, 3],
    "city": ["Zürich", "Paris", "Köln"],
    "amount": [10.5, 20, -4],
    "plan": ["gold", "free", "gold"],
}
SPELLINGS = {
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last line break": PLAIN.rstrip(),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "german": PLAIN.replace(",", ";").replace(".", ","),
    "spaces and quotes": PLAIN.replace(",", ", ").replace("Paris", '"Paris"'),
    "declared separator": "sep=:\n" + PLAIN.replace(",", ":"),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "cp1252": PLAIN.encode("cp1252"),
    "gzip": gzip.compress(PLAIN.encode("cp1252")),
    "title": "\nSales report\n\n" + PLAIN,
    "padded title": "Sales report,,,\n,,,\n" + PLAIN,
    "details": "Report,Sales\nExported,2024-01-02\n\n" + PLAIN,
    "comments": "# made by hand, on Monday\n" + PLAIN,
    "group names": "Who,,What,\n" + PLAIN,
    "numbered columns": ",X1,X2,Y\n" + PLAIN,
    "units": HEADER + ",,EUR,\n" + ROWS,
    "dashes": HEADER + "--,----,------,----\n" + ROWS,
    "blank lines": PLAIN.replace("gold\n", "gold\n\n  \n"),
    "padded note": PLAIN + ",,,\nCity office,,,\n,,,\n",
    "blank columns": PLAIN.replace("\n", ",,\n"),
    "separator after each row": HEADER + ROWS.replace("\n", ",\n"),
    "total": PLAIN + "Total,,26.5,\n",
    "source": PLAIN + "\nCity office, April 2016",
    "row count": PLAIN + "(3 rows)\n",
    "code fence": f"```csv\n{PLAIN}```\n",
    "joined files": PLAIN.replace("free\n", "free\n\nSecond region\n" + HEADER),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_one_table(tmp_path, content):
    assert read_table(write(tmp_path, content)).to_dict("list") == EXPECTED


def test_what_was_skipped_is_said(tmp_path):
    assert read(tmp_path, SPELLINGS["total"]).skipped == ("the footer 'Total,26.5'",)
    assert read(tmp_path, PLAIN).skipped == ()


@pytest.mark.parametrize(
    "content",
    [
        "brand,price\nShell,1.5\nEsso,1.6\nTotal,1.7\n",
        "name,age,city\nbob,unknown word,Paris\nann,3,Rome\ncy,4,Oslo\n",
        "x,y\nabout 5,\n1,2\n3,4\n",
        "name,a,b,c\nann lee,1,2,3\ncy tan,4,5,6\nbob ray,,,\n",
        "0,1,2\n3,4,5\n6,7,8\n9,10,11\n",
        "country,2019,2020\nChad,1,2\nPeru,3,4\nFiji,5,6\n",
        ",value\n0,1.5\n1,2\n2,3\n",
        "x1,x2,x3\nred,big,old\nblue,small,new\nred,big,new\n",
        "a,b\n-,-\n1,-\n2,3\n",
        "a,b\n-,-\n1,4\n2,3\n",
        "a,b\npending,\n1,4\n2,3\npending,5\n3,6\n",
        "a,b,c\n1,2,3\n4,5,6\nnot given,,\n",
        "city,a,b\nSan Jose,1,2\nRome,3,4\n,,\nNew York,,\n",
        "brand,city,price\nShell,Rome,1.5\nEsso,Oslo,1.8\nTotal,,1.7\n",
        "brand,open\nShell,1\nEsso,0\nTotal,1\n",
        "#,name\n1,a\n2,b\n3,c\n",
    ],
)
def test_rows_that_only_resemble_clutter_stay(tmp_path, content):
    cells = read(tmp_path, content).cells
    assert [[cell or "" for cell in row.values()] for row in cells.to_pylist()] == [
        line.split(",") for line in content.splitlines()[1:]
    ]


@pytest.mark.parametrize("cells", [["1,5", "2,25", "3,5"], ["good; fast", "bad", "fine"], ["a|b"]])
def test_one_column_is_not_split(tmp_path, cells):
    assert read(tmp_path, "\n".join(["x", *cells])).cells.to_pydict() == {"x": cells}


def test_the_separator_setting_yields_to_a_file_that_plainly_has_another(tmp_path):
    assert read(tmp_path, "a b\n1 2\n", separator=" ").cells.column_names == ["a", "b"]
    assert read(tmp_path, "a;b;c\nx;1,5;y\nz;2,5;w\n", separator=",").cells.column_names == ["a", "b", "c"]


def test_numbered_names_below_a_title(tmp_path):
    assert read(tmp_path, "Pixels,,,\nid,1,2,3\n7,0,0,9\n").cells.column_names == ["id", "1", "2", "3"]


def test_row_names_of_r_do_not_shift_the_columns(tmp_path):
    assert read(tmp_path, '"a","b"\n"1",7,8\n"2",9,10\n"3",5,6\n').cells["a"].to_pylist() == ["7", "9", "5"]


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("values", [["", "1", "", "2", "", ""], ["1", ""], ["", ""]])
def test_empty_rows_are_rows_except_for_learning(tmp_path, width, values):
    path = write(
        tmp_path, "".join(",".join(row) + "\n" for row in ["abcde"[:width], *([v] * width for v in values)])
    )
    assert read_raw(path).cells["a"].to_pylist() == [value or None for value in values]
    assert len(read_table(path)) == len(values)
    assert read_filled(path).cells["a"].to_pylist() == list(filter(None, values))
    assert len(read_table(path, keep_empty_rows=False)) == len(list(filter(None, values)))


def test_a_row_with_one_value_is_no_title_in_joined_files_without_titles(tmp_path):
    assert read(tmp_path, "name,a\nann,1\nbob ray,\nname,a\ncy,2\n").cells["name"][1].as_py() == "bob ray"


def test_ragged_rows_keep_their_place(tmp_path):
    raw = read_filled(write(tmp_path, HEADER + ",,,\n, ,\n7,Oslo\n" + ROWS + "8,Rome,1,500,gold\n"))
    assert raw.cells["id"].to_pylist() == ["7", "1", "2", "3", "8"]
    assert raw.broken == {
        0: "the line has 2 cells where the header has 4",
        4: "the line has 5 cells where the header has 4",
    }


@pytest.mark.parametrize("end", ["4,Os", "4", '4,"Oslo', '4,Oslo,1,"go'])
def test_a_half_written_file_is_refused(tmp_path, end):
    with pytest.raises(DataError, match=r"t\.csv .*half written"):
        read(tmp_path, PLAIN + end)


def test_a_missing_last_line_break_is_reported(tmp_path):
    assert read(tmp_path, PLAIN.rstrip()).open_end
    assert not read(tmp_path, PLAIN).open_end


def test_an_accent_far_into_the_file(tmp_path):
    for encoding in ("utf-8", "cp1252"):
        content = "id,city\n" + "1,Paris\n" * 300_000 + "2,Zürich\n"
        assert read(tmp_path, content.encode(encoding)).cells["city"][-1].as_py() == "Zürich"


def test_a_named_encoding_is_used(tmp_path):
    content = "id,city\n1,Москва\n".encode("cp1251")
    assert read(tmp_path, content, encoding="cp1251").cells["city"][0].as_py() == "Москва"
    with pytest.raises(DataError, match="not utf-8 text"):
        read(tmp_path, content, encoding="utf-8")


CELLS = st.text('ab1 ,;"\n\ré', max_size=6)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(CELLS, CELLS), max_size=30),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([24, 100, text.BLOCK]),
)
def test_any_cells_come_back_wherever_the_blocks_are_cut(tmp_path_factory, pairs, separator, quoting, block):
    rows = [[str(number), *pair] for number, pair in enumerate(pairs)]
    content = io.StringIO()
    csv.writer(content, delimiter=separator, quoting=quoting).writerows([["id", "one", "two"], *rows])
    path = write(tmp_path_factory.getbasetemp(), content.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK", block)
        whole, parts = read_raw(path), list(stream_raw(path))
    trimmed = [[(cell or "").strip() for cell in row.values()] for row in whole.cells.to_pylist()]
    assert trimmed == [[cell.strip() for cell in row] for row in rows]
    assert pa.concat_tables(part.cells for part in parts) == whole.cells


def test_stray_quotes_beside_cells_of_several_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 200)
    raw = read(tmp_path, "id,note\n" + '1,5" disk\n' + '2,"two\nlines"\n' * 100)
    assert raw.cells["note"].to_pylist() == ['5" disk'] + ["two\nlines"] * 100


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.binary(max_size=40)
    | st.lists(st.sampled_from([*',;\t\n\n\r" 1a-#\0{', "Total", "a b", "1.5"])).map("".join)
)
def test_any_bytes_give_a_table_or_a_data_error(tmp_path_factory, content):
    try:
        raw = read(tmp_path_factory.getbasetemp(), content)
    except DataError as error:
        assert "t.csv" in str(error)
    else:
        assert raw.cells.num_columns and all(0 <= position < len(raw.cells) for position in raw.broken)
