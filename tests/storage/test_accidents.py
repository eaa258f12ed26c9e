"""Each command with the disk full, and with each of the project's files missing, empty or damaged.

It succeeds or names the way back, and no row or version is lost. `--dense` tries every combination.
"""

import shlex
import shutil
import subprocess
from contextlib import contextmanager

import duckdb
import lightgbm
import numpy as np
import pandas as pd
import pytest

import regrow
from regrow import sql
from regrow.deployments.adhoc import connected
from regrow.score.bundle import Bundle
from regrow.storage.registry.state import read_registry
from tests.projects import Folder, churners

ROWS = 500
COMMANDS = {
    "status": "status",
    "predict": "predict {project}/next.csv -o {elsewhere}/scores.csv",
    "rollback": "rollback",
    "promote": "promote v1",
    "pin": "pin",
    "prune": "prune --keep 0",
    "ingest": "ingest {project}/next.csv",
    "retract": "data retract 2",
    "release": "data quarantine --release --force",
    "forget": "data forget c3",
    "query": "data query 'FROM history' -o {project}/history.parquet",
    "snapshot": "data snapshot -o {project}/snapshot.csv",
    "out-of-fold": "data out-of-fold -o {project}/folds.csv",
    "monitor": "monitor",
    "report": "report",
    "export": "export -o {project}/exported",
    "adopt": "adopt {project}/model.txt --trained-until 2020-01-10",
    "backtest": "backtest --every 10d",
    "train": "train {project}/next.csv",
}
NEED_NO_ROOM = ("status", "predict", "rollback", "promote", "pin", "prune")
# Each file, and the commands that have most to do with it.
FILES = {
    "store.duckdb": "status ingest forget query",
    "store.duckdb.wal": "ingest",
    "store.json": "status ingest",
    "registry.json": "predict rollback promote",
    "alerts.json": "status forget",
    "forgotten.json": "predict",
    "drafted.json": "ingest",
    "side_tables.json": "predict",
    "side_tables/*/000001.parquet": "predict forget",
    "predictions/*.sample.parquet": "monitor forget",
    "predictions/*-????????.parquet": "monitor",
    "searches/*": "status",
    "versions/v1/model.txt": "rollback",
    "versions/v2/manifest.json": "predict report",
    "versions/v2/holdout.parquet": "monitor",
    "reports/v2.html": "report",
    "reserve": "pin",
    ".gitignore": "pin",
    "locks/store": "retract",
}


def pytest_generate_tests(metafunc):
    dense = metafunc.config.getoption("dense")
    if "room" in metafunc.fixturenames:
        # Room for nothing, for small files, and for ever more of DuckDB's blocks of 256 KiB.
        levels = [0, *np.geomspace(4096, 6_000_000, 16).astype(int).tolist()]
        chosen = {"forget": levels[::2], "ingest": levels[::2], "train": levels[3:12:4]}
        cases = [(name, room) for name in COMMANDS for room in (levels if dense else chosen.get(name, [0]))]
        metafunc.parametrize(("name", "room"), cases)
    if "pattern" in metafunc.fixturenames:
        cases = [
            (pattern, harm, list(COMMANDS) if dense else names.split())
            for pattern, names in FILES.items()
            for harm in (missing, empty, damaged)
        ]
        metafunc.parametrize(
            ("pattern", "harm", "names"), cases, ids=[f"{case[0]}-{case[1].__name__}" for case in cases]
        )


def missing(path):
    path.unlink()


def empty(path):
    path.write_bytes(b"")


def damaged(path):
    content = bytearray(path.read_bytes())
    for place in range(min(len(content) // 3, 20_000), len(content), 200_000):
        content[place : place + 16] = b"\xff" * 16
    path.write_bytes(content)


@pytest.fixture(scope="module")
def original(tmp_path_factory, prefect):
    """It has two versions, a side table, a row in quarantine, logged scores and a batch in the store's log."""
    folder = Folder(tmp_path_factory.mktemp("accidents"))
    rows = churners(ROWS)
    folder.write("visits.csv", pd.DataFrame({"id": rows.id, "day": rows.day, "count": rows.age % 7}))
    side = {"source": "visits.csv", "on": ["id"], "lag": 0, "columns": {"number": ["count"]}}
    folder.start(rows[:-20], "--key", "id", "--time", "day", side_tables={"visits": side})
    folder.run("train")
    folder.run("train", "--force")
    folder.invoke("promote", "v2")
    folder.write("model.txt", model_of(rows))
    folder.run(
        "predict", folder.write("next.csv", churners(100, start=ROWS)), "-o", folder.path / "scores.csv"
    )
    (folder.project.searches / "interrupted.jsonl").write_text("{}\n")
    folder.project.alerts_path.write_text("{}")
    with leaving_a_log():
        folder.ingest("last.csv", rows[-20:].astype({"age": object}).assign(age=["?!", *rows.age[-19:]]))
    return folder


def model_of(rows):
    data = lightgbm.Dataset(rows[["age", "spend"]], rows.churn == "yes")
    return lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 3).model_to_string()


@contextmanager
def leaving_a_log():
    """What is stored stays in the store's log, as after a kill."""
    connect = sql.connect

    def never_checkpointing(*arguments, **options):
        return connect(*arguments, **options).execute("PRAGMA disable_checkpoint_on_shutdown")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sql, "connect", never_checkpointing)
        yield


def invoke(folder, name):
    places = {"project": folder.path, "elsewhere": folder.elsewhere}
    result = folder.invoke(*(word.format(**places) for word in shlex.split(COMMANDS[name])))
    assert result.exit_code in (0, 2), result.output
    assert "Traceback" not in result.output
    return result


def copy_of(original, path, elsewhere):
    shutil.rmtree(path, ignore_errors=True)
    folder = Folder(shutil.copytree(original.path, path))
    folder.elsewhere = elsewhere
    return folder


def stored_ids(folder):
    with duckdb.connect(folder.project.store_path, read_only=True) as connection:
        return {key for (key,) in connection.execute("SELECT c0 FROM cells_1").fetchall()}


def assert_nothing_lost(folder, *, but=()):
    assert stored_ids(folder) >= set(churners(ROWS).id) - set(but)
    versions = [entry.version for entry in read_registry(folder.project).versions if not entry.pruned]
    assert [Bundle(folder.project.versions / version).version for version in versions][:2] == ["v1", "v2"]


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    path = tmp_path_factory.mktemp("disk")
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", path], capture_output=True
    ).returncode:
        pytest.skip("a small disk cannot be mounted here")
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)


@contextmanager
def filled(disk, room):
    ballast = disk / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(disk).free - room))
    try:
        yield
    finally:
        ballast.unlink()


def test_on_a_full_disk(original, disk, tmp_path, name, room):
    folder = copy_of(original, disk / "project", tmp_path)
    with filled(disk, room):
        result = invoke(folder, name)
    assert_nothing_lost(folder, but=["c3"] * (name == "forget"))
    assert not list(folder.path.rglob(".partial-*"))
    if result.exit_code:
        assert name not in NEED_NO_ROOM
        assert "ree some space" in " ".join(result.stderr.split())
        assert invoke(folder, name).exit_code == 0


@pytest.mark.parametrize("room_left", [0, 20_000, 200_000, 400_000, 700_000, 1_500_000])
def test_a_first_ingest_on_a_full_disk(original, disk, room_left):
    shutil.rmtree(disk / "project", ignore_errors=True)
    folder = Folder(
        shutil.copytree(original.path, disk / "project", ignore=shutil.ignore_patterns(".regrow"))
    )
    with filled(disk, room_left):
        result = folder.invoke("ingest", folder.path / "first.csv")
    assert result.exit_code == 0 or "ree some space" in " ".join(result.stderr.split())
    assert folder.run("ingest", folder.path / "first.csv")["rows"] == ROWS - 20
    assert (folder.project.state / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize("has_reserve", [True, False])
def test_decisions_are_saved_on_a_disk_that_keeps_filling(original, disk, tmp_path, has_reserve):
    folder = copy_of(original, disk / "project", tmp_path)
    if not has_reserve:
        (folder.project.state / "reserve").unlink()
    for name in ("rollback", "pin", "prune", "pin"):
        with filled(disk, 0):
            assert invoke(folder, name).exit_code == 0
    assert (read_registry(folder.project).champion, read_registry(folder.project).pinned) == ("v1", True)


def test_the_python_api_explains_a_full_disk(original, disk, tmp_path):
    folder = copy_of(original, disk / "project", tmp_path)
    with filled(disk, 0):
        with pytest.raises(regrow.RegrowError, match="Free some space"):
            regrow.train(churners(100, start=ROWS), project=folder.path)
        assert regrow.load(folder.path).predict(churners(5)).shape == (5,)


def test_with_a_harmed_file(original, tmp_path, pattern, harm, names):
    for name in names:
        folder = copy_of(original, tmp_path / "project", tmp_path)
        [path] = folder.project.state.glob(pattern)
        harm(path)
        harmed = path.exists() and path.read_bytes()
        result = invoke(folder, name)
        if result.exit_code:
            said = " ".join(result.stderr.lower().split())
            assert "backup" in said or "delete it" in said, (name, said)
        if result.exit_code or (path.exists() and path.read_bytes()) == harmed:  # so take the way back
            backup = original.path / path.relative_to(folder.path)
            if path.name.startswith("store.duckdb"):
                shutil.copy2(original.project.store_path, folder.project.store_path)
                backup, path = (one.with_name("store.duckdb.wal") for one in (backup, path))
            shutil.copy2(backup, path)
        if result.exit_code:
            assert invoke(folder, name).exit_code == 0, name
        assert_nothing_lost(folder, but=["c3"] * (name == "forget"))


def test_scheduled_scoring_knows_what_it_scored_through_a_full_disk_and_names_a_damaged_record(
    original, disk, prefect, tmp_path
):
    folder = copy_of(original, disk / "project", tmp_path)

    def scored():
        with connected(prefect, folder.project):
            from regrow.flows.score import score

            return len(score(str(folder.path), "first.csv", str(tmp_path / "{name}.csv")))

    with filled(disk, 0):
        assert [scored(), scored()] == [1, 0]
    damaged(folder.project.state / "scored.json")
    with pytest.raises(regrow.RegrowError, match="backup, or delete it"):
        scored()
