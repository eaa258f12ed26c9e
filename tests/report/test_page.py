import json
import subprocess
import sys
from xml.etree import ElementTree

import lightgbm as lgb
import numpy as np
import pytest
from msgspec import structs
from sklearn import metrics

from regrow.checks.settings import CheckResult
from regrow.evaluate.verdicts import Comparison, Score, Verdict
from regrow.report.page import main_charts, render_page
from regrow.report.standing import Standing
from regrow.score.bundle import Bundle, holdout_table, write_bundle
from regrow.storage.records import set_alert
from regrow.storage.registry.versions import open_version
from tests.projects import churners
from tests.report.pages import GONE, SCRIPT, Page, hostile_churners, report_of

QUESTIONS = ["Is it good?", "Is it live?", "Which columns matter?", "What should I check?"]
SECTIONS = ["Result", "Features", "Training", "Data", "One tree", "Data checks", "Lineage", "History"]
ALWAYS = {
    *("Gain from each stage", "The linear baseline", "SHAP summary", "Gain", "Splits", "Permutation"),
    *("Loss by round", "Columns", "Distributions", "The target by value", "Rank correlation", "Pair plot"),
}
BY_TASK = {
    "binary": {
        "ROC curve",
        "Precision and recall",
        "Calibration",
        "Confusion matrix",
        "By class",
        "Loss by trial",
        "Hyperparameter search",
    },
    "multiclass": {"Confusion matrix", "Calibration", "By class"},
    "regression": {"Predicted against actual", "Residuals", "How each column moves the prediction"},
    "ranking": {"NDCG by depth", "Relevance by position", "By grade"},
}


def altered(folder, tmp_path, holdout=None, **changes):
    """The page of the project's v1 with another evaluation, and another holdout."""
    bundle = open_version(folder.project, "v1")
    files = {name: file.decode() for name, file in bundle.files.items() if not name.endswith(".parquet")}
    files["metrics.json"] = structs.replace(bundle.evaluation, **changes)
    files["holdout.parquet"] = holdout_table(*(part[:holdout] for part in bundle.holdout))
    write_bundle(tmp_path / "v1", "v1", files)
    return Page(render_page(Bundle(tmp_path / "v1"), Standing(project="project")))


@pytest.mark.parametrize("task", BY_TASK)
def test_each_task_gets_its_charts(task, request):
    page = report_of(request.getfixturevalue(task))
    assert page.headings[:4] == QUESTIONS
    assert [heading for heading in page.headings if heading in SECTIONS] == SECTIONS
    assert not (ALWAYS | BY_TASK[task]) - set(page.headings)
    assert "It clearly beats a constant guess" in page.text
    assert "Yes, v1 is live" in page.text


def test_figures_are_those_of_the_holdout(binary, regression):
    _, target, predictions = open_version(binary.project).holdout
    text = report_of(binary).text
    assert f"AUC {metrics.roc_auc_score(target, predictions):.4g};" in text
    assert f"recall for “{GONE}” is {metrics.recall_score(target, predictions >= 0.5):.0%}" in text
    assert f"precision is {metrics.precision_score(target, predictions >= 0.5):.0%}" in text
    for (actual, called), rows in np.ndenumerate(metrics.confusion_matrix(target, predictions >= 0.5)):
        labels = open_version(binary.project).metadata.schema.target.classes
        assert f"{labels[actual]}, {labels[called]}: {rows} " in text

    _, target, predictions = open_version(regression.project).holdout
    assert f"R² {metrics.r2_score(target, predictions):.4g}," in report_of(regression).text


def test_whether_it_is_live_is_current(binary, copy_of):
    folder = copy_of(binary)
    folder.edit(gate={"promotion": "manual"})
    folder.ingest("more.csv", hostile_churners(2, start=900))
    assert folder.run("train")["decision"] == "undecided"
    assert "it waits for approval" in report_of(folder, "v2").text

    folder.run("promote", "v2", "--reason", f"because {SCRIPT}")
    folder.run("pin")
    set_alert(folder.project, "drift", "The rows have drifted.")
    page = report_of(folder)
    assert "Yes, v2 is live and pinned" in page.text
    assert f"v2 promoted by hand. because {SCRIPT}" in page.text
    assert "script" not in page.tags
    assert "The rows have drifted." in page.text.partition("On the")[0]
    assert "No, v2 is live and pinned" in report_of(folder, "1").text

    folder.run("unpin")
    folder.run("rollback")
    assert "v2 rolled back by hand." in report_of(folder, "v2").text


@pytest.mark.parametrize("task", BY_TASK)
@pytest.mark.parametrize("score", [Score(None), Score(0.5)])
def test_two_holdout_rows_and_no_intervals(task, score, request, tmp_path):
    verdict = Verdict("undecided", "Too little.", comparisons=(Comparison("constant", None, None, score),))
    baselines = {"constant": Score(0.1 if task == "ranking" else 0.9), "linear": Score(None)}
    folder = request.getfixturevalue(task)
    page = altered(folder, tmp_path, 2, score=score, baselines=baselines, verdict=verdict, holdout_rows=2)
    assert "Too little evidence to tell" in page.text
    assert "The holdout has only 2 rows" in page.text
    assert "No, no version is live" in page.text


def test_a_poor_model_is_called_poor(regression, tmp_path):
    page = altered(
        regression,
        tmp_path,
        score=Score(12, 11, 13),
        baselines={"constant": Score(10), "linear": Score(8)},
        warnings=("'age' may leak the target.",),
        checks=(CheckResult("expect_column_values_to_be_between", "age", "warned", "3 ages are over 200."),),
    )
    first_screen = page.text.partition("On the 80 rows")[0]
    assert "No better than a constant guess" in first_screen
    assert "The linear model baseline scored better on the holdout: 8 against 12." in first_screen
    assert "'age' may leak the target." in first_screen
    assert "1 data check did not pass" in first_screen
    assert "3 ages are over 200." in page.text


def test_an_adopted_version(folder):
    frame = churners(200)[["age", "plan", "spend", "churn"]]
    folder.start(frame)
    inputs = frame.drop(columns="churn").astype({"plan": "category"})
    params = {"objective": "binary", "verbosity": -1, "num_threads": 1, "min_data_per_group": 5}
    lgb.train(params, lgb.Dataset(inputs, frame["churn"] == "yes"), 5).save_model(folder.path / "old.txt")
    folder.run("adopt", folder.path / "old.txt", "--trained-until", "2021-01-01")
    page = report_of(folder)
    assert page.headings[:4] == QUESTIONS
    assert [one for one in page.headings if one in SECTIONS] == ["Features", "One tree", "Lineage", "History"]
    assert "Not measured" in page.text
    assert "age, then" in page.text
    assert main_charts(open_version(folder.project)) == {}
    assert "was adopted" in folder.refuse("report", "--full")


def test_it_needs_neither_the_store_nor_heavy_libraries(regression, copy_of):
    folder = copy_of(regression)
    folder.project.store_path.unlink()
    code = (
        "import sys; from regrow.cli.main import cli; cli(['report', '--json'], standalone_mode=False);"
        "print(*{'prefect', 'duckdb', 'lightgbm', 'sklearn', 'numba'} & sys.modules.keys(), file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-P", "-c", code], cwd=folder.path, capture_output=True, text=True)
    assert done.stderr.strip() == ""
    assert "Pair plot" in Page(json.loads(done.stdout)["report"]).headings


def test_main_charts_are_svg_documents(binary):
    charts = main_charts(open_version(binary.project))
    texts = {text for chart in charts.values() for text in ElementTree.fromstring(chart).itertext()}
    assert len(charts) == 3
    assert {SCRIPT, "constant guess", "best so far"} <= texts


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (["v9"], "There are: v1."),
        (["--full", "--tree", "1"], "Give one of them."),
        (["v1", "--data", "rows.csv"], "Give one of them."),
        (["--target", "age"], "goes with --data"),
        (["-o", "regrow.toml"], "End the name in .html."),
        (["--tree", "1", "-o", "tree.gif"], ".png, .svg or .dot"),
        (["--tree", "0"], "Give a number from 1 to"),
    ],
)
def test_what_cannot_be_made_is_refused(regression, arguments, fix):
    assert fix in regression.refuse("report", *arguments)
