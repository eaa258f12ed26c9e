import os
import subprocess
import sys
from pathlib import Path

import pytest

import regrow
from regrow.export.destinations import new_folder
from tests.export.models import export


@pytest.fixture
def project(champions):
    return champions["binary"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_empty_folder_and_an_earlier_export_are_replaced(champions, tmp_path):
    (tmp_path / "out").mkdir()
    for task in ("binary", "regression"):
        assert regrow.load(export(champions[task], "bundle", tmp_path / "out")).task == task
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_nothing_of_the_users_is_replaced(project, tmp_path):
    export(project, "bundle", tmp_path / "earlier")
    (tmp_path / "earlier/notes.txt").write_text("mine")
    (tmp_path / "file").write_text("mine")
    os.mkfifo(tmp_path / "pipe")
    before = contents(tmp_path) | contents(project.path)
    for form, path, said in [
        ("bundle", tmp_path / "earlier", "'notes.txt'"),
        ("c", tmp_path, "'earlier'"),
        ("bundle", tmp_path / "file", "is a file"),
        ("json", tmp_path / "earlier", "is a folder"),
        ("json", tmp_path / "pipe", "device"),
        ("bundle", project.path, "'.regrow'"),
        ("bundle", project.project.versions / "v1", "project's own"),
        ("json", project.project.spec_path, "project's own"),
    ]:
        assert said in project.refuse("export", "--format", form, "-o", path)
    assert contents(tmp_path) | contents(project.path) == before


def test_the_current_folder_is_not_replaced(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "current folder" in project.refuse("export", "-o", ".")


@pytest.mark.parametrize("when", ["writing", "renaming"])
def test_an_interrupted_export_leaves_the_earlier_one(when, project, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    path = export(project, "bundle", tmp_path / "out")
    before = contents(tmp_path)
    monkeypatch.setattr(Path, "write_text" if when == "writing" else "replace", interrupt)
    with pytest.raises(KeyboardInterrupt), new_folder(path) as aside:
        aside.mkdir()
    assert contents(tmp_path) == before
    assert list(tmp_path.iterdir()) == [path]


def test_an_unknown_version_is_refused(project, tmp_path):
    assert "v9" in project.refuse("export", "v9", "-o", tmp_path / "out")


def test_exporting_imports_no_prefect(project, tmp_path):
    command = [
        "-X",
        "importtime",
        "-m",
        "regrow",
        "export",
        "--project",
        project.path,
        "-o",
        tmp_path / "out",
    ]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "regrow.score.bundle" in imported
    assert not imported & {"prefect", "great_expectations", "duckdb"}
