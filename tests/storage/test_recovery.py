"""The ways back from a lost file, taken as the messages give them."""

import os
import shutil
import subprocess
import sys

import duckdb
import pandas as pd
import pytest

import regrow
from regrow.storage.registry.state import read_registry
from regrow.storage.store.database import opened
from regrow.storage.store.snapshot import take_snapshot
from tests.projects import Folder, churners


@pytest.fixture(scope="module")
def original(tmp_path_factory, prefect):
    """v2 was promoted by the gate, and then rolled back."""
    folder = Folder(tmp_path_factory.mktemp("recovery")).start(churners(400), "--key", "id")
    assert folder.run("train")["decision"] == "promoted"
    assert folder.run("train", folder.write("more.csv", churners(3000, start=400)))["decision"] == "promoted"
    folder.run("rollback")
    return folder


@pytest.fixture
def copy(original, tmp_path):
    return Folder(shutil.copytree(original.path, tmp_path / "copy"))


@pytest.mark.parametrize("lost", ["store.duckdb", "store.*"])
def test_a_lost_store_stops_a_retrain_but_not_scoring(copy, lost):
    for path in copy.project.state.glob(lost):
        path.unlink()
    with pytest.raises(regrow.RegrowError, match=r"is missing.*backup"):
        regrow.train(churners(400, start=5000), project=copy.path)
    assert not copy.project.store_path.exists()
    assert "is missing" in copy.run("status")["alerts"][0]
    assert copy.run("predict", copy.path / "first.csv", "-o", copy.path / "scores.csv")["version"] == "v1"


def test_an_older_store_is_noticed_and_can_be_brought_up_to_date(folder, tmp_path):
    folder.start(churners(100), "--key", "id")
    backup = shutil.copy(folder.project.store_path, tmp_path)
    folder.ingest("second.csv", churners(50, start=100))
    shutil.copy(backup, folder.project.store_path)
    assert "ends at batch 1" in folder.refuse("data", "batches")
    folder.project.store_summary_path.unlink()
    assert folder.run("ingest", folder.path / "second.csv")["rows"] == 150


def test_a_restored_store_never_reuses_a_batch_that_a_version_trained_on(copy, folder):
    older = folder.start(churners(400), "--key", "id").project
    shutil.copy(older.store_path, copy.project.store_path)
    copy.project.store_summary_path.unlink()
    assert copy.ingest("other.csv", churners(400, start=5000))["batch"] == 3


@pytest.mark.parametrize("content", [None, b"", b'{"format": 1, "champion": "\xff"}'])
def test_a_lost_registry_has_no_champion_until_the_user_names_one(copy, content):
    before = copy.run("status")
    copy.project.registry_path.unlink() if content is None else copy.project.registry_path.write_bytes(
        content
    )
    for command in (["train"], ["rollback"], ["prune", "--keep", "0"]):
        assert "regrow promote VERSION" in " ".join(copy.refuse(*command).split())
    with pytest.raises(regrow.RegrowError, match="backup"):
        regrow.load(copy.path)
    assert "does not exist" in copy.refuse("promote", "v3")

    assert copy.run("promote", "v1")["champion"] == "v1"
    after = copy.run("status")
    assert [entry | {"created": None} for entry in after["versions"]] == [
        entry | {"created": None} for entry in before["versions"]
    ]
    assert read_registry(copy.project).rolled_back == ["v2"]
    assert copy.run("train")["decision"] == "skipped"


def test_a_rebuilt_registry_gives_no_number_twice(copy):
    shutil.rmtree(copy.project.versions / "v1")
    copy.project.registry_path.unlink()
    copy.run("promote", "v2")
    assert read_registry(copy.project).next_version() == "v3"
    assert "no earlier champion" in copy.refuse("rollback")


@pytest.mark.parametrize("content", [None, b"", b'{"state": "\xff"}'])
def test_counts_and_alerts_are_made_again(copy, content):
    copy.edit(sources=["bad.csv"])
    copy.write("bad.csv", churners(50, start=5000).drop(columns="age"))
    copy.refuse("train")
    before = copy.run("status")
    for path in (copy.project.store_summary_path, copy.project.alerts_path):
        path.unlink() if content is None else path.write_bytes(content)
    assert copy.run("status")["rows"] == 3400
    copy.run("train")
    assert copy.run("status")["alerts"] == before["alerts"] != []


def test_a_lost_part_of_a_side_table_is_noticed_and_no_other_is_overwritten(folder):
    rows = churners(300)
    visits = pd.DataFrame({"id": rows.id, "day": rows.day, "count": rows.age})
    side = {"source": "visits.csv", "on": ["id"], "lag": 0, "columns": {"number": ["count"]}}
    folder.start(rows, "--key", "id", "--time", "day", side_tables={"visits": side})

    def known_visits(part):
        folder.write("visits.csv", part)
        return take_snapshot(folder.project).dataset.widened().columns["visits_count"].drop_null()

    known_visits(visits[:100])
    assert len(known_visits(visits[100:200])) == 200
    next(folder.project.side_tables.glob("*/000001.parquet")).unlink()
    with pytest.raises(regrow.RegrowError, match="1 of its 2 files"):
        known_visits(visits[200:])
    folder.project.side_counts_path.unlink()
    assert len(known_visits(visits[200:])) == 200


@pytest.mark.parametrize("name", ["why?", "back\\slash"])
def test_a_path_that_duckdb_cannot_take_is_named_and_the_moved_project_works(copy, name):
    odd = Folder(copy.path.rename(copy.path.with_name(name)))
    assert "Rename the folder" in " ".join(odd.refuse("data", "batches").split())
    assert odd.run("predict", odd.path / "first.csv", "-o", odd.path / "scores.csv")["rows"] == 400
    assert len(Folder(odd.path.rename(copy.path)).query()) == 3400


def test_a_store_of_another_program_is_not_taken_for_ours(copy):
    copy.project.store_path.unlink()
    duckdb.connect(copy.project.store_path).close()
    assert "backup" in copy.refuse("data", "batches")


def test_damage_that_turns_up_halfway_through_a_stream_is_explained(folder):
    project = folder.start(churners(100)).project
    with opened(project) as database:
        database.run("CREATE TABLE many AS SELECT hash(range) FROM range(3_000_000)")
    with project.store_path.open("r+b") as file:
        for block in range(70, 80):
            file.seek(20_000 + (block << 18))
            file.write(b"\xff" * 16)
    with pytest.raises(regrow.RegrowError, match="from a backup"), opened(project) as database:
        database.large_table("FROM many")


def test_the_memory_limit_leaves_room_for_long_cells(folder):
    rows = churners(100).assign(note=["x" * 150_000, *["short"] * 99])
    folder.start(rows, "--key", "id", name="first.parquet", features={"size": "length(note)"})
    with opened(folder.project) as database:
        most = database.value("SELECT current_setting('memory_limit')")
        database.limit_memory(0)
        limit = database.value("SELECT parse_formatted_bytes(current_setting('memory_limit'))")
        assert limit >= min(2_000_000_000, database.value("SELECT parse_formatted_bytes(?)", most))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity masks here")
def test_duckdb_keeps_to_the_affinity_mask():
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from regrow import sql
print(*sql.connect().execute("SELECT current_setting('threads')").fetchone())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"
