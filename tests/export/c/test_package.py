import ctypes
import shutil
import subprocess
import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regrow
from regrow.score.library import Library
from regrow.tables.options import ReadOptions
from tests.export.models import (
    CLASSES,
    LEVELS,
    PLAN,
    assert_c_agrees,
    build_caller,
    export,
    project_with_champion,
    raw_rows,
    run_caller,
)

ROW = {"age": "41", "spend": "2", "member": "yes", "joined": "2024-06-30", PLAN: "gold", "note": "good"}


class Encoding:
    """A project's library beside its Python model."""

    def __init__(self, folder, path):
        self.path, self.model = export(folder, "so", path), regrow.load(folder.path)
        self.library = Library(path).functions

    def in_c(self, name, cell):
        """The encoded row, or the error."""
        row, texts = ROW | {name: cell}, ctypes.c_char_p * len(ROW)
        values, error = np.empty(self.library.regrow_features()), ctypes.create_string_buffer(512)
        names, cells = texts(*map(str.encode, row)), texts(*map(str.encode, row.values()))
        status = self.library.regrow_encode(names, cells, ctypes.c_size_t(len(row)), values.ctypes, error)
        return error.value.decode() if status else values

    def assert_same(self, name, cell):
        found = self.in_c(name, cell)
        assert not isinstance(found, str), found
        np.testing.assert_array_equal(
            found,
            self.model.metadata.preprocessing.encoder.encode_row(
                self.model.inputs.of_row(ROW | {name: cell})
            ),
            repr(cell),
        )


@pytest.fixture(scope="module")
def encoding(champions, tmp_path_factory):
    return Encoding(champions["binary"], tmp_path_factory.mktemp("so") / "model.so")


@pytest.fixture(scope="module")
def source(champions, tmp_path_factory):
    return export(champions["binary"], "c", tmp_path_factory.mktemp("c") / "source")


@pytest.mark.parametrize("task", [task for task in CLASSES if task != "binary"])
def test_a_c_program_goes_from_raw_rows_to_the_label(task, champions, tmp_path):
    zipfile.ZipFile(export(champions[task], "c", tmp_path / "model.ZIP")).extractall(tmp_path / "source")
    program = build_caller(tmp_path / "source", tmp_path / "caller")
    assert_c_agrees(regrow.load(champions[task].path), raw_rows(500), program)


def test_a_c_program_links_with_the_library(encoding, source, tmp_path):
    program = build_caller(source, tmp_path / "caller", encoding.path)
    assert_c_agrees(encoding.model, raw_rows(500), program)
    lacking = run_caller(raw_rows(3).drop(columns="age"), program)
    assert (lacking.returncode, lacking.stdout) == (2, "")
    assert "lacks the column 'age'" in lacking.stderr


def test_the_source_touches_no_memory_but_its_own(encoding, source, tmp_path):
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    program = build_caller(source, tmp_path / "caller", flags=flags)
    rows = raw_rows(200)
    rows.loc[:5, PLAN] = ["1e+999", "-9.9e-999", "x" * 5000, "_ _", ".", "0" * 3000 + ".0"]
    rows.loc[:2, "age"] = ["1" * 3000, "1e999", "." + "0" * 3000 + "1e-999"]
    assert_c_agrees(encoding.model, rows, program, env={"ASAN_OPTIONS": "detect_leaks=0"})


@pytest.mark.parametrize(("compiler", "runner"), [("clang", []), ("aarch64-linux-gnu-gcc", ["qemu-aarch64"])])
def test_the_source_builds_elsewhere(compiler, runner, encoding, source, tmp_path):
    if not all(map(shutil.which, [compiler, *runner])):
        pytest.skip(f"{compiler} is not installed")
    flags = ["-O2", *(["-static"] if runner else [])]
    program = build_caller(source, tmp_path / "caller", compiler=compiler, flags=flags)
    assert_c_agrees(encoding.model, raw_rows(500), *map(shutil.which, runner), program)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("age", ["", " 41 ", "+4.", ".5", "-1E-3", "NA", "n/a", "?", "-Inf", "TRUE", "0.1", "1e400"]),
        ("age", ["00:00:00", "23:59:59", "14:05:09.1"]),
        ("member", ["Yes", "n", "1", "0.0", "null", "Unknown"]),
        ("joined", ["NaT", "2000-02-29 23:59", "1969-12-31T23:59:59.9999999Z", "2024-01-01 00:30:00+0545"]),
        (
            PLAN,
            [
                *LEVELS,
                "GOLD.",
                "basic_plan",
                " basic  plan",
                "7.0",
                "07",
                "1,50",
                "1e+05",
                "2.0e-03",
                "-3.00",
            ],
        ),
        (PLAN, ["-0.0", "TRUE", "ZÜRICH", "zu\u0308rich", "2024-06-30T00:00:00.000", "2024-06-30T14:05:00"]),
        (PLAN, ["", "NULL", "NA", "unseen", "1,500", "+7"]),
    ],
)
def test_cells_are_read_as_regrow_reads_them(name, cells, encoding):
    for cell in cells:
        encoding.assert_same(name, cell)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *(
            ("age", cell)
            for cell in ["old", "1,234", "4 1", "0x10", "1e", "5%", "14:60:00", "14:05:00.", "14:05:001"]
        ),
        ("member", "2"),
        *(
            ("joined", cell)
            for cell in ["01/02/2024", "2023-02-29", "2024-06-30 24:00", "2024-06-30 14:05 pm"]
        ),
    ],
)
def test_an_unreadable_cell_is_refused_by_name(name, cell, encoding):
    assert f"{name!r} is {cell!r}. Give " in encoding.in_c(name, cell)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    number=st.floats().map(repr) | st.text("0123456789.,eE+- ", max_size=7),
    category=st.text("01357.,eE+-_ ", max_size=7)
    | st.from_regex(r"-?[01723][.,][05]{1,4}(e[+-]0?[0-5])?", fullmatch=True),
    moment=st.datetimes(),
)
def test_whatever_c_accepts_has_regrows_value(number, category, moment, encoding):
    encoding.assert_same(PLAN, category)
    encoding.assert_same("joined", str(moment))
    if not isinstance(encoding.in_c("age", number), str):
        encoding.assert_same("age", number)


def test_the_projects_way_of_reading_travels(tmp_path):
    read = ReadOptions(decimal=",", time_zone="Europe/Paris", missing=("-200", "none given"))
    folder = project_with_champion(tmp_path / "project", read=read, zero_as_missing=True)
    encoding = Encoding(folder, tmp_path / "model.so")
    for cell in ["1,5", "1,234", "1.5", "0.125", "-200,0", "none given"]:
        encoding.assert_same("age", cell)
        encoding.assert_same(PLAN, cell)
    assert "1234,5" in encoding.in_c("age", "1.234")
    assert "no offset" in encoding.in_c("joined", "2024-06-30T14:05:00Z")


def test_levels_that_differ_only_in_spelling_stay_apart(tmp_path, monkeypatch):
    twins = ("1.10", "1.1", "7", "7.0", "True", "true", "null", "2.50")
    monkeypatch.setattr("tests.export.models.LEVELS", (*twins, *LEVELS[10:]))
    folder = project_with_champion(tmp_path / "project", read=ReadOptions(as_written=(PLAN,)))
    encoding = Encoding(folder, tmp_path / "model.so")
    assert [encoding.in_c(PLAN, twin)[3] for twin in twins] == list(range(len(twins)))
    for cell in [*twins, "1.100", "7.00", "TRUE", "NULL", "N/A", "2.5"]:
        encoding.assert_same(PLAN, cell)


def test_without_a_compiler_only_the_source_is_exported(champions, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    folder = champions["binary"]
    assert "--format c" in folder.refuse("export", "--format", "so", "-o", tmp_path / "model.so")
    assert "not checked" in folder.run("export", "--format", "c", "-o", tmp_path / "source")["warnings"][0]
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


@pytest.mark.parametrize(
    ("flag", "said"), [("-Dexp=exp2", "LightGBM gives"), ("-Dfmod=fmin", "The C code gives")]
)
def test_a_build_that_disagrees_is_not_exported(flag, said, champions, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", f"cc -w {flag}")
    assert said in champions["binary"].refuse("export", "--format", "c", "-o", tmp_path / "source")
    assert not list(tmp_path.iterdir())


def test_fast_math_does_not_compile(source):
    done = subprocess.run(["cc", "-ffast-math", "-fsyntax-only", source / "cells.c"], capture_output=True)
    assert b"Fast math" in done.stderr


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=30))
def test_c_reads_any_text_as_python_does(encoding, text):
    encoding.assert_same("note", unicodedata.normalize("NFC", f"a {text}"))


@pytest.mark.parametrize(
    "cell",
    [
        "",
        "NaN",
        "7.0",
        "7.50",
        "1e+05",
        "TRUE",
        "\ufeffgood",
        "2024-06-30T00:00:00",
        "Cafe\u0301 bon",
        "ab " * 3000,
    ],
)
def test_c_reads_odd_words_as_python_does(encoding, cell):
    encoding.assert_same("note", cell)
