import threading
import time

import numpy as np
import pandas as pd
import pytest

from regrow.errors import TransientError
from regrow.storage import source_files
from tests.projects import churners


def rows(folder):
    return folder.run("status")["rows"]


@pytest.fixture
def keyed(folder):
    return folder.start(churners(100), "--key", "id")


@pytest.fixture
def keyless(folder):
    return folder.start(churners(100))


def test_the_same_rows_are_stored_once_however_they_are_saved(keyless):
    table = churners(100)
    assert keyless.ingest("copy.csv", table)["batch"] is None
    assert keyless.ingest("copy.parquet", table)["batch"] is None
    assert keyless.ingest("shuffled.csv", table.sample(frac=1, random_state=0).iloc[:, ::-1])["batch"] is None
    assert keyless.ingest("german.csv", table.to_csv(index=False, sep=";", decimal=","))["batch"] is None
    assert rows(keyless) == 100


def test_a_grown_file_adds_only_its_end_even_after_the_spec_is_edited(keyless):
    grown = pd.concat([churners(100), churners(30, start=100)])
    assert keyless.ingest("first.csv", grown)["new"] == 30
    keyless.edit(columns={"number": ["spend"], "category": ["plan", "churn", "age"]})
    assert keyless.ingest("first.csv", pd.concat([grown, churners(5, start=130)]))["new"] == 5
    assert rows(keyless) == 135


def test_equal_rows_stay_without_a_key(keyless):
    assert keyless.ingest("again.csv", churners(100).iloc[[5, 5, 6]])["new"] == 3
    assert rows(keyless) == 103


def test_an_edited_file_without_a_key_says_how_to_replace_its_batch(keyless):
    receipt = keyless.ingest("first.csv", churners(100).iloc[1:])
    assert "regrow data retract 1" in receipt["notes"][0]
    assert rows(keyless) == 100
    keyless.run("data", "retract", 1)
    keyless.run("ingest", keyless.path / "first.csv")
    assert rows(keyless) == 99


def test_a_later_row_corrects_and_an_old_file_never_undoes_it(keyed):
    first = churners(100)
    assert keyed.ingest("fix.csv", first.iloc[[3]].assign(age=79, churn="yes"))["corrected"] == 1
    keyed.ingest("first.csv", first)
    keyed.ingest("resaved.parquet", first)
    keyed.ingest("first.csv", pd.concat([first, churners(10, start=100)]))
    assert keyed.query("SELECT age, churn FROM rows WHERE id = 'c3'").values.tolist() == [[79, "yes"]]
    assert rows(keyed) == 110


def test_a_correction_can_be_corrected_back(keyed):
    original = churners(100).iloc[[3]]
    keyed.ingest("fix.csv", original.assign(age=79))
    keyed.ingest("unfix.csv", original)
    assert keyed.query("SELECT age FROM rows WHERE id = 'c3'").age.tolist() == original.age.tolist()


def test_the_time_is_part_of_a_rows_identity(folder):
    table = churners(100)
    folder.start(table, "--key", "id", "--time", "day")
    later = table.iloc[:10].assign(day=table.day.iloc[:10] + pd.Timedelta(days=30))
    assert folder.ingest("later.csv", later)["new"] == 10
    assert "Add the column 'day'" in folder.refuse(
        "ingest", folder.write("labels.csv", later[["id", "churn"]])
    )
    folder.ingest("labels.csv", later[["id", "day"]].assign(churn="yes"))
    assert set(folder.query("SELECT churn FROM rows WHERE day >= '2020-01-31'").churn) == {"yes"}


@pytest.mark.parametrize("options", [(), ("--time", "day")])
@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.slow_after_first
def test_a_late_label_sets_only_the_label(folder, alone, options):
    folder.start(churners(100), "--key", "id", *options)
    fresh = churners(20, start=100)
    assert folder.ingest("new.csv", fresh.assign(churn=None))["unlabelled"] == 20
    after_the_outcome = fresh.assign(spend=1.0)
    receipt = folder.ingest("labels.csv", fresh[["id", "churn"]] if alone else after_the_outcome)
    assert (receipt["late_labels"], receipt["new"], receipt["corrected"]) == (20, 0, 0)
    folder.ingest("export.csv", after_the_outcome.assign(spend=2.0))
    stored = folder.query("SELECT spend, churn FROM rows OFFSET 100")
    assert stored.values.tolist() == fresh[["spend", "churn"]].values.tolist()
    assert folder.run("status")["labelled"] == 120


def test_labels_may_come_before_their_rows(keyed):
    fresh = churners(5, start=100)
    assert "match no stored row" in keyed.ingest("labels.csv", fresh[["id", "churn"]])["notes"][0]
    assert rows(keyed) == 100
    keyed.ingest("rows.csv", fresh.drop(columns="churn"))
    assert keyed.query("SELECT churn FROM rows OFFSET 100").churn.tolist() == fresh.churn.tolist()


def test_a_full_export_stores_only_what_changed_and_outlives_a_retraction(keyed):
    export = pd.concat([churners(100).iloc[50:], churners(10, start=100)])
    receipt = keyed.ingest("export.csv", export)
    assert (receipt["new"], receipt["already_stored"]) == (10, 50)
    assert len(keyed.query("FROM history")) == 110
    assert keyed.run("data", "retract", 1)["rows"] == 60


def test_ids_beyond_a_float_and_with_leading_zeros_stay_apart(folder):
    ids = [str(2**60 + number) for number in range(97)] + ["7", "07", "007"]
    assert rows(folder.start(churners(100).assign(id=ids), "--key", "id")) == 100


def test_columns_come_and_go_with_no_second_ingest(keyed):
    receipt = keyed.ingest("wider.csv", churners(20, start=100).assign(visits="007"))
    assert "'visits' will be stored" in receipt["notes"][0]
    assert keyed.query("SELECT visits FROM rows WHERE id = 'c100'").visits.tolist() == ["007"]

    narrower = keyed.write("narrower.csv", churners(20, start=120).assign(visits=3).drop(columns="spend"))
    assert "lacks the column 'spend'" in keyed.refuse("ingest", narrower)
    keyed.edit(drop=["spend"], columns={"number": ["age", "spend", "visits"]})
    keyed.run("ingest", narrower)
    counted = keyed.query("SELECT count(spend), sum(visits) FROM rows")
    assert counted.values.tolist() == [[120, 20 * 7 + 20 * 3]]


def test_an_edit_that_the_stored_rows_do_not_fit_is_refused_and_can_be_undone(keyed):
    keyed.edit(columns={"number": ["age", "spend", "plan"], "category": ["churn"]})
    assert "no longer fits the stored rows" in keyed.refuse("data", "batches")
    keyed.edit(columns={"number": ["age", "spend"], "category": ["plan", "churn"]})
    assert len(keyed.query()) == 100


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("id,day,age,plan,spend,churn\n", "no rows"),
        (churners(20, start=100).drop(columns="age"), "lacks the column 'age'"),
        (churners(20, start=100).rename(columns={"churn": "churned"}), "Did you mean 'churned'"),
        (churners(50, start=100).assign(churn="maybe"), "new label 'maybe'"),
        (churners(50, start=100).assign(age="old"), "'age' is 'old'"),
        (churners(50, start=100).to_csv(index=False)[:-12], "half"),
    ],
)
def test_a_bad_file_gets_one_message_and_leaves_the_store_as_it_was(keyed, content, message):
    assert message in keyed.refuse("ingest", keyed.write("bad.csv", content))
    assert len(keyed.run("data", "batches")["batches"]) == 1
    assert len(keyed.query("FROM history")) == 100


def test_a_line_cut_in_its_last_cell_gives_way_to_the_whole_one(folder):
    table = churners(130)[["age", "plan", "churn", "spend"]].assign(spend=lambda t: t.spend.round() + 100.25)
    folder.start(table.iloc[:100])
    text = table.iloc[100:].to_csv(index=False)
    folder.ingest("growing.csv", "".join(text.splitlines(keepends=True)[:11])[:-2])
    folder.ingest("growing.csv", text)
    assert folder.query().spend.tolist() == table.spend.tolist()


def test_ingest_waits_for_a_writer_that_pauses_between_lines(keyless, monkeypatch):
    monkeypatch.setattr(source_files, "QUIET_SECONDS", 0.05)
    lines = churners(40, start=100).to_csv(index=False).splitlines(keepends=True)
    file = (keyless.path / "slow.csv").open("w")
    print(*lines[:21], sep="", end="", file=file, flush=True)

    def finish():
        time.sleep(0.6)
        with file:
            file.writelines(lines[21:])

    threading.Thread(target=finish).start()
    assert keyless.run("ingest", file.name)["ingested"][0]["new"] == 40


def test_a_file_that_never_settles_is_a_passing_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(source_files, "_PATIENCE_SECONDS", 0.2)
    with (tmp_path / "open.csv").open("w"), pytest.raises(TransientError, match="still being written"):
        source_files.wait_until_written(tmp_path / "open.csv")


def test_a_glob_gives_finished_files_in_natural_order(folder):
    for name in ("d10.csv", "d2.csv", "d3.csv.part", ".d4.csv", "~$d5.xlsx"):
        folder.write(f"in/{name}", "a\n1\n")
    for pattern in ("in/*", "in", str(folder.path / "in" / "*")):
        assert [path.name for path in source_files.matching_files(folder.project, pattern)] == [
            "d2.csv",
            "d10.csv",
        ]


def test_hostile_and_clashing_names_stay_text(folder):
    names = {"age": 'a"; DROP TABLE features; --', "plan": "row_id", "spend": "ROW_ID", "day": "time"}
    table = churners(100).rename(columns=names)
    folder.start(table, "--key", "id")
    assert folder.query().iloc[:, :-1].shape == table.shape
    assert (
        folder.query('SELECT sum("a""; DROP TABLE features; --") FROM rows').iloc[0, 0]
        == table.iloc[:, 2].sum()
    )


@pytest.mark.parametrize("options", [(), ("--key", "id"), ("--key", "id", "--time", "day")])
@pytest.mark.slow_after_first
def test_counts_that_follow_small_batches_equal_a_full_count(folder, options):
    base, random = churners(400).astype({"age": object}), np.random.default_rng(0)
    folder.start(base.iloc[:300], *options)
    for step in range(6):
        part = base.iloc[280:320].sample(16, random_state=step).assign(spend=50.25 + step)
        part.loc[random.random(16) < 0.3, "churn"] = None
        part.iloc[0, part.columns.get_loc("age")] = "old"
        text = part[["id", "day", "churn", "age", "plan", "spend"]].to_csv(index=False)
        folder.ingest(f"{step}.csv", text[:-2])
        folder.ingest(f"{step}.csv", text)
        if step == 3:
            folder.run("data", "retract", 4)
        status, current = folder.run("status"), folder.query()
        counted = len(current), current.churn.count(), len(folder.query("FROM quarantined"))
        assert (status["rows"], status["labelled"], status["quarantined"]) == counted


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow_after_first
def test_random_histories_end_as_a_plain_replay_does(folder, seed):
    random, base = np.random.default_rng(seed), churners(60)
    folder.start(base.iloc[:40], "--key", "id")
    batches = {1: base.iloc[:40]}
    for step in range(8):
        part = base.sample(8, random_state=seed * 100 + step).assign(spend=50.0 + step)
        part["churn"] = random.choice(["yes", "no"], 8)
        kind = random.choice(["full", "unlabelled", "labels"])
        part = (
            part[["id", "churn"]]
            if kind == "labels"
            else part.assign(churn=None)
            if kind == "unlabelled"
            else part
        )
        batches[folder.ingest(f"{step}.csv", part)["batch"]] = part
    retracted = random.choice(list(batches)[1:])
    folder.run("data", "retract", retracted)

    spends, labels, awaited = {}, {}, {}
    for part in (part for number, part in batches.items() if number != retracted):
        for row in part.to_dict("records"):
            if "spend" in row and not (awaited.setdefault(row["id"], not row["churn"]) and row["churn"]):
                spends[row["id"]] = row["spend"]
            labels[row["id"]] = row["churn"] or labels.get(row["id"])
    stored = folder.query().fillna({"churn": ""})
    assert {row.id: (row.spend, row.churn) for row in stored.itertuples()} == {
        key: (spend, labels[key] or "") for key, spend in spends.items()
    }
