import subprocess
import sys
import threading

import duckdb
import pandas as pd
import pytest

from tests.projects import Folder, churners


@pytest.fixture
def keyed(folder):
    return folder.start(churners(100), "--key", "id")


def with_bad_rows():
    table = churners(100, start=100).astype({"age": object})
    table.loc[1, "age"], table.loc[2, "churn"], table.loc[3, "id"] = "forty", "paused", None
    return table


def test_a_batch_is_retracted_and_brought_back(keyed):
    keyed.ingest("second.csv", pd.concat([churners(100).iloc[[0]].assign(age=79), churners(20, start=100)]))
    assert keyed.run("data", "retract", 2)["rows"] == 100
    assert keyed.query().age[0] == churners(100).age[0]
    assert "which is retracted" in keyed.run("ingest", keyed.path / "second.csv")["ingested"][0]["notes"][0]
    assert [batch["retracted"] for batch in keyed.run("data", "batches")["batches"]] == [False, True]
    assert keyed.run("data", "retract", 2, "--undo")["rows"] == 120
    assert keyed.query().age[0] == 79
    assert "no batch 9" in keyed.refuse("data", "retract", 9)


def test_bad_rows_wait_with_their_reasons(keyed):
    assert keyed.ingest("second.csv", with_bad_rows())["quarantined"] == 3
    status, held = keyed.run("status"), keyed.run("data", "quarantine")["rows"]
    assert (status["rows"], status["quarantined"]) == (197, 3)
    assert [(row["source"], row["row"]) for row in held] == [
        ("second.csv", 2),
        ("second.csv", 3),
        ("second.csv", 4),
    ]
    assert held[0]["reason"] == "'age' is 'forty', which is not a number"
    assert held[1]["cells"]["churn"] == "paused"
    assert keyed.query("SELECT age FROM quarantined ORDER BY _row").age[0] == "forty"


def test_rows_leave_quarantine_after_a_fix_of_the_rules_or_of_the_row(keyed):
    keyed.ingest("second.csv", with_bad_rows())
    assert keyed.run("data", "quarantine", "--release")["released"] == 0
    keyed.edit(task="multiclass", classes=["no", "yes", "paused"])
    assert keyed.run("data", "quarantine", "--release")["released"] == 1
    keyed.ingest("fixed.csv", churners(100, start=100).iloc[[1]])
    status = keyed.run("status")
    assert (status["rows"], status["quarantined"]) == (199, 1)
    assert keyed.run("data", "quarantine", "--release", "--force")["quarantined"] == 0


def test_a_ragged_line_is_released_only_by_force(keyed):
    text = churners(50, start=100).to_csv(index=False).replace("\nc110,", "\nc110,2020-01-01,30,gold,1,no,")
    assert keyed.ingest("second.csv", text)["quarantined"] == 1
    assert keyed.run("data", "quarantine", "--release")["released"] == 0


def test_forget_takes_a_key_of_several_columns(folder):
    folder.start(
        churners(100).assign(id=[number // 2 for number in range(100)], part=["a,b", "c"] * 50),
        "--key",
        "id,part",
    )
    assert "not a whole key" in folder.refuse("data", "forget", "4")
    assert folder.run("data", "forget", '4,"a,b"', "5,c")["rows"] == 2


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM features",
        "SELECT 1; DROP TABLE batches",
        "COPY rows TO 'out.csv'",
        "FROM read_csv('{file}')",
    ],
)
def test_a_query_can_only_read_the_store(keyed, sql):
    keyed.refuse("data", "query", sql.format(file=keyed.path / "first.csv"))
    assert len(keyed.query()) == 100


def test_a_query_writes_a_file(keyed):
    keyed.run(
        "data", "query", "SELECT plan, count(*) AS n FROM rows GROUP BY 1", "-o", keyed.path / "plans.csv"
    )
    assert (
        pd.read_csv(keyed.path / "plans.csv").set_index("plan").n.to_dict()
        == churners(100).plan.value_counts().to_dict()
    )


def test_ingest_waits_for_another_program_to_close_the_store_and_status_does_not(keyed):
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", hold, keyed.project.store_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        assert keyed.run("status")["rows"] == 100
        threading.Timer(1, lambda: other.communicate(b"\n")).start()
        assert keyed.ingest("second.csv", churners(20, start=100))["new"] == 20


def test_a_newer_store_is_refused(keyed):
    with duckdb.connect(keyed.project.store_path) as connection:
        connection.execute("UPDATE store SET format = 99")
    assert "newer regrow (format 99" in keyed.refuse("data", "batches")


def test_a_folder_with_a_quote_in_its_name_works(tmp_path):
    folder = Folder(tmp_path / "it's [mine]").start(churners(100), "--key", "id")
    assert folder.run("data", "forget", "c1")["rows"] == 1
    assert len(folder.query()) == 99
