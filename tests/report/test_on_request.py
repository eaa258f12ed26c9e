"""`regrow report --full` and `--data`."""

import msgspec
import pytest

from regrow.pipeline.reports import studies_path
from regrow.report.stats.fact_types import Studies
from tests.projects import churners, customers
from tests.report.pages import GONE, hostile_churners, report_of

STUDIES = {"Learning curve", "Validation curve", "Null importances", "Feature selection"}


def test_full_trains_on_the_rows_that_the_version_had(regression, copy_of):
    folder = copy_of(regression)
    assert not STUDIES & set(report_of(folder).headings)
    folder.ingest("later.csv", customers(100, start=400)[["age", "plan", "spend", "value"]])
    folder.edit(drop=["age"])
    assert set(report_of(folder, "--full").headings) >= STUDIES
    assert set(report_of(folder).headings) >= STUDIES

    studies = msgspec.json.decode(studies_path(folder.project, "v1").read_bytes(), type=Studies)
    assert studies.rows == 400
    assert studies.learning.validation[-1] < studies.learning.validation[0] / 2
    assert studies.validation.training[-1] < studies.validation.training[0]
    assert studies.selection.actual_gains["age"] > 1.5 * max(studies.selection.null_gains["age"])


@pytest.mark.parametrize("task", ["binary", "multiclass", "ranking"])
@pytest.mark.slow_after_first
def test_full_fits_the_other_tasks(task, request, copy_of):
    assert set(report_of(copy_of(request.getfixturevalue(task)), "--full").headings) >= STUDIES


def test_a_file_is_charted_before_there_is_a_project(folder):
    frame = churners(300)
    frame["refund"] = (frame["churn"] == "yes") * 20
    file = folder.write("rows.csv", frame)
    alone = report_of(folder, "--data", file)
    assert "300 rows and 6 columns" in alone.text
    assert "ids or free text: 'id'" in alone.text
    assert "The target by value" not in alone.headings

    page = report_of(folder, "--data", file, "--target", "churn")
    assert {"The target, churn", "The target by value", "By class", "Pair plot"} <= set(page.headings)
    assert "'refund'" in page.text.partition("The target, churn")[0]
    assert "The target, age > 40" in report_of(folder, "--data", file, "--target", "age > 40").headings
    folder.run("init", file, "--target", "churn")


def test_the_projects_target_is_used_if_the_file_has_it(binary, copy_of):
    folder, frame = copy_of(binary), hostile_churners(300, start=900)
    assert (
        f"The share of “{GONE}” over time"
        in report_of(folder, "--data", folder.write("a.csv", frame)).headings
    )
    unlabelled = report_of(folder, "--data", folder.write("b.csv", frame.drop(columns="churn")))
    assert "Distributions" in unlabelled.headings
    assert folder.run("status")["rows"] == 900


def test_a_file_that_cannot_be_charted_is_refused(folder):
    assert "has no rows" in folder.refuse("report", "--data", folder.write("empty.csv", "a,b\n"))
    assert "absent.csv" in folder.refuse("report", "--data", folder.path / "absent.csv")
    file = folder.write("rows.csv", churners(50))
    assert "churn" in folder.refuse("report", "--data", file, "--target", "chrun")
