"""Each training method, from regrow.toml through the retrain flow to a compiled and exported model."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score

import regrow
from regrow.score.documents import Trial
from regrow.storage.registry.trial_log import SearchLog
from regrow.storage.registry.versions import open_version
from tests.export.models import assert_c_agrees, assert_python_agrees, build_caller, export
from tests.projects import Folder, churners, customers

pytestmark = pytest.mark.usefixtures("prefect")

FEATURES = ["age", "plan", "spend"]
LOSSES = """
import numpy as np

def eager(target, raw):
    probability = 1 / (1 + np.exp(-raw))
    factor = np.where((target == 1) & (probability < 0.1), 2, 1)
    return factor * (probability - target), probability * (1 - probability)

def high(target, raw):
    slope = np.where(raw < target, 9, 1)
    return slope * (raw - target), slope

def softmax(target, raw):
    shares = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
    return shares - (target[:, None] == np.arange(raw.shape[1])), 2 * shares * (1 - shares)

def sure_accuracy(target, probability):
    return np.mean((probability >= 0.8) == target)
sure_accuracy.higher_is_better = True

def aimless(target, probability):
    return 0.5

def broken(target, raw):
    return raw.missing
"""


def valued(rows, **options):
    return customers(rows, **options)[[*FEATURES, "value"]]


def priced(rows, **options):
    return valued(rows, **options).assign(value=lambda table: np.exp(table.value / 10 + 3).round(2))


def rare(rows, **options):
    table = customers(rows, **options)
    noise = np.random.default_rng(rows).logistic(size=rows)
    return table[FEATURES].assign(churn=np.where(table.value / 10 + noise > 3, "yes", "no"))


def banded(rows, **options):
    table = customers(rows, **options)
    noisy = table.value + np.random.default_rng(rows).normal(0, 10, rows)
    return table[FEATURES].assign(churn=np.array(["low", "mid", "top"])[np.digitize(noisy, [0, 20])])


def trained(folder, table, *options, metric=None, **learn):
    """The champion, which has passed the gate and the kernel's check."""
    folder.write("losses.py", LOSSES)
    target = "value" if "value" in table else "churn"
    folder.start(table, *options, target=target, learn=learn, **({"metric": metric} if metric else {}))
    assert folder.run("train")["decision"] == "promoted"
    model = regrow.load(folder.path)
    assert model.metadata.kernel_agrees
    return model


def assert_exports_agree(folder, rows):
    model, rows = regrow.load(folder.path), rows[FEATURES].astype(str)
    files = [export(folder, form, folder.path / f"model.{form}") for form in ("lightgbm", "treelite")]
    assert_python_agrees(dict.fromkeys(files, model), rows)
    source = export(folder, "c", folder.path / "source")
    assert_c_agrees(model, rows, build_caller(source, folder.path / "caller"))


def leaf_spreads(model):
    trees = model.booster.trees_to_dataframe()
    return trees[trees.split_feature.isna()].groupby("tree_index").value.agg(np.ptp).to_numpy()


def test_a_custom_objective_and_metric_give_probabilities_without_their_module(folder):
    table, unseen = (churners(2000, start=start)[[*FEATURES, "churn"]] for start in (0, 2000))
    model = trained(folder, table, metric="losses:sure_accuracy", params={"objective": "losses:eager"})
    _, target, predictions = open_version(folder.project).holdout
    assert folder.run("status")["score"] == np.mean((predictions >= 0.8) == target)
    folder.run("report", "--full")

    (folder.path / "losses.py").unlink()
    unlikely = model.predict_proba(unseen)[:, 1]
    assert 0 < unlikely.min() < unlikely.max() < 1
    folder.run("predict", folder.write("new.csv", unseen), "-o", folder.path / "out.csv")
    np.testing.assert_allclose(pd.read_csv(folder.path / "out.csv").probability, unlikely)
    assert_exports_agree(folder, unseen[:200])
    assert "Put losses.py beside regrow.toml" in folder.refuse("train", "--force")


@pytest.mark.slow
def test_a_custom_objective_is_what_the_trees_learn(folder, tmp_path):
    fixed, unseen = {"num_iterations": 150}, valued(1000, start=1000)
    model = trained(folder, valued(1000), params={"objective": "losses:high", **fixed})
    assert (model.predict(unseen) > unseen.value).mean() > 0.58
    several = trained(Folder(tmp_path / "several"), banded(1000), params={"objective": "losses:softmax"})
    np.testing.assert_allclose(several.predict_proba(unseen).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "losses:aimless"}, "aimless.higher_is_better = True"),
        ({"metric": "losses:sure_acuracy"}, "Did you mean 'sure_accuracy'"),
        ({"learn": {"params": {"objective": "losses:broken"}}}, "failed with AttributeError"),
    ],
)
def test_a_faulty_function_gets_a_message(folder, settings, message):
    folder.write("losses.py", LOSSES)
    assert message in folder.start(churners(300), **settings).refuse("train")


@pytest.mark.slow
def test_log1p_is_undone_in_predictions(folder):
    model, unseen = trained(folder, priced(1500), metric="mape", transform="log1p"), priced(500, start=1500)
    raw = model.booster.predict(model.encode(unseen))
    assert np.median(np.abs(raw - np.log1p(unseen.value))) < 0.3
    np.testing.assert_allclose(model.predict(unseen), np.expm1(raw))
    assert model.predict(unseen.iloc[0].to_dict()) == model.predict(unseen)[0]
    assert_exports_agree(folder, unseen)


@pytest.mark.slow
def test_a_quantile_is_tuned_and_judged_as_one(folder):
    table = valued(3000).assign(value=lambda rows: rows.value + np.random.default_rng(0).normal(0, 10, 3000))
    model = trained(folder, table[:2000], metric="quantile@80%")
    assert (table.value[2000:] < model.predict(table[2000:])).mean() == pytest.approx(0.8, abs=0.06)


@pytest.mark.slow
def test_the_objective_can_be_searched(folder):
    objectives = ["l2", "l1", "mape", "huber", "fair", "poisson", "tweedie"]
    trained(folder, priced(800), space={"objective": objectives}, tuner="grid", trials=7)
    losses = regrow.train(project=folder.path).trials.set_index("objective").loss
    assert list(losses.index) == objectives and losses.dropna().is_unique


@pytest.mark.parametrize("boosting", ["dart", "rf"])
@pytest.mark.slow_after_first
def test_dart_and_rf_become_ordinary_models(folder, boosting):
    table, unseen = valued(800).assign(value=lambda rows: rows.value + 500), valued(300, start=800)
    model = trained(folder, table, params={"boosting": boosting, "num_iterations": 60}, trials=1)
    assert np.std(model.predict(unseen) - 500 - unseen.value) < unseen.value.std() / 2
    assert np.mean(model.predict(unseen) - 500 - unseen.value) == pytest.approx(0, abs=1.5)
    spreads = leaf_spreads(model)
    # Plain boosting takes ever smaller steps. A forest's trees are all alike, and dart shrinks its early ones.
    assert spreads[-10:].mean() > spreads[:10].mean() / 4
    assert_exports_agree(folder, unseen)


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (rare, {"params": {"scale_pos_weight": 20}}),
        (rare, {"space": {"is_unbalance": [True], "num_leaves": [4, 8]}}),
        (banded, {"params": {"class_weight": [1, 1, 20]}}),
    ],
)
@pytest.mark.slow_after_first
def test_class_weights_shape_the_trees_but_not_the_level_of_probabilities(folder, table, settings):
    model, unseen = trained(folder, table(5000), metric="auc", **settings), table(10_000, start=5000)
    share = (unseen.churn == model.classes[-1]).mean()
    assert model.predict_proba(unseen)[:, -1].mean() == pytest.approx(share, rel=0.2)
    # A root's weight is the sum of its hessians, which rises as weights bring the rare class towards a half.
    roots = [tree["tree_structure"] for tree in model.booster.dump_model(1)["tree_info"]]
    assert roots[-1]["internal_weight"] / roots[-1]["internal_count"] > 2 * share * (1 - share)


@pytest.mark.parametrize("threshold", [0.2, "precision@85%", "flagged@10%", "f1"])
@pytest.mark.slow_after_first
def test_a_threshold_is_given_or_chosen_out_of_fold(folder, threshold):
    model = trained(folder, churners(4000)[[*FEATURES, "churn"]], threshold=threshold)
    unseen = churners(8000, start=4000)
    flagged, probability = model.predict(unseen) == "yes", model.predict_proba(unseen)[:, 1]
    assert {
        0.2: np.array_equal(flagged, probability >= 0.2),
        "precision@85%": precision_score(unseen.churn == "yes", flagged) == pytest.approx(0.85, abs=0.05),
        "flagged@10%": flagged.mean() == pytest.approx(0.1, abs=0.03),
        "f1": 0.2 < model.metadata.preprocessing.threshold < 0.49,
    }[threshold]


@pytest.mark.parametrize(("categories", "test"), [("native", "=="), ("label", "<=")])
@pytest.mark.slow
def test_categories_are_split_natively_or_by_their_codes(folder, categories, test):
    table = valued(800).assign(plan=lambda rows: rows.plan.map({"basic": 7, "silver": 3, "gold": 9}))
    model = trained(folder, table, "--categorical", "plan", categories=categories, learn_features=False)
    assert set(model.booster.trees_to_dataframe().query("split_feature == 'plan'").decision_type) == {test}
    assert_exports_agree(folder, table[:200])


@pytest.mark.slow
def test_parameters_follow_their_schedules(folder):
    by_round = {
        "eta": {"steps": [0.2, 0.5, 10]},
        "num_leaves": {"stages": [8, 5, 3]},
        "subsample": {"stages": [0.9, 15, 0.6]},
    }
    model = trained(folder, valued(2000), by_round=by_round, params={"num_iterations": 21})
    trees = model.booster.dump_model()["tree_info"]
    assert [tree["shrinkage"] for tree in trees[1:]] == [0.2] * 9 + [0.1] * 10 + [0.05]
    assert [tree["num_leaves"] for tree in trees] == [8] * 5 + [3] * 16
    assert trees[20]["tree_structure"]["internal_count"] == pytest.approx(2000 * 0.6, rel=0.1)


def test_row_weights_count(folder):
    table = valued(1000).assign(trust=np.tile([1, 0], 500))
    table.loc[table.trust == 0, "value"] += 100
    folder.start(table, target="value", weight="trust").run("train")
    assert np.mean(regrow.load(folder.path).predict(table[::2]) - table.value[::2]) == pytest.approx(0, abs=1)


def test_training_continues_from_the_champion_and_faces_the_gate(folder):
    def drifted(rows, start):
        table = customers(rows, start=start).drop(columns="churn")
        return table.assign(value=table.value + 15 * (table.plan == "gold"))

    first = customers(1500).drop(columns="churn")
    old = trained(folder, first, "--key", "id", "--time", "day", continue_training=True, max_nodes=40_000)
    folder.ingest("later.csv", drifted(1000, 1500))
    run, unseen = regrow.train(project=folder.path), drifted(500, 2500)
    assert (run.decision, "Trees were added to v1" in " ".join(run.notes)) == ("promoted", True)
    new, trees = run.model, old.booster.num_trees()
    np.testing.assert_array_equal(
        new.booster.predict(new.encode(unseen), num_iteration=trees), old.predict(unseen)
    )
    assert np.std(new.predict(unseen) - unseen.value) < np.std(old.predict(unseen) - unseen.value) / 2
    assert run.out_of_fold["_batch"].unique().tolist() == [2]

    folder.ingest("latest.csv", drifted(1000, 2500))
    folder.edit(learn={"max_nodes": new.scorer.forest.nodes})
    assert "grown to max_nodes" in " ".join(folder.run("train")["notes"])


@pytest.mark.parametrize(("folds", "rows"), [(4, 800), (1, 160)])
@pytest.mark.slow_after_first
def test_out_of_fold_predictions_are_saved_with_their_keys(folder, folds, rows):
    table = churners(1000).drop(columns="day")
    folder.start(table, "--key", "id", learn={"folds": folds})
    run = regrow.train(project=folder.path)
    found = run.out_of_fold
    assert (len(found), found["_fold"].nunique()) == (pytest.approx(rows, abs=3), folds)
    assert found.churn.tolist() == table.set_index("id").churn[found.id].tolist()
    assert 0.7 < (found.prediction == found.churn).mean() < 0.9
    folder.run("data", "forget", found.id[0])
    assert run.out_of_fold.id.tolist() == found.id[1:].tolist()


def test_a_notebook_gets_tables(folder):
    table = churners(500)[[*FEATURES, "churn"]].rename(columns={"age": "<b>age</b>"})
    run = regrow.train(project=folder.start(table, learn={"trials": 3}).path)
    for shown in (run._repr_html_(), run.model._repr_html_()):
        assert shown.startswith("<table") and "&lt;b&gt;age" in shown and "<b>" not in shown
    assert run.importances.column[0] == "<b>age</b>" and run.importances.gain.sum() == pytest.approx(1)
    assert run.trials.trial.tolist() == [1, 2, 3] and run.trials.num_leaves.is_unique

    folder.run("data", "trials", "-o", folder.path / "trials.csv")
    assert pd.read_csv(folder.path / "trials.csv").loss.tolist() == pytest.approx(run.trials.loss.tolist())
    SearchLog(folder.project, "under way").append(Trial({"num_leaves": 5}, 0.25, 10, 0.1))
    assert [row["loss"] for row in folder.run("data", "trials")["rows"]] == [0.25]


@pytest.mark.slow
def test_ranking_goes_through_the_flow(folder):
    table = valued(1200).assign(query=np.arange(1200) // 8)
    table["value"] = np.digitize(table.value, [-20, -5, 10])
    model = trained(folder, table, "--task", "ranking", "--group", "query", metric="ndcg@3")
    assert folder.run("status")["score"] > 0.95
    assert "objective=lambdarank" in model.scorer.model_text
    assert_exports_agree(folder, table[:200])


def test_a_plain_spec_is_read_without_lightgbm(folder):
    folder.start(churners(100))
    check = "import sys; from regrow.storage.project import Project; Project(sys.argv[1]).schema; print(*sys.modules)"
    assert (
        "lightgbm"
        not in subprocess.check_output([sys.executable, "-c", check, folder.path], text=True).split()
    )
