"""The main job, through the command line and a real Prefect server."""

import gc
import json
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import regrow
from regrow.score.bundle import Bundle
from regrow.score.library import Library
from tests.deployments.services import Api
from tests.projects import Folder, churners, customers

pytestmark = pytest.mark.usefixtures("prefect")


def test_a_file_becomes_a_tuned_compiled_model(folder):
    file = folder.write("customers.csv", churners(1500))
    result = folder.invoke("train", file, "--target", "churn", "--key", "id", "--budget", 2, "--json")
    run = json.loads(result.stdout)
    assert (run["version"], run["decision"], run["metric"], run["positive"]) == (
        "v1",
        "promoted",
        "logloss",
        "yes",
    )
    assert run["interval"][0] < run["score"] < run["interval"][1] < run["baselines"]["constant"]
    assert set(run["baselines"]) == {"constant", "linear", "default_lightgbm"}
    assert next(iter(run["top_features"])) == "age"
    assert "Tuning" in result.stderr

    model, fresh = regrow.load(folder.path), churners(500, start=5000)
    matrix = model.encode(fresh)
    expected = model.booster.predict(matrix, raw_score=True)
    np.testing.assert_array_equal(model.scorer.forest.predict(matrix, raw_score=True), expected)
    np.testing.assert_array_equal(Library(run["library"]).predict(matrix, raw_score=True), expected)
    assert (model.predict(fresh) == fresh.churn).mean() > 0.72

    bundle = Bundle(folder.project.versions / "v1")
    assert bundle.evaluation.holdout_rows == pytest.approx(300, abs=2)
    assert (
        bundle.evaluation.holdout_rows + bundle.evaluation.training_rows
        == len(bundle.training_row_ids)
        == 1500
    )
    assert len(bundle.trials) > 1
    assert "v1" in Path(run["report"]).read_text()


def test_the_summary_says_how_good_and_where(folder):
    folder.start(churners(400))
    summary = folder.invoke("train").stdout
    for words in (
        "v1 promoted",
        "positive class 'yes'",
        "(95%: ",
        "default LightGBM",
        "top features",
        "v1.html",
    ):
        assert words in summary


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        ({"no": 1, "yes": 2}, 1),
        ({"no": False, "yes": True}, True),
        ({"no": "stay", "yes": 'go, "now"'}, 'go, "now"'),
    ],
)
@pytest.mark.slow_after_first
def test_scores_come_in_the_users_own_labels(folder, labels, positive):
    table = churners(600).assign(churn=lambda rows: rows.churn.map(labels))
    file = folder.start(table, "--key", "id").path / "first.csv"
    assert str(folder.run("train")["positive"]) == str(positive)
    folder.run("predict", file, "-o", folder.path / "out.csv")
    scores = pd.read_csv(folder.path / "out.csv")
    assert list(scores) == ["id", "prediction", "probability", "model_version"]
    assert (scores.prediction == table.churn).mean() > 0.72
    assert ((scores.probability >= 0.5) == (scores.prediction == positive)).all()
    assert regrow.load(folder.path).predict(table).tolist() == scores.prediction.tolist()


def test_multiclass(folder):
    table = (
        customers(900)
        .assign(tier=lambda rows: pd.qcut(rows.value, 3, ["low", "mid", "high"]))
        .drop(columns="value")
    )
    assert folder.start(table, target="tier").run("train")["decision"] == "promoted"
    folder.run("predict", folder.path / "first.csv", "-o", folder.path / "out.parquet", "--raw", "--explain")
    scores = pd.read_parquet(folder.path / "out.parquet")
    probabilities = scores[["probability_high", "probability_low", "probability_mid"]]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.idxmax(axis=1) == "probability_" + scores.prediction).all()
    assert (scores.prediction == table.tier).mean() > 0.8
    np.testing.assert_allclose(scores.filter(regex="^shap_.*_mid$").sum(axis=1), scores.raw_score_mid)


def test_regression_from_python(tmp_path):
    table = customers(900).drop(columns="churn")
    run = regrow.train(table, target="value", project=tmp_path, key="id", time="day", budget=2)
    assert (run.decision, run.metric) == ("promoted", "rmse")
    assert "latest" in run.holdout
    fresh = customers(300, start=900)
    assert np.sqrt(np.mean((run.model.predict(fresh) - fresh.value) ** 2)) < fresh.value.std() / 3
    assert regrow.train(table, target="value", project=tmp_path).decision == "skipped"
    assert not list(Folder(tmp_path).project.scratch.iterdir())


def test_ranking(folder):
    table = customers(900).assign(
        query=np.arange(900) // 10, grade=lambda rows: pd.qcut(rows.value, 4, labels=False)
    )
    folder.start(table, "--task", "ranking", "--group", "query", "--drop", "value,churn", target="grade")
    run = folder.run("train")
    assert (run["decision"], run["metric"]) == ("promoted", "ndcg@5")
    assert run["score"] > 0.9


def test_a_target_expression_keeps_its_columns_out_of_the_features(folder):
    folder.start(customers(500).drop(columns="churn"), target="VALUE > 0")
    assert folder.run("train")["decision"] == "promoted"
    model = regrow.load(folder.path)
    assert "value" not in model.columns
    assert model.predict({"age": 79, "plan": "basic", "spend": 1, "day": "2020-01-05"}) is True


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (churners(0), "no rows"),
        (churners(200).assign(churn="no"), "only one"),
        (churners(200).assign(churn=None), "empty in every row"),
        (churners(8), "Too few rows"),
        (churners(200).rename(columns={"churn": "churned"}), "Did you mean 'churned'"),
    ],
)
def test_a_table_that_cannot_be_learned_leaves_nothing_behind(folder, content, message):
    assert message in folder.refuse("train", folder.write("bad.csv", content), "--target", "churn")
    assert [path.name for path in folder.path.iterdir()] == ["bad.csv"]


def test_nor_does_it_reach_the_store_of_a_drafted_project(folder):
    folder.run("init", folder.write("first.csv", churners(200)), "--target", "churn")
    folder.edit(sources=None)
    one_class = folder.write("one.csv", churners(200).assign(churn="no"))
    assert "one.csv: The target has only one class" in folder.refuse("train", one_class)
    assert folder.run("data", "batches")["batches"] == []


def test_a_hand_written_spec_is_completed_from_the_first_table(folder):
    outline = '# Mine.\ntarget = "churn"\ndrop = ["day"]\n\n[learn]\ntrials = 2  # quick\n\n[compile]\nseconds = 0\n'
    folder.write("regrow.toml", outline)
    assert "no [columns] yet" in folder.refuse("train")
    file = folder.write("rows.csv", churners(300).assign(left=lambda rows: rows.churn == "yes"))
    assert "its target is 'churn'" in folder.refuse("train", file, "--target", "left")
    assert folder.project.spec_text == outline
    assert folder.run("train", file, "--categorical", "age")["decision"] == "promoted"
    spec, text = folder.project.spec, folder.project.spec_text
    assert (spec.drop, spec.positive, "age" in spec.columns.category) == (("day", "left"), "yes", True)
    assert (
        text.startswith("# Mine.")
        and "trials = 2  # quick" in text
        and "is the target in another form" in text
    )


def test_options_that_contradict_the_spec_are_refused(folder):
    folder.start(churners(100), "--key", "id")
    assert "its target is 'churn', not 'age'" in folder.refuse("train", "--target", "age")
    assert "its time is not set" in folder.refuse(
        "train", "--target", "CHURN", "--key", "id", "--time", "day"
    )
    assert "budget" in folder.refuse("train", "--budget", 0)


def test_sources_are_ingested_and_a_bad_file_stops_one_run(folder):
    folder.start(churners(300), "--key", "id", sources=["in/*.csv"]).run("train")
    folder.write("in/1.csv", churners(50, start=300).drop(columns="age"))
    folder.write("in/2.csv", churners(50, start=350))
    assert "in/1.csv lacks the column 'age'" in folder.refuse("train")
    status = folder.run("status")
    assert (status["rows"], len(status["versions"]), len(status["alerts"])) == (350, 1, 1)

    assert folder.run("train")["version"] == "v2"
    folder.write("in/1.csv", churners(50, start=300))
    folder.run("train")
    status = folder.run("status")
    assert (status["rows"], status["alerts"]) == (400, [])


def test_nothing_new_is_skipped_and_scoring_works_without_prefect_or_great_expectations(folder):
    folder.start(churners(300), sources=["first.csv"]).run("train")
    folder.edit(learn={"budget": 5, "threads": 2})
    script = """
import sys, regrow
from regrow.cli.main import cli
print(regrow.train("first.csv").decision, regrow.load().predict("first.csv").shape)
for command in ("status", "predict first.csv -o out.csv", "report"):
    cli(command.split(), standalone_mode=False)
sys.exit(", ".join({"prefect", "great_expectations"} & set(sys.modules)) or None)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=folder.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("skipped (300,)")
    assert folder.run("train", "--force")["version"] == "v2"


def test_a_kernel_that_disagrees_is_not_used(folder, monkeypatch):
    predict = regrow.Forest.predict
    monkeypatch.setattr(
        regrow.Forest, "predict", lambda *arguments, **options: predict(*arguments, **options) * 0.999
    )
    run = folder.start(churners(300)).run("train")
    assert any("LightGBM itself will score" in worry for worry in run["worries"])
    model, rows = regrow.load(folder.path), churners(50)
    np.testing.assert_array_equal(model.predict_proba(rows)[:, 1], model.booster.predict(model.encode(rows)))


def test_a_missing_compiler_costs_no_model(folder, monkeypatch):
    folder.start(churners(300), compile={"seconds": 30})
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    run = folder.run("train")
    assert (run["decision"], run["library"]) == ("promoted", None)
    assert "no C compiler" in run["notes"][-1]


def test_only_a_version_that_goes_live_gets_a_c_library(folder):
    folder.start(churners(300), compile={"seconds": 60}, gate={"promotion": "manual"})
    run = folder.run("train")
    assert (run["code"], run["library"]) == ("manual_promotion", None)
    assert not list(folder.project.libraries.glob("**/*.so"))
    folder.run("promote", "v1")
    model = regrow.load(folder.path)
    matrix = model.encode(churners(20))
    library = Library(folder.project.library_path("v1"))
    np.testing.assert_array_equal(
        library.predict(matrix, True), model.booster.predict(matrix, raw_score=True)
    )


def test_prefect_sees_which_task_needs_which(folder, prefect):
    folder.start(churners(300)).run("train", folder.write("next.csv", churners(100, start=300)))
    api = Api(prefect.url, prefect.password)
    tasks = api.tasks(api.runs(folder)[0])
    names = {task["id"]: task["name"] for task in tasks}
    needs = {
        task["name"]: {names[given["id"]] for inputs in task["task_inputs"].values() for given in inputs}
        for task in tasks
    }
    assert needs == {
        "read next.csv": set(),
        "validate": {"read next.csv"},
        "store": {"read next.csv", "validate"},
        "snapshot": {"store"},
        "split": {"snapshot"},
        "baselines": {"split"},
        "tune": {"baselines"},
        "select features": {"tune"},
        "train": {"split", "select features"},
        "gate": {"split", "baselines", "train"},
        "refit": {"split", "train", "gate"},
        "register": {"store", "split", "baselines", "refit", "gate"},
        "publish the verdict": {"register"},
        "report": {"register"},
        "draw the charts": {"register"},
        "tidy up": set(),
    }
    assert not any(task["cache_key"] or task["state"]["data"] for task in tasks)


def test_a_first_file_is_read_once_and_let_go_before_training(folder, monkeypatch):
    from regrow.pipeline.ingest import intake, new_rows
    from regrow.pipeline.retrain import training

    examine, tables = intake.examine, []

    def examined(raw, *arguments):
        tables.append(weakref.ref(raw.cells))
        return examine(raw, *arguments)

    def fit_baselines(*arguments):
        gc.collect()
        raise regrow.RegrowError(f"{[table() for table in tables]} is held")

    for module, name in ((intake, "read_filled"), (new_rows, "type_rows"), (training, "find_leaks")):
        monkeypatch.delattr(module, name)
    monkeypatch.setattr(intake, "examine", examined)
    monkeypatch.setattr(training, "fit_baselines", fit_baselines)
    assert "[None] is held" in folder.refuse(
        "train", folder.write("a.csv", churners(300)), "--target", "churn"
    )


@pytest.mark.slow
def test_the_demo_runs_the_whole_loop(tmp_path):
    answer = Folder(tmp_path / "demo").run("demo", "--budget", 2)
    assert [run["version"] for run in answer["runs"]] == ["v1", "v2"]
    first, second = answer["runs"]
    assert ("new to v1" in second["holdout"]) == (first["decision"] == "promoted")
    scores = pd.read_csv(tmp_path / "demo" / "scores.csv")
    assert scores.flight.tolist() == pd.read_csv(tmp_path / "demo" / "august.csv").flight.tolist()
    assert any(name.startswith("orders: ") for name in answer["churn"]["top_features"])
    assert "not empty" in Folder(tmp_path / "demo").refuse("demo")


def test_a_metric_that_needs_a_threshold_is_judged_at_the_models_own(folder):
    table = customers(1500)
    rare = table.value + np.random.default_rng(0).normal(0, 15, len(table)) > 25
    folder.start(table.assign(churn=rare).drop(columns="value"), "--metric", "f1")
    run, bundle = folder.run("train"), Bundle(folder.project.versions / "v1")
    _, target, predictions = bundle.holdout
    assert bundle.metadata.preprocessing.threshold < 0.45
    assert run["score"] == pytest.approx(
        f1_score(target, predictions >= bundle.metadata.preprocessing.threshold)
    )
    for name in ("out.pq", "OUT.PARQUET"):
        folder.run("predict", folder.path / "first.csv", "-o", folder.path / name)
        assert pd.read_parquet(folder.path / name).prediction.dtype == bool


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
@pytest.mark.slow_after_first
def test_the_predict_program_answers_as_python_does(folder, name):
    folder.start(churners(300), "--key", "id").run("train")
    rows = churners(50, start=300).astype({"day": "datetime64[ns]"})
    arguments = ["predict", folder.write(name, rows), "-o", "out.parquet", "--explain", "--keep", "day"]
    subprocess.run([sys.executable, "-m", "regrow", *arguments], cwd=folder.path, check=True)
    scores = pd.read_parquet(folder.path / "out.parquet")
    np.testing.assert_array_equal(scores.probability, regrow.load(folder.path).predict_proba(rows)[:, 1])
