import shutil
from datetime import timedelta

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regrow.clock import now
from regrow.storage.prediction_log import logged_files
from tests.projects import Folder, churners, customers

pytestmark = pytest.mark.usefixtures("prefect")


@pytest.fixture(scope="module")
def original(tmp_path_factory, prefect):
    folder = Folder(tmp_path_factory.mktemp("watched")).start(churners(2000), "--key", "id", "--time", "day")
    assert folder.run("train")["decision"] == "promoted"
    return folder


@pytest.fixture
def live(original, tmp_path):
    return Folder(shutil.copytree(original.path, tmp_path / "it's [a] copy*"))


def score(folder, frame, *options, target="churn"):
    file = folder.write("today.parquet", frame.drop(columns=target))
    folder.run("predict", file, "-o", folder.path / "scores.csv", *options)


def drifted(answer, source):
    [rows] = [rows for rows in answer["drift"] if rows["source"] == source]
    return {drift["column"] for drift in [rows["scores"], *rows["columns"]] if drift["drifted"]}


def older(frame):
    return frame.assign(age=frame["age"] + 25)


def shuffled(frame, target="churn"):
    return frame.assign(**{target: np.random.default_rng(0).permutation(frame[target])})


def test_without_a_champion_it_says_what_to_do(folder):
    assert "regrow train" in folder.start(churners(100)).refuse("monitor")


def test_a_healthy_project_is_quiet_at_every_step(live):
    answer = live.run("monitor")
    assert (answer["alerts"], answer["drift"], answer["live"]) == ([], [], None)
    new = churners(800, start=2000)
    score(live, new)
    live.ingest("new.csv", new)
    answer = live.run("monitor")
    assert (answer["alerts"], answer["drifted"], answer["notes"]) == ([], False, [])
    assert [rows["rows"] for rows in answer["drift"]] == [800, 800]
    given = pd.read_csv(live.path / "scores.csv")["probability"]
    assert answer["live"]["score"]["value"] == pytest.approx(
        -np.log(given.where(new["churn"] == "yes", 1 - given)).mean()
    )
    assert answer["live"]["holdout"]["value"] == live.run("status")["score"]
    assert "No alerts." in live.invoke("monitor").stdout


def test_drift_in_scored_rows_is_raised_once_and_clears(live):
    score(live, older(churners(800, start=2000)))
    answer = live.run("monitor")
    assert drifted(answer, "scored") == {"age", "probability"}
    assert answer["alerts"] == answer["new_alerts"] == live.run("status")["alerts"] != []
    assert live.run("monitor")["new_alerts"] == []
    assert "'age' is above" in live.invoke("monitor").stdout

    live.edit(monitor={"ignore": ["Age"]})
    assert drifted(live.run("monitor"), "scored") == {"probability"}
    live.edit(monitor={"ignore": ["aeg"]})
    assert "'aeg'" in live.refuse("monitor")
    live.edit(monitor={"ignore": [], "drift": 0.9})
    assert not live.run("monitor")["drifted"]

    live.edit(monitor={"drift": 0.1})
    score(live, churners(800, start=2800))
    assert live.run("monitor")["alerts"] == live.run("status")["alerts"] == []


def test_drift_in_ingested_rows_clears_once_a_champion_has_learned_it(live):
    new = churners(800, start=2000).assign(plan="gold")
    score(live, new)
    live.ingest("new.csv", new)
    answer = live.run("monitor")
    assert "plan" in drifted(answer, "ingested") & drifted(answer, "scored")
    if live.run("train")["decision"] != "promoted":
        live.run("promote", "v2")
    score(live, churners(800, start=2800).assign(plan="gold"))
    assert not live.run("monitor")["drifted"]


def test_small_runs_are_pooled_and_repeated_rows_count_once(live):
    for _ in range(3):
        score(live, churners(100, start=2000))
    score(live, churners(50, start=2100))
    live.ingest("new.csv", churners(150, start=2000))
    answer = live.run("monitor")
    assert [rows["rows"] for rows in answer["drift"]] == [150, 150]
    assert answer["live"]["rows"] == 150


def test_only_mature_labels_of_rows_new_to_the_version_count(live):
    new = churners(240, start=2000)
    score(live, pd.concat([churners(2000), new]))
    live.ingest("unlabelled.csv", new.drop(columns="churn"))
    assert live.run("monitor")["live"] is None
    live.ingest("labels.csv", new[["id", "churn"]])
    live.ingest("corrected.csv", churners(2000)[:20].assign(churn="yes"))
    assert live.run("monitor")["live"]["rows"] == 240
    live.edit(label_delay="2d")
    assert live.run("monitor")["live"]["rows"] == 240 - 48


def test_a_score_belongs_to_its_key_at_its_time(live):
    scored = churners(200, start=2000)
    score(live, scored)
    again = churners(200, start=2200).assign(id=scored["id"])
    live.ingest("new.csv", pd.concat([scored[:120], again]))
    assert live.run("monitor")["live"]["rows"] == 120


def test_falling_accuracy_is_an_alert_until_it_recovers(live):
    for new, worse in ((shuffled(churners(600, start=2000)), True), (churners(2000, start=2600), False)):
        score(live, new)
        live.ingest("new.csv", new)
        answer = live.run("monitor")
        assert answer["live"]["worse"] == worse
        assert ["no better live" in alert for alert in live.run("status")["alerts"]] == [True] * worse


@pytest.mark.slow
def test_scores_of_a_pruned_version_still_count_and_those_of_a_challenger_do_not(live):
    new = churners(300, start=2000)
    score(live, pd.concat([churners(2000), new]))
    for _ in range(2):
        live.edit(gate={"promotion": "manual"})
        version = live.run("train", "--force")["version"]
        score(live, churners(50, start=2300), "--version", version)
    live.ingest("new.csv", pd.concat([new, churners(50, start=2300)]))
    assert live.run("monitor")["live"]["versions"] == ["v1"]
    live.run("promote", "v2")
    live.run("promote", "v3")
    for path in logged_files(live.project):
        if "-v1-" not in path.name:
            path.unlink()
    assert live.run("prune", "--keep", "1")["pruned"] == ["v1"]
    answer = live.run("monitor")
    assert (answer["version"], answer["live"]["version"], answer["live"]["rows"]) == ("v3", "v1", 300)


def test_stale_data_and_models_are_alerts(live, monkeypatch):
    live.ingest("new.csv", churners(100, start=2000))
    monkeypatch.setattr("regrow.monitor.findings.now", lambda: now() + timedelta(days=100))
    assert live.run("monitor")["alerts"] == [
        "No rows have been stored for 100 days. Check the sources and the schedule.",
        "The champion v1 is 100 days old. Run `regrow train`.",
    ]
    live.run("pin")
    live.edit(monitor={"max_data_age": "1y"})
    assert live.run("monitor")["alerts"] == live.run("status")["alerts"] == []


def test_the_log_holds_each_row_once_and_forget_erases_its_inputs_too(live):
    new = churners(5000, start=2000)
    score(live, new)
    rest, sample = map(pq.read_table, logged_files(live.project))
    assert sorted(rest["key"].to_pylist() + sample["key"].to_pylist()) == sorted(new["id"])
    assert len(sample) == 2000
    ages = pa.Table.from_struct_array(sample["inputs"])["age"].to_pylist()
    assert ages == new.set_index("id")["age"][sample["key"].to_pylist()].tolist()

    keys = [rest["key"][0].as_py(), sample["key"][0].as_py()]
    assert live.run("data", "forget", *keys)["logged_predictions"] == 2
    rest, sample = map(pq.read_table, logged_files(live.project))
    assert (len(rest), len(sample)) == (2999, 1999)
    assert live.run("monitor")["alerts"] == []


def test_a_damaged_log_is_named_and_a_stray_file_is_no_log(live):
    score(live, churners(100, start=2000))
    (live.project.predictions / "2024-notes.parquet").write_text("mine")
    assert live.run("monitor")["alerts"] == []
    for path in logged_files(live.project):
        path.write_text("cut short")
        assert path.name in live.refuse("monitor")
        path.unlink()


def test_a_spec_edited_since_the_champion_does_not_stop_it(live):
    new = older(churners(600, start=2000))
    score(live, new)
    live.ingest("new.csv", new)
    live.edit(
        columns={"category": ["age", "plan", "churn"], "number": ["spend"]}, metric="auc", drop=["spend"]
    )
    answer = live.run("monitor")
    assert drifted(answer, "ingested") == {"age", "probability"}
    assert (answer["live"]["metric"], answer["live"]["holdout"]) == ("auc", None)
    live.edit(positive="yes" if live.project.spec.positive == "no" else "no")
    assert live.run("monitor")["live"] is None


def test_no_key_and_no_time(folder):
    def rows(seed):
        return customers(1000, seed=seed).drop(columns=["id", "day", "churn"])

    folder.start(rows(0), target="value").run("train")
    score(folder, rows(1), target="value")
    folder.ingest("new.csv", older(rows(2)))
    answer = folder.run("monitor")
    assert (drifted(answer, "scored"), drifted(answer, "ingested")) == (set(), {"age", "prediction"})
    assert "needs a key" in answer["notes"][0]


@pytest.mark.parametrize("task", ["multiclass", "ranking"])
@pytest.mark.slow_after_first
def test_other_tasks_with_a_key_and_no_time(folder, task):
    def rows(start):
        frame = customers(1500, start=start).drop(columns=["day", "churn"])
        return frame.assign(value=np.digitize(frame["value"], [-20, 0]), query=(start + frame.index) // 10)

    folder.start(rows(0), "--key", "id", "--task", task, "--group", "query", target="value").run("train")
    for new, worse in ((rows(1500), False), (shuffled(rows(3000), "value"), True)):
        score(folder, new, target="value")
        folder.ingest("new.csv", new)
        answer = folder.run("monitor")
        assert (answer["drifted"], answer["live"]["worse"]) == (False, worse)


def test_an_adopted_champion(folder):
    frame = churners(2000)
    rows = lightgbm.Dataset(frame[["age", "spend"]], frame["churn"] == "yes")
    model = lightgbm.train({"objective": "binary", "verbosity": -1, "num_threads": 1}, rows, 10)
    folder.start(frame, "--key", "id", "--time", "day")
    folder.run("adopt", folder.write("model.txt", model.model_to_string()), "--trained-until", "2020-02-29")
    score(folder, frame)
    answer = folder.run("monitor")
    assert (answer["alerts"], answer["live"]["rows"], answer["live"]["holdout"]) == ([], 2000 - 60 * 24, None)
    score(folder, older(churners(800, start=2000)))
    assert drifted(folder.run("monitor"), "scored") == {"age", "probability"}
    folder.run("adopt", folder.path / "model.txt", "--trained-until", "2019-12-31")
    assert "Drift cannot be measured" in folder.run("monitor")["notes"][0]
