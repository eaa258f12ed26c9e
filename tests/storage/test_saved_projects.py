"""What a release stored must open, whole, in every later one. Never make a released fixture again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.projects import Folder

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=["format-1"])
def saved(request, tmp_path):
    shutil.unpack_archive(FIXTURES / f"{request.param}.zip", tmp_path)
    return Folder(tmp_path)


def test_its_rows_and_decisions_are_all_there(saved):
    for table, answer in json.loads((saved.path / "answers.json").read_text()).items():
        found, expected = saved.query(f"FROM {table}"), pd.DataFrame(answer["rows"])
        assert sorted(found.astype(str).to_csv(index=False).split("\n")) == sorted(
            expected.astype(str).to_csv(index=False).split("\n")
        )
    status = saved.run("status")
    assert (status["champion"], status["rows"], status["quarantined"]) == ("v1", 598, 1)
    assert status["decisions"][-1]["reason"] == "to have one"


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_its_versions_score_as_they_did(saved, version):
    saved.run("predict", saved.path / "new.csv", "-o", saved.path / "now.csv", "--version", version)
    pd.testing.assert_frame_equal(
        *(pd.read_csv(saved.path / f"{name}.csv") for name in ("now", version)), rtol=1e-12
    )
    assert Path(saved.run("report", version)["report"]).stat().st_size > 20_000
    assert saved.run("data", "out-of-fold", version)["rows"]


def test_it_knows_what_it_has_seen_and_goes_on(saved, prefect):
    assert saved.run("train")["decision"] == "skipped"
    assert saved.ingest("again.parquet", pd.read_csv(saved.path / "first.csv"))["batch"] is None
    assert saved.run("monitor")["live"]["rows"] > 200
    assert saved.run("train", saved.path / "new.csv")["version"] == "v3"


def test_a_version_that_merged_spellings_keeps_its_scores_and_its_snapshot(tmp_path):
    """regrow 0.2.0 read the shop "1.10" as "1.1", and did not join "paris" to the side table's "Paris"."""
    shutil.unpack_archive(FIXTURES / "format-1-spellings.zip", tmp_path)
    saved = Folder(tmp_path)
    assert {"1.1", "1.10"} <= set(saved.query().shop)
    for command, expected in [(["predict", tmp_path / "new.csv"], "v1"), (["data", "snapshot"], "snapshot")]:
        saved.run(*command, "-o", tmp_path / "now.csv")
        found, then = (
            pd.read_csv(tmp_path / f"{name}.csv", dtype={"shop": str}) for name in ("now", expected)
        )
        pd.testing.assert_frame_equal(found, then, rtol=1e-12)
