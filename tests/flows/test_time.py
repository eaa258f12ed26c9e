"""Snapshots that arrive month by month, through whole retrains."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

import regrow
from regrow.errors import DataError, UnknownGapError
from regrow.learn.final.fitting import plan_members
from regrow.pipeline.retrain.screening import screened_plan
from regrow.pipeline.retrain.training import split_snapshot
from regrow.storage.registry.state import editing_registry
from regrow.storage.registry.versions import open_version
from regrow.storage.store.snapshot import take_snapshot
from tests.cli.terminals import terminal
from tests.panels import DAY, shops
from tests.projects import Folder, churners

ROLES = ("--key", "shop", "--time", "month")


@pytest.fixture(scope="module")
def original(tmp_path_factory, prefect):
    folder = Folder(tmp_path_factory.mktemp("shops"))
    folder.start(shops(16), *ROLES, "--horizon", "35d", target="sales")
    return folder, folder.run("train")


@pytest.fixture
def live(original, tmp_path):
    return Folder(shutil.copytree(original[0].path, tmp_path / "copy"))


def plan_of(folder):
    snapshot = take_snapshot(folder.project)
    return snapshot.dataset, screened_plan(folder.project, snapshot, 1)[1]


def test_a_key_that_comes_back_is_learned_from_and_the_range_holds_the_next_month(original):
    folder, run = original
    assert (folder.project.spec.entities, folder.project.spec.segments) == (("shop",), ("region",))
    assert "shop" in folder.project.schema.features
    assert {"last_value", "seasonal"} < run["baselines"].keys()
    future = shops(1, first=17)
    error = np.sqrt(np.mean((regrow.load(folder.path).predict(future) - future["sales"]) ** 2))
    assert run["interval"][0] < error < run["interval"][1] < 15
    assert "(next 31 days: " in folder.invoke("status").stdout


def test_one_new_month_is_judged_on_whole_months_after_the_gap_by_both_models(live):
    live.ingest("next.csv", shops(1, first=16))
    dataset, plan = plan_of(live)
    assert len(plan.holdout) == 3 * 90
    assert dataset.times[plan.holdout].min() - dataset.times[plan.training].max() > 35 * DAY
    run = live.run("train")
    assert run["decision"] == "promoted"
    assert any("v1 has trained on rows" in note for note in run["notes"])
    # On rows that it had trained on, the champion would seem far better than the challenger.
    assert all(0.7 < each["champion_score"] / each["score"] < 1.4 for each in run["segments"])
    assert "Segments" in (live.path / ".regrow/reports/v2.html").read_text()
    assert "region = north" in live.invoke("monitor").stdout


@pytest.mark.slow
def test_a_spoilt_month_holds_the_challenger_and_is_then_left_out(live):
    spoilt = shops(1, first=16)
    live.ingest("spoilt.csv", spoilt.assign(sales=400 - spoilt["sales"]))
    assert live.run("train")["code"] == "broken_labels"
    live.ingest("sound.csv", shops(1, first=17))
    run = live.run("train")
    assert (run["decision"], run["score"] < 12) == ("promoted", True)
    assert "leaves out 90 rows of batch 2" in live.run("status")["alerts"][0]
    live.ingest("corrected.csv", spoilt)
    assert plan_of(live)[1].alert is None


@pytest.mark.parametrize("spoil", [lambda sales: 0, lambda sales: 200, lambda sales: 400 - sales])
def test_a_spoilt_segment_is_left_out_and_the_rest_is_used(live, spoil):
    rows = shops(2, first=16)
    is_north = rows["region"] == "north"
    live.ingest("next.csv", rows.assign(sales=rows["sales"].mask(is_north, spoil(rows["sales"]))))
    dataset, plan = plan_of(live)
    assert (
        np.setdiff1d(np.arange(len(dataset)), plan.refit).tolist()
        == (16 * 90 + np.flatnonzero(is_north)).tolist()
    )
    assert plan.objection is None
    assert "where 'region' is 'north'" in plan.alert


def test_monitor_alerts_when_the_model_is_no_better_than_a_constant_but_not_in_a_hard_season(live):
    for month, name in ((17, "hard"), (18, "wrong")):
        rows = shops(1, first=month)
        scored = rows.assign(price=-3 * rows["price"]) if name == "wrong" else rows
        live.run(
            "predict", live.write("today.csv", scored.drop(columns="sales")), "-o", live.path / "scores.csv"
        )
        live.ingest(f"{name}.csv", rows.assign(sales=rows["sales"] + 6 * (name == "hard")))
        found = live.run("monitor")
        assert found["live"]["fault"] == ("no_better_than_constant" if name == "wrong" else None)
    assert any("no better live than a constant guess" in alert for alert in found["alerts"])
    assert [each["rows"] for each in found["live"]["segments"]] == [60, 60, 60]


def test_tied_labels_need_a_gap_and_zero_is_an_answer(folder):
    file = folder.write("shops.csv", shops(4))
    for roles in (ROLES, ROLES[2:]):
        assert "--label-delay" in folder.refuse("init", file, "--target", "sales", *roles)
        assert not folder.project.spec_path.exists()
    folder.run("init", file, "--target", "sales", *ROLES, "--label-delay", "0")
    assert folder.project.schema.label_delay == 0


def test_the_gap_is_asked_for_when_a_second_snapshot_shows_the_tie(folder):
    folder.start(shops(1), *ROLES[2:], target="sales").ingest("next.csv", shops(1, first=1))
    with pytest.raises(UnknownGapError, match="set label_delay"):
        split_snapshot(folder.project, take_snapshot(folder.project), 1)


@pytest.mark.slow
def test_a_terminal_is_asked_for_the_delay(folder):
    folder.write("shops.csv", shops(4))
    command = [sys.executable, "-m", "regrow", "init", "shops.csv", "--target", "sales", *ROLES]
    with terminal(command, folder.path) as user:
        for answer, then in (("soon", "not a length of time"), ("45d", "Drafted")):
            user.wait_for("or 0: ")
            user.type(f"{answer}\n")
            user.wait_for(then)
    assert folder.project.spec.label_delay == "45d"


def test_a_history_that_is_too_short_for_the_gap_is_told_what_it_takes(folder):
    folder.start(shops(5), *ROLES, "--label-delay", "80d", target="sales")
    with pytest.raises(DataError, match=r"span 31 days, and a gap of 80 days.*over 111 days"):
        plan_of(folder)


def test_a_mature_row_with_no_label_is_negative(folder):
    rows = churners(600)
    feed = rows.assign(churn=rows["churn"].where(rows["churn"] == "yes"))
    folder.write("regrow.toml", 'unlabelled = "negative"\nlabel_delay = "5d"\n')
    folder.start(feed, "--key", "id", "--time", "day")
    late = int(np.flatnonzero(rows["churn"] == "no")[0])
    folder.ingest("late.csv", pd.DataFrame({"id": [f"c{late}"], "churn": "yes"}))
    snapshot, expected = take_snapshot(folder.project), (rows["churn"] == "yes") | (rows.index == late)
    assert (snapshot.dataset.target.tolist(), snapshot.immature) == (expected[:480].tolist(), 120)


def test_a_small_spoilt_delivery_is_found_after_sound_ones_have_followed(live):
    rows = shops(1, first=16)
    live.ingest("few.csv", rows[:18].assign(sales=rows["sales"][:18] * 5))
    with editing_registry(live.project) as registry:  # as a retrain with too few rows would
        registry.versions.append(structs.replace(registry.versions[0], version="v2", last_batch=2))
    live.ingest("rest.csv", rows[18:])
    assert "leaves out 18 rows of batch 2" in plan_of(live)[1].alert


def test_a_spoilt_file_of_late_labels_does_not_block_a_sound_one(live):
    rows = shops(3, first=16)
    labels = rows[["shop", "month", "sales"]]
    live.ingest("rows.csv", rows.assign(sales=np.nan))
    live.ingest("spoilt.csv", labels[:90].assign(sales=400 - labels["sales"][:90]))
    live.ingest("sound.csv", labels[90:])
    plan = plan_of(live)[1]
    assert (plan.objection, plan.spoilt_batches, len(plan.refit)) == (None, (3,), 18 * 90)


def test_a_new_value_of_a_segment_is_checked_too(live):
    rows = shops(2, first=16)
    is_north = rows["region"] == "north"
    rows.loc[is_north, "region"], rows.loc[is_north, "sales"] = "arctic", 400 - rows["sales"]
    live.ingest("next.csv", rows)
    assert "where 'region' is 'arctic'" in plan_of(live)[1].alert


def test_a_mistyped_year_makes_no_label_mature(folder):
    rows = churners(600)
    rows.loc[599, "day"] += pd.DateOffset(years=1)
    assert take_snapshot(folder.start(rows, "--time", "day", "--label-delay", "5d").project).immature == 121


def test_a_search_that_went_wrong_gives_way_to_the_champions_recipe_on_the_new_rows(live, monkeypatch):
    monkeypatch.setattr(
        "regrow.learn.learner.plan_members", lambda *given: [replace(plan_members(*given)[0], distance=0.3)]
    )
    monkeypatch.setattr("regrow.learn.learner.is_worse_than_cv", lambda *given: False)
    live.ingest("next.csv", shops(1, first=16))
    run = live.run("train")
    assert (run["decision"], run["score"] < 10) == ("promoted", True)
    assert any("hyperparameters of v1" in note for note in run["notes"])
    assert len(open_version(live.project).training_row_ids) == 17 * 90
