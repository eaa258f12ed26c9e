"""The gate's table and the decisions by hand, through whole retrains. tests/evaluate tests the statistics."""

import shutil

import lightgbm
import numpy as np
import pandas as pd
import pytest

import regrow
from regrow.figures import figure
from regrow.pipeline.retrain.holdout import plan_holdout
from regrow.score.bundle import Bundle
from regrow.score.forest import Forest
from regrow.storage.registry.state import read_registry
from regrow.storage.store.snapshot import take_snapshot
from tests.projects import Folder, churners, customers

pytestmark = pytest.mark.usefixtures("prefect")

ROWS = {"regression": 2000, "rare": 30_000}


def world(kind, batch, drift=0.0):
    """A batch of rows. In the rare kind about 0.5% are positive."""
    count, random = ROWS[kind], np.random.default_rng(batch)
    a, b, c = random.normal(size=(3, count)).round(3)
    signal = 1.5 * a + np.sqrt(1 - drift**2) * b + 1.5 * drift * c
    y = (
        20 + 2 * signal + random.normal(size=count)
        if kind == "regression"
        else (signal + random.logistic(size=count) > 6.9) * 1
    )
    at = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        30 * (batch + np.arange(count) / count), unit="D"
    ).round("s")
    return pd.DataFrame({"id": np.arange(count) + batch * count, "at": at, "a": a, "b": b, "c": c, "y": y})


@pytest.fixture(scope="module")
def originals(tmp_path_factory, prefect):
    made = {}

    def original(kind):
        if kind not in made:
            made[kind] = Folder(tmp_path_factory.mktemp(kind))
            made[kind].start(
                world(kind, 0), "--key", "id", "--time", "at", "--drop", "at", target="y", name="0.parquet"
            )
            assert made[kind].run("train")["decision"] == "promoted"
        return made[kind]

    return original


@pytest.fixture
def champion(originals, tmp_path):
    """A copy of a project whose champion is v1, which also shows that a project can be moved."""
    return lambda kind="regression": Folder(shutil.copytree(originals(kind).path, tmp_path / "moved"))


def retrain(folder, table, *options):
    return folder.run("train", folder.write(f"{table.id.iloc[0]}-{len(table)}.parquet", table), *options)


def plan(folder):
    snapshot = take_snapshot(folder.project)
    return snapshot, plan_holdout(folder.project, snapshot, read_registry(folder.project))


both = pytest.mark.parametrize("kind", list(ROWS))
CRIPPLED = {"params": {"learning_rate": 0.001, "num_leaves": 2}, "max_nodes": 100}


@both
@pytest.mark.slow_after_first
def test_real_drift_is_promoted_on_rows_that_neither_model_has_seen(champion, kind):
    folder, batch = champion(kind), world(kind, 1, drift=0.95)
    run = retrain(folder, batch)
    assert (run["decision"], run["champion"]) == ("promoted", "v2")
    assert run["reason"].startswith("The new model is better than v1")
    first, second = (Bundle(folder.project.versions / version) for version in ("v1", "v2"))
    row_ids, target, _ = second.holdout
    assert target.tolist() == batch.y.iloc[len(batch) // 2 :].tolist()
    assert not np.isin(row_ids, first.training_row_ids).any()
    assert second.evaluation.training_rows == len(batch) * 3 // 2


@both
@pytest.mark.slow_after_first
def test_a_worse_challenger_is_rejected_and_still_gets_a_version(champion, kind):
    folder = champion(kind)
    folder.edit(learn=CRIPPLED)
    run = retrain(folder, world(kind, 1), "--force")
    assert (run["version"], run["decision"], run["champion"]) == ("v2", "rejected", "v1")
    assert run["report"].endswith("v2.html")
    assert (regrow.load(folder.path).version, regrow.load(folder.path, 2).version) == ("v1", "v2")


@both
@pytest.mark.slow_after_first
def test_flipped_labels_raise_an_alert_that_a_retraction_ends(champion, kind):
    folder, batch = champion(kind), world(kind, 1)
    run = retrain(folder, batch.assign(y=(40 if kind == "regression" else 1) - batch.y))
    assert (run["decision"], run["champion"]) == ("undecided", "v1")
    assert "labels look broken" in folder.run("status")["alerts"][0]
    folder.run("data", "retract", 2)
    assert "broken" not in retrain(folder, world(kind, 2))["reason"]
    assert folder.run("status")["alerts"] == []


@both
@pytest.mark.slow_after_first
def test_too_few_new_rows_pile_up(champion, kind):
    folder, batch = champion(kind), world(kind, 1, drift=0.95)
    few = 18 if kind == "regression" else 2000  # many rows, but few of the rarer class
    run = retrain(folder, batch.iloc[:few])
    assert run["decision"] == "undecided"
    assert run["reason"].startswith("Too little to tell")
    folder.ingest("rest.parquet", batch.iloc[few:])
    assert plan(folder)[1].new_rows == len(batch)


@both
@pytest.mark.slow_after_first
@pytest.mark.slow
def test_dropping_a_leak_is_not_punished(folder, kind):
    table = world(kind, 0)
    noise = np.random.default_rng(9).normal(0, 0.15, len(table))
    folder.start(
        table.assign(refund=table.y + noise),
        "--key",
        "id",
        "--drop",
        "at",
        target="y",
        name="0.parquet",
        drop=["at"],
    )
    leaky = folder.run("train")
    folder.edit(drop=["at", "refund"])
    honest = folder.run("train")
    assert honest["score"] > 2 * leaky["score"]
    assert honest["decision"] == "promoted"
    assert honest["reason"].startswith(
        "v1 reads 'refund', which is now gone or dropped, so it is evaluated as a first model"
    )


def test_a_kernel_that_disagrees_with_lightgbm_has_no_say(champion, monkeypatch):
    folder, predict = champion(), Forest.predict
    monkeypatch.setattr(Forest, "predict", lambda self, *arguments: predict(self, *arguments) + 5)
    run = retrain(folder, world("regression", 1))
    assert max(run["score"], run["baselines"]["default_lightgbm"]) < 1.3
    assert any("LightGBM itself will score" in worry for worry in run["worries"])
    version = Bundle(folder.project.versions / "v2")
    assert (version.metadata.kernel_agrees, version.evaluation.final_rows) == (False, 4000)


def test_a_changed_target_is_judged_as_a_first_model(champion):
    folder = champion()
    folder.edit(target="y > 20", task="binary", classes=[False, True], positive=True, metric="auc")
    run = folder.run("train")
    assert run["decision"] == "promoted"
    assert run["reason"].startswith("The target has changed since v1")


@both
@pytest.mark.slow_after_first
def test_a_changed_spec_is_compared_on_the_champions_saved_holdout(champion, kind):
    folder = champion(kind)
    folder.edit(learn=CRIPPLED)
    run = folder.run("train")
    assert run["decision"] == "rejected"
    first, second = (Bundle(folder.project.versions / version) for version in ("v1", "v2"))
    np.testing.assert_array_equal(second.holdout[0], first.holdout[0])
    assert second.evaluation.verdict.comparisons[0].reference_score == first.evaluation.score.value


def test_a_challenger_also_faces_the_last_outright_winner(champion):
    folder = champion()
    folder.edit(gate={"tolerance": 0.5}, learn={"max_nodes": 1000})
    assert retrain(folder, world("regression", 1))["reason"].startswith("The new model is as good as v1")
    retrain(folder, world("regression", 2))
    verdict = Bundle(folder.project.versions / "v3").evaluation.verdict
    assert [comparison.reference for comparison in verdict.comparisons] == ["v2", "v1", "constant"]


def test_corrected_rows_and_older_history_are_not_fair_rows(champion):
    folder = champion()
    folder.ingest("fixed.parquet", world("regression", 0).assign(c=lambda rows: -rows.c))
    folder.ingest(
        "older.parquet", world("regression", 1).assign(at=lambda rows: rows["at"] - pd.Timedelta(days=90))
    )
    snapshot, planned = plan(folder)
    times = snapshot.dataset.times
    assert (planned.new_rows, len(planned.holdout), len(planned.training)) == (0, 400, 3600)
    assert times[planned.training].max() < times[planned.holdout].min()


def test_copies_of_learned_rows_are_not_fair_rows(folder):
    folder.start(churners(400)).run("train")
    folder.ingest("edited.csv", pd.concat([churners(400).iloc[1:], churners(100, start=400)]))
    assert plan(folder)[1].new_rows == 100


def test_manual_promotion_and_a_pin_leave_a_winner_waiting(champion):
    folder = champion()
    folder.edit(gate={"promotion": "manual"})
    run = retrain(folder, world("regression", 1, drift=0.95))
    assert (run["decision"], run["champion"], folder.run("status")["waiting"]) == ("undecided", "v1", "v2")
    assert run["reason"].endswith("but promotion is manual, so it waits for `regrow promote v2`.")
    assert folder.run("promote", "v2", "--reason", "looks fine")["champion"] == "v2"

    folder.edit(gate={"promotion": "automatic"})
    folder.run("pin")
    assert "v2 is pinned" in retrain(folder, world("regression", 2, drift=0.95))["reason"]
    folder.run("unpin")
    assert retrain(folder, world("regression", 3, drift=0.95))["champion"] == "v4"
    by_hand = [
        (made["action"], made["version"], made["reason"])
        for made in folder.run("status")["decisions"]
        if made["by"] == "hand"
    ]
    assert by_hand == [("promoted", "v2", "looks fine"), ("pinned", "v2", ""), ("unpinned", "v2", "")]


@pytest.mark.slow
def test_what_was_rolled_back_is_not_put_back(champion):
    folder = champion()
    assert "no earlier champion" in folder.refuse("rollback")
    retrain(folder, world("regression", 1, drift=0.95))
    assert folder.run("rollback")["champion"] == "v1"
    assert folder.run("train")["decision"] == "skipped"
    assert folder.run("train", "--force")["code"] == "rolled_back"
    later = world("regression", 2, drift=0.95)
    assert retrain(folder, later.iloc[:10])["champion"] == "v1"
    assert retrain(folder, later.iloc[10:])["champion"] == "v5"


@pytest.mark.parametrize("change", ["a dropped column", "a correction"])
@pytest.mark.slow_after_first
def test_a_rollback_stands_though_a_row_arrives(champion, change):
    folder, first = champion(), world("regression", 0)
    if change == "a dropped column":
        folder.edit(drop=["at", "a"])
    assert retrain(folder, first[:100].assign(c=0.1))["champion"] == "v2"
    folder.run("rollback")
    row = world("regression", 1)[:1] if change == "a dropped column" else first[200:201].assign(c=0.2)
    run = retrain(folder, row)
    assert (run["decision"], run["code"], run["champion"]) == ("undecided", "rolled_back", "v1")
    (folder.path / "regrow.toml").write_text("a mistake")
    assert folder.run("promote", "v2")["champion"] == "v2"


@pytest.mark.slow
def test_true_labels_replace_a_champion_of_broken_ones(folder):
    table = churners(2000)
    broken = table.assign(churn=table.churn.where(np.arange(2000) % 10 > 6, "no"))
    folder.start(broken, "--key", "id").run("train")
    assert folder.run("train", folder.write("true.csv", table[["id", "churn"]]))["code"] == "better"


@pytest.mark.slow
def test_columns_that_begin_to_add_up_to_the_target_hold_the_challenger(champion):
    run = retrain(folder := champion(), world("regression", 1).assign(y=lambda rows: 20 + rows.b + rows.c))
    assert run["code"] == "leak" and "'b + c'" in run["reason"]
    folder.run("promote", "v2")
    assert folder.run("status")["alerts"] == []


@pytest.mark.parametrize("classes", [["no", "yes"], ["basic", "gold", "silver"]])
@pytest.mark.slow_after_first
def test_a_champion_is_compared_though_the_classes_change_their_order(folder, classes):
    table, is_binary = churners(900), len(classes) == 2
    table = table if is_binary else table.assign(churn=table.plan.where(table.age > 30, "gold"))
    first = folder.start(table).run("train")
    order = (
        {"positive": next(c for c in classes if c != first["positive"])}
        if is_binary
        else {"classes": classes[::-1]}
    )
    folder.edit(**order, learn={"params": {"num_iterations": 1, "learning_rate": 0.1}})
    run = folder.run("train")
    assert run["code"] == "worse" and f"against {figure(first['score'])} " in run["reason"]


@pytest.mark.slow
def test_labels_of_weight_zero_do_not_sway_the_gate(folder):
    def rows(batch, unknown):
        table = world("regression", batch).assign(w=1.0 * (np.arange(ROWS["regression"]) % 10 >= unknown))
        return table.assign(y=table.y.where(table.w > 0, -1))

    folder.start(rows(0, 7), "--key", "id", "--time", "at", "--drop", "at", target="y", weight="w")
    assert folder.run("train")["score"] < 1.5
    assert retrain(folder, rows(1, 2))["decision"] == "promoted"
    voided = retrain(folder, rows(1, 2)[:600].assign(w=0.0, y=-1))
    assert voided["code"] != "broken_labels" and not folder.run("status")["alerts"]


@pytest.mark.slow
def test_prune_keeps_the_champion_and_the_rollback_target(champion):
    folder = champion()
    for batch in (1, 2, 3):
        retrain(folder, world("regression", batch).iloc[:10])
    folder.run("promote", 2)
    folder.run("promote", 3)
    assert folder.run("prune", "--keep", 0)["pruned"] == ["v1", "v4"]
    assert sorted(path.name for path in folder.project.versions.iterdir()) == ["v2", "v3"]
    assert "was pruned" in folder.refuse("promote", "v1")
    assert folder.run("rollback")["champion"] == "v2"
    assert retrain(folder, world("regression", 4))["version"] == "v5"


def test_a_damaged_champion_is_caught_and_replaced(champion):
    folder = champion()
    path = folder.project.versions / "v1" / "model.txt"
    path.write_text(path.read_text().replace("leaf_value=", "leaf_value=1", 1))
    assert "model.txt does not match its checksum" in folder.refuse(
        "predict", folder.path / "0.parquet", "-o", folder.path / "o.csv"
    )
    assert folder.run("train", "--force")["reason"].startswith("The champion v1 is damaged")
    assert "damaged" in folder.refuse("rollback")
    assert regrow.load(folder.path).version == "v2"


def production_model(table, path, label):
    frame = table[["spend", "plan", "age in years"]].astype(
        {"plan": pd.CategoricalDtype(["silver", "basic", "gold"])}
    )
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_leaves": 4}, lightgbm.Dataset(frame, label), 40
    )
    booster.save_model(path)
    return booster.predict(frame)


def test_an_adopted_model_scores_as_it_did_and_is_the_one_to_beat(folder):
    table = churners(24 * 60).rename(columns={"age": "age in years"})
    old, file = table.iloc[: 24 * 31], folder.path / "model.txt"
    folder.start(old, "--key", "id", "--time", "day")
    production_model(old, file, old.churn == "no")
    assert "positive class" in folder.refuse("adopt", file, "--trained-until", "2020-01-31")
    expected = production_model(old, file, old.churn == "yes")
    assert "a date such as" in folder.refuse("adopt", file, "--trained-until", "soon")
    assert folder.run("adopt", file, "--trained-until", "2020-01-31")["champion"] == "v1"
    np.testing.assert_allclose(regrow.load(folder.path).predict_proba(old)[:, 1], expected, rtol=1e-12)

    assert folder.run("train")["reason"].startswith("No labelled rows are newer than v1")
    folder.ingest("february.csv", table.iloc[24 * 31 :])
    assert plan(folder)[1].new_rows == 24 * 29
    assert " v1" in folder.run("train")["reason"]


def test_a_model_of_another_task_or_other_columns_is_not_adopted(folder):
    table = customers(200)
    folder.start(table.drop(columns="value"))
    for objective, columns, message in (
        ("regression", ["age"], "objective"),
        ("binary", ["value"], "'value', which is not"),
    ):
        dataset = lightgbm.Dataset(table[columns], table.churn == "yes")
        lightgbm.train({"objective": objective, "verbose": -1}, dataset, 2).save_model(
            folder.path / "model.txt"
        )
        assert message in folder.refuse("adopt", folder.path / "model.txt", "--trained-until", "2020-01-31")
