"""The scoring flow, and retention."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from regrow.deployments.adhoc import connected
from regrow.errors import DataError
from regrow.pipeline.retention import apply_retention
from regrow.storage.prediction_log import logged_files
from tests.projects import Folder, churners


@pytest.fixture(scope="module")
def trained(tmp_path_factory, prefect):
    schedule = {"score_source": "in/*.csv", "score_output": "in/{name}-{version}.csv", "score_keep": ["plan"]}
    folder = Folder(tmp_path_factory.mktemp("trained"))
    folder.start(churners(600), "--key", "id", "--time", "day", schedule=schedule).run("train")
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return Folder(shutil.copytree(trained.path, tmp_path / "project"))


@pytest.fixture
def score(folder, prefect):
    def run(**parameters):
        with connected(prefect, folder.project):
            from regrow.flows.score import score

            return [Path(path).name for path in score(str(folder.path), **parameters)]

    return run


def test_stale_input_is_not_scored_again_and_is_told_once(folder, score, hook):
    rows = churners(200, start=600)
    folder.write("in/monday.csv", rows)
    assert score() == ["monday-v1.csv"]
    assert list(pd.read_csv(folder.path / "in/monday-v1.csv"))[:3] == ["id", "plan", "prediction"]

    folder.write("in/tuesday.csv", rows)
    assert score() == score() == []
    [told] = hook.told("alert")
    assert folder.run("status")["alerts"] == [told["message"]]

    assert score(again=True) == ["tuesday-v1.csv"]
    folder.edit(schedule={"score_patience_hours": 24})
    assert score() == folder.run("status")["alerts"] == []


def test_an_output_is_never_overwritten(folder, score):
    earlier = folder.write("in/today-v1.csv", "mine\n")
    folder.write("in/today.csv", churners(200, start=600))
    assert score(source="in/today.csv") == ["today-v1-2.csv"]
    assert earlier.read_text() == "mine\n"


def test_a_broken_file_fails_the_run_after_the_good_ones_are_scored(folder, score):
    folder.write("in/a.csv", churners(300, start=600).assign(age=None))
    folder.write("in/b.csv", churners(300, start=900))
    with pytest.raises(DataError, match=r"a\.csv looks broken"):
        score()
    assert sorted(path.name for path in (folder.path / "in").iterdir()) == ["a.csv", "b-v1.csv", "b.csv"]


@pytest.mark.slow
def test_retention_removes_old_versions_but_no_rows(folder):
    folder.edit(retention={"versions": 1}, gate={"promotion": "manual"})
    for _ in range(2):
        folder.run("train", "--force")
    status = folder.run("status")
    assert [entry["version"] for entry in status["versions"]] == ["v1", "v3"]
    assert (status["champion"], status["rows"], status["decisions"][-1]["by"]) == ("v1", 600, "retention")
    assert sorted(path.name for path in folder.project.versions.iterdir()) == ["v1", "v3"]


def test_prediction_logs_outlast_the_label_delay(folder):
    folder.project.predictions.mkdir(exist_ok=True)
    for days in (130, 100, 80):
        moment = datetime.now(UTC) - timedelta(days)
        (folder.project.predictions / f"{moment:%Y%m%dT%H%M%S}-0-v1-{days}.parquet").touch()
    for delay, kept in (("30d", ["100", "80"]), (None, ["80"])):
        folder.edit(label_delay=delay)
        apply_retention(folder.project)
        assert [path.stem.rpartition("-")[2] for path in logged_files(folder.project)] == kept
