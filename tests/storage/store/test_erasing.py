"""A forgotten key's cells are gone from every file, and stay gone."""

import os
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from regrow.storage.redaction import redacted
from tests.projects import churners

KEY, ADDRESS, NUMBER = "Zq9-Wilhelmina-Xk7", "12 Quixotic Street", "987654321"


def traces(*folders):
    """The files that hold the key or one of its cells. DuckDB and Parquet compress theirs."""
    found = set()
    for path in (path for folder in folders for path in Path(folder).rglob("*") if path.is_file()):
        content = path.read_bytes()
        if path.suffix == ".parquet" and content.startswith(b"PAR1"):
            content += pd.read_parquet(path).to_csv().encode()
        elif path.name == "store.duckdb":
            with duckdb.connect(path, read_only=True) as store:
                for (table,) in store.execute("SHOW TABLES").fetchall():
                    content += store.sql(f"FROM {table}").df().to_csv().encode()
        if any(secret.encode() in content for secret in (KEY, "Quixotic", NUMBER, "987,654,321")):
            found.add(path)
    return found


def test_no_file_keeps_a_cell_and_nothing_brings_one_back(folder, prefect):
    table = churners(400).replace({"id": {"c7": KEY}}).astype({"age": object})
    theirs = table[table.id == KEY]
    side = {"source": "visits.csv", "on": ["id"], "lag": 0, "columns": {"number": ["count"]}}
    folder.write("visits.csv", pd.DataFrame({"id": table.id, "day": table.day, "count": table.age}))
    folder.start(table, "--key", "id", "--time", "day", side_tables={"visits": side}, sources=["in/*.csv"])

    def send(round):
        """A row for quarantine, one out of range above a footer, and a file to refuse."""
        new = churners(300, start=400 * round)
        folder.write(f"in/{round}a.csv", pd.concat([theirs.assign(age=ADDRESS), new[:150]]))
        wild = pd.concat([theirs.assign(age=NUMBER), new[150:]]).to_csv(index=False)
        folder.write(f"in/{round}b.csv", f"{wild}\nExported for {KEY}\n")
        folder.write(f"in/{round}c.csv", pd.concat([theirs.assign(age=ADDRESS), new[:40].assign(age="x")]))
        said = " ".join(folder.refuse("train").split())
        folder.run("train", "--force")
        folder.run("predict", folder.path / "first.csv", "-o", folder.path / "scores.csv")
        return said

    assert ADDRESS in send(1)
    assert "'age' is …, which is not a number" in folder.run("status")["alerts"][0]
    state, prefects = folder.project.state, os.environ["REGROW_HOME"]
    for left_by_a_kill in ("scratch/copy/rows", "store.duckdb.tmp/rows", "predictions/.partial-1"):
        (state / left_by_a_kill).parent.mkdir(parents=True, exist_ok=True)
        (state / left_by_a_kill).write_text(KEY)
    assert {path.relative_to(state).parts[0] for path in traces(state)} >= {"store.duckdb", "side_tables"}

    assert folder.run("data", "forget", KEY) == {"keys": 1, "rows": 3, "logged_predictions": 1}
    assert traces(state, prefects) == set()
    folder.project.forgotten_path.unlink()
    send(2)
    assert traces(state, prefects) == set()
    assert folder.run("status")["rows"] == 399 + 600


@pytest.mark.parametrize("key", [["id", "plan"], None])
def test_a_forgotten_key_stays_out_when_the_key_changes(folder, key):
    folder.start(churners(100), "--key", "id")
    folder.run("data", "forget", "c5")
    folder.edit(key=key)
    receipt = folder.ingest("next.csv", churners(100, seed=1))
    assert "1 rows of forgotten keys" in receipt["notes"][0]
    assert folder.query("FROM history WHERE id = 'c5'").empty


def test_the_other_rows_keep_their_order(folder):
    folder.start(churners(300), "--key", "id")
    folder.run("data", "forget", *churners(300).id[:299:2])
    with duckdb.connect(folder.project.store_path, read_only=True) as store:
        assert store.sql("SELECT c0 FROM cells_1").df().c0.tolist() == churners(300).id[1::2].tolist()


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("'age' is 'forty', which is not a number", "'age' is …, which is not a number"),
        ("'age' is \"O'Neil\" and 'spend' is -1,430.5.", "'age' is … and 'spend' is …."),
        ("'day' is 2020-01-01 10:00:00, but should be at most 2", "'day' is …, but should be at most 2"),
        ("'age' is 'cut short, which is not a number; 'plan' is ' x y'.", "'age' is … is …."),
        ("The row's 'age' is 'a\\'b\"c' here", "The row's 'age' is … here"),
        (
            "'plan' is empty in 3% of rows. Set decimal = \",\".",
            "'plan' is empty in 3% of rows. Set decimal = \",\".",
        ),
    ],
)
def test_redaction_takes_cells_and_leaves_names(folder, message, kept):
    folder.write("regrow.toml", 'number = ["age", "spend"]\ncategory = ["plan"]\ntime = "day"')
    assert redacted(folder.project, message) == kept
