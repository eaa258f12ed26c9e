"""A project of 0.2.0 whose 400 readings span the autumn hour, of which that release counted 394."""

import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from regrow.storage.store.database import Database
from tests.projects import Folder


@pytest.fixture
def saved(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "fixtures" / "format-1-clock-times.zip", tmp_path)
    return Folder(tmp_path)


def stored_format(folder):
    with duckdb.connect(str(folder.project.store_path)) as connection:
        return connection.sql("SELECT format FROM store").fetchall()[0][0]


def assert_whole(folder):
    assert folder.query().x.tolist() == pd.read_csv(folder.path / "first.csv").x.tolist()
    assert (stored_format(folder), folder.run("status")["rows"]) == (2, 400)


def test_it_gets_back_its_merged_rows_and_scores_as_it_did(saved, prefect):
    assert (stored_format(saved), saved.run("status")["rows"]) == (1, 394)
    assert_whole(saved)
    assert saved.run("train")["version"] == "v2"
    saved.run("predict", saved.path / "new.csv", "-o", saved.path / "now.csv", "--version", "v1")
    assert (saved.path / "now.csv").read_text() == (saved.path / "v1.csv").read_text()


def migrate_until_killed(path, statement):
    run = Database.run

    def run_and_die(self, query, *parameters):
        rows = run(self, query, *parameters)
        if query.startswith(statement):
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    Database.run = run_and_die
    Folder(path).query()


@pytest.mark.parametrize(
    ("statement", "left"),
    [
        ("CREATE OR REPLACE TABLE features", 1),
        ("INSERT INTO features", 1),
        ("UPDATE store", 1),
        ("COMMIT", 2),
    ],
)
def test_a_kill_leaves_it_in_one_format_or_the_other(saved, statement, left):
    child = multiprocessing.get_context("spawn").Process(
        target=migrate_until_killed, args=(saved.path, statement)
    )
    child.start()
    child.join()
    assert (child.exitcode, stored_format(saved)) == (-signal.SIGKILL, left)
    assert_whole(saved)
