import numpy as np
import pandas as pd
import pytest

from tests.projects import churners, customers

TIMED = ("--key", "id", "--time", "day")


def files_of(folder):
    kept = (path for path in folder.path.rglob("*") if path.is_file() and "locks" not in path.parts)
    return {path.name: path.read_bytes() for path in kept}


def test_it_writes_one_page_and_changes_nothing_else(folder):
    frame = churners(3000).rename(columns={"churn": "<b>churn"})
    folder.start(frame, *TIMED, target="<b>churn", label_delay="3d")
    folder.write("rates.csv", pd.DataFrame({"day": frame["day"][::24], "rate": np.arange(125) % 7}))
    # Either edit would rebuild the live feature table or add a side part.
    side = {"source": "rates.csv", "time": "day", "lag": "1h", "columns": {"number": ["rate"]}}
    folder.edit(side_tables={"rates": side}, drop=["plan"], window="60d")
    before = files_of(folder)

    answer = folder.run("backtest", "--every", "monthly,2w")
    assert [one["every"] for one in answer["schedules"]] == ["2w", "monthly", "never"]
    assert (
        answer["first_rows"] + 3 * 24 + answer["rows"] == 3000 - 3 * 24 + 1
    )  # a label exactly that old is mature
    after = files_of(folder)
    page = after.pop("backtest.html").decode()
    assert after == before
    assert page.count("<svg") == 3
    assert answer["conclusion"] in page
    assert "<b>" not in page
    assert "http" not in page.replace("http-equiv", "")


@pytest.mark.parametrize("task", ["multiclass", "ranking"])
def test_other_tasks_on_numbered_weeks(folder, tmp_path, task):
    frame = customers(2000).drop(columns=["id", "day", "churn"])
    frame = frame.assign(
        value=pd.qcut(frame["value"], 3, labels=False), week=frame.index // 100, query=frame.index // 10
    )
    folder.start(frame, "--time", "week", "--task", task, "--group", "query", target="value")
    shown = folder.invoke("backtest", "--every", "5", "--start", "10", "-o", tmp_path / "page.HTML").stdout
    assert "Replayed 1,000 rows from 10 to 19." in shown
    assert "every 5" in shown
    assert (tmp_path / "page.HTML").exists()
    assert "plain numbers" in folder.refuse("backtest", "--every", "1w")
    assert "Give a number" in folder.refuse("backtest", "--start", "2020-01-01")
    model = folder.write("model.txt", "")
    assert "Give a number" in folder.refuse("adopt", model, "--trained-until", "inf")


def test_a_small_budget_samples_every_model_alike_and_says_so(folder):
    frame = churners(30_000)
    folder.start(frame, *TIMED, name="first.parquet")
    answer = folder.run("backtest", "--every", "1y", "--budget", "0.001")
    assert "a sample of 20,000 rows" in answer["notes"][0]
    assert all(one["score"]["value"] < 0.55 for one in answer["schedules"])


def test_what_cannot_be_replayed_is_refused(folder):
    folder.start(churners(2000), *TIMED)
    for options, words in {
        ("--every", "soon"): "not a length of time",
        ("--every", "0d"): "above 0",
        ("--every", "1h"): "limit is 1,000",
        ("--every", "1d,2d,3d,4d,5d,6d"): "at most 5",
        ("--start", "soon"): "Give a date",
        ("--start", "2019-01-01"): "later --start",
        ("--start", "2021-01-01"): "earlier --start",
        ("--budget", "inf"): "budget",
        ("-o", folder.path / "regrow.toml"): ".html file",
    }.items():
        assert words in folder.refuse("backtest", *options)
    folder.edit(label_delay="1y")
    assert "no mature labels" in folder.refuse("backtest")
    folder.edit(time=None, label_delay=None)
    assert "no time column" in folder.refuse("backtest")
