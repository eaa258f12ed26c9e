"""A project whose rows are made from a bare log."""

import shutil

import numpy as np
import pandas as pd
import pytest

import regrow
from regrow.deployments.adhoc import connected
from regrow.sample.made_up import orders
from tests.projects import Folder

LOG = orders(150, 240)
FIRST = LOG[LOG["placed"] < "2024-07-01"]
ROLES = ("--time", "placed", "--entity", "customer", "--within", "20d")


def assert_labelled_by(folder, log, label):
    """Each customer with an earlier order is at each cut-off, with the label that the next 20 days give."""
    rows = folder.query(f'SELECT customer, placed, "{folder.project.spec.target}" AS label FROM rows')
    rows["placed"] = pd.to_datetime(rows["placed"], format="ISO8601")
    assert rows["placed"].nunique() > 5
    for cut_off, made in rows.groupby("placed"):
        assert cut_off + pd.Timedelta(days=20) <= log["placed"].max()
        later = log[log["placed"].between(cut_off, cut_off + pd.Timedelta(days=20), inclusive="left")]
        totals = (
            later.groupby("customer")["amount"]
            .sum()
            .reindex(log[log["placed"] < cut_off]["customer"].unique())
        )
        found = made.set_index("customer")["label"].replace({"true": 1, "false": 0}).astype(float)
        pd.testing.assert_series_equal(
            found.sort_index(),
            label(totals).astype(float).sort_index(),
            check_names=False,
            check_index_type=False,
        )


@pytest.fixture(scope="module")
def original(tmp_path_factory, prefect):
    folder = Folder(tmp_path_factory.mktemp("log")).start(
        FIRST, *ROLES, target="count(*) = 0", name="orders.csv", cut_offs="10d"
    )
    return folder, folder.run("train")


@pytest.fixture
def live(original, tmp_path):
    return Folder(shutil.copytree(original[0].path, tmp_path / "copy"))


def test_later_orders_alone_keep_it_scored_monitored_and_retrained(original, live, prefect):
    assert original[1]["decision"] == "promoted"
    assert original[1]["score"] < 0.9 * original[1]["baselines"]["constant"]
    live.edit(sources=["incoming/*.csv"], schedule={"score": "0 6 * * *"})
    with connected(prefect, live.project):
        from regrow.flows.score import score

        [path], again = score(str(live.path)), score(str(live.path))
    scores = pd.read_csv(path, parse_dates=["placed"])
    assert sorted(scores["customer"]) == sorted(set(FIRST["customer"]))
    assert set(scores["placed"]) == {FIRST["placed"].max() + pd.Timedelta(seconds=1)}
    assert again == []

    live.write("incoming/all.csv", LOG)
    run = live.run("train")
    assert run["ingested"][0]["new"] == len(LOG) - len(FIRST)
    assert "new to v1" in run["holdout"]
    assert live.run("monitor")["live"]["rows"] == len(scores)
    assert_labelled_by(live, LOG, lambda totals: totals.isna())


def test_scoring_at_a_time_knows_nothing_later(live):
    def scores():
        live.run("predict", "--at", "2024-06-20 12:00", "-o", live.path / "at.csv")
        return pd.read_csv(live.path / "at.csv")

    before = scores()
    live.ingest("rest.csv", LOG[len(FIRST) :])
    pd.testing.assert_frame_equal(scores(), before)
    assert len(before) == FIRST[FIRST["placed"] < "2024-06-20 12:00"]["customer"].nunique()
    row = {"customer": before["customer"][0], "placed": "2024-06-20 12:00"}
    assert regrow.load(live.path).predict_proba(row)[1] == pytest.approx(before["probability"][0])
    assert (
        "events of 'orders'"
        in live.run("predict", "--at", "2025-06-01", "-o", live.path / "at.csv")["warnings"][0]
    )


def test_late_and_retracted_orders_and_another_target_correct_the_labels(live):
    late = FIRST[200:260].assign(placed=FIRST["placed"][200:260] + pd.Timedelta(days=31))
    live.ingest("late.csv", late)
    assert_labelled_by(live, pd.concat([FIRST, late]), lambda totals: totals.isna())
    live.run("data", "retract", 2)
    assert_labelled_by(live, FIRST, lambda totals: totals.isna())
    live.edit(target="sum(amount)", task="regression", metric="rmse", classes=None, positive=None)
    live.run("data", "retract", 2, "--undo")
    assert_labelled_by(live, pd.concat([FIRST, late]), lambda totals: totals.fillna(0))


def test_overlapping_exports_and_mistyped_years_change_no_label(live):
    for end in (len(FIRST) + 10, len(FIRST) + 20):
        receipt = live.ingest("latest.csv", LOG[end - 16 : end])
        assert (receipt["new"], receipt["notes"]) == (10, [])
    live.ingest("slip.csv", LOG[-12:].assign(placed=LOG["placed"][-12:] + pd.Timedelta(days=365)))
    assert_labelled_by(live, LOG[:end], lambda totals: totals.isna())
    live.run("predict", "-o", live.path / "now.csv")
    assert set(pd.read_csv(live.path / "now.csv", parse_dates=["placed"])["placed"]) == {
        LOG["placed"][end - 1] + pd.Timedelta(seconds=1)
    }


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("amount > 3", "must aggregate the events"),
        ("sum(amont)", "amont"),
        ("max(channel)", "a number or to true or false"),
        ("(SELECT count(*) FROM events)", "a subquery"),
        ("max(placed) > now()", "the clock"),
    ],
)
def test_a_target_that_is_no_aggregate_is_refused(folder, target, said):
    assert said in folder.refuse("init", folder.write("orders.csv", FIRST), "--target", target, *ROLES)
    assert not folder.project.spec_path.exists()


@pytest.mark.slow
def test_numeric_times_and_a_log_that_is_too_short(folder, prefect):
    log = LOG.assign(placed=(LOG["placed"] - LOG["placed"].min()).dt.days)
    options = {
        "target": "sum(amount) > 50",
        "time": "placed",
        "entities": "customer",
        "within": 20,
        "budget": 2,
    }
    with pytest.raises(regrow.DataError, match="The log is too short"):
        regrow.train(log[log["placed"] < 15], project=folder.path, **options)
    run = regrow.train(log[log["placed"] >= 15], project=folder.path, budget=2)
    assert np.isfinite(run.score)
    assert run.model.schema.history
