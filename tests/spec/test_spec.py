import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.errors import SpecError
from regrow.spec.loading import parse_spec
from regrow.spec.resolving import resolve
from regrow.spec.settings import Columns, Spec
from regrow.spec.writing import render
from regrow.tables.options import seconds
from tests.projects import churners

TOP = 'target = "y"\ntask = "regression"\n'
COLUMNS = '[columns]\nnumber = ["y", "a", "b c"]\ndatetime = ["day"]\ncategory = ["plan"]\n'


def schema_of(top="", rest=""):
    return resolve(parse_spec(f"{TOP}{top}\n{COLUMNS}{rest}"))


@pytest.mark.parametrize(
    ("top", "rest", "message"),
    [
        ("labeldelay = 3", "", "unknown key 'labeldelay'. Did you mean 'label_delay'?"),
        ("", "[learn]\nbudgit = 3", "unknown key 'budgit' in [learn]. Did you mean 'budget'?"),
        ("budget = 3", "", "That key belongs under [learn]."),
        ("", "[gate]\nwindw = '3d'", "Did you mean 'window'? That key belongs at the top"),
        ("", "[side_tables.w]\nsorce = 'w.csv'", "in [side_tables.w]. Did you mean 'source'?"),
        ("zzz = 1", "", "The keys here are target, task"),
        ("", "[gate]\npromotion = 'auto'", "gate.promotion: 'auto' is not one of 'automatic', 'manual'"),
        ("key = 'a'", "", "key: expected a [list], got text in quotes"),
        ("key = [", "", "not valid TOML"),
        ("drop = ['plna']", "", "drop names 'plna', which is not in [columns]. Did you mean 'plan'?"),
        ("window = '3d'", "", "window needs a time column"),
        ("time = 'day'\nwindow = 3", "", "not a length of time"),
        ("time = 'a'\nwindow = '3d'", "", "holds plain numbers"),
        ("time = 'plan'", "", "under datetime or number"),
        ("metric = 'auc'", "", "auc"),
        ("", "text = ['a']", "lists 'a' twice"),
        ("drop = ['a', 'b c', 'day', 'plan']", "", "No column is left"),
    ],
)
def test_a_mistake_gets_a_message_that_says_what_to_do(top, rest, message):
    with pytest.raises(SpecError) as caught:
        schema_of(top, rest)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("avg(a) OVER ()", "window"),
        ("a - avg(a)", "aggregates"),
        ("a - geomean(a)", "aggregates"),
        ("a + random()", "random"),
        ("date_diff('day', day, current_date)", "the clock"),
        ("epoch(now() - day)", "the clock"),
        ("epoch(age(day))", "the clock"),
        ("day > ago(INTERVAL 1 DAY)", "the clock"),
        ("a + (SELECT count(*) FROM read_csv('/dev/null'))", "subquery"),
        ("a) FROM one_row; SELECT (a", "not a SQL expression"),
        ("a, plan", "SQL expression"),
        ("aa + 1", "Did you mean 'a'"),
        ("y * 2", "reads the target's column"),
        ("day - day", "date_diff"),
        ("1", "reads no column"),
    ],
)
def test_a_feature_must_be_a_function_of_its_own_row(sql, message):
    with pytest.raises(SpecError, match="'bad'") as caught:
        schema_of(rest=f'[features]\nbad = """{sql}"""')
    assert message in str(caught.value)


def test_features_build_on_each_other_and_know_their_columns():
    schema = schema_of(
        "drop = ['a']", """[features]\nsum = 'A + "b c"'\nbig = 'sum > 3'\nweekday = 'dayname(day)'"""
    )
    assert schema.features == ("b c", "plan", "day", "sum", "big", "weekday")
    assert [feature.kind for feature in schema.derived.values()] == ["number", "boolean", "category"]
    assert schema.columns_for(["big"]) == ["a", "b c"]


@pytest.mark.parametrize(
    ("sql", "read", "expected"),
    [
        ("plan IN ('é', '2.0', '2.50', NULL)", "", "plan IN ('é', '2', '2.50', NULL)"),
        ("plan NOT IN ('2.0') OR 'True' <> plan", "", "plan NOT IN ('2') OR 'true' <> plan"),
        ("CASE plan WHEN '1.0' THEN '1.0' END", "", "CASE plan WHEN '1' THEN '1.0' END"),
        ("plan = '2.0'", "as_written = ['plan']", "plan = '2.0'"),
    ],
)
def test_a_literal_is_read_like_the_labels_that_it_is_compared_with(sql, read, expected):
    assert schema_of(rest=f'[features]\nf = "{sql}"\n[read]\n{read}').derived["f"].sql == expected


def test_only_what_shapes_a_model_changes_the_digest():
    def digest(top="", rest=""):
        return parse_spec(f"{TOP}{top}\n{COLUMNS}{rest}").digest()

    assert digest() == digest("# a comment\nsources = ['in/*']", "[learn]\nbudget = 5\nthreads = 1")
    assert len({digest(), digest("drop = ['a']"), digest(rest="[learn]\nseed = 1")}) == 3


def test_durations():
    assert [seconds(text, "") for text in ("90s", "45 minutes", "1.5h", "2 Days", "1w", 0)] == [
        90,
        2700,
        5400,
        172_800,
        604_800,
        0,
    ]
    with pytest.raises(SpecError):
        seconds("3m", "window")  # minutes or months


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.text(st.characters(codec="utf-8"), min_size=1), min_size=3, max_size=20, unique=True))
def test_any_names_survive_the_drafted_file(names):
    spec = Spec(
        target=names[0],
        task="binary",
        classes=tuple(names[1:3]),
        positive=names[1],
        metric="auc",
        drop=tuple(names[2:]),
        columns=Columns(number=tuple(names)),
    )
    assert parse_spec(render(spec, {names[2]: f"because of {names[1]}"})) == spec


def drafted(folder, table, *options, target="y"):
    folder.run("init", folder.write("first.csv", table), "--target", target, *options)
    return tomllib.loads(folder.project.spec_text)


@pytest.mark.parametrize(
    ("labels", "task", "classes", "positive"),
    [
        (["no"] + ["yes"] * 4, "binary", ["no", "yes"], "yes"),
        (["no ", "no", "YES", "NA"], "binary", ["no", "YES"], "YES"),
        ([0, 1, 1, 1], "binary", [0, 1], 1),
        ([2.0, 4.0, 2.0, None], "binary", [2, 4], 4),
        (["FALSE", "TRUE", "TRUE"], "binary", ["FALSE", "TRUE"], "TRUE"),
        (["fraud", "fine", "fine"], "binary", ["fine", "fraud"], "fraud"),
        (list(range(12)), "multiclass", list(range(12)), None),
        (["b", "c", "a"], "multiclass", ["a", "b", "c"], None),
        ([0] * 40 + [1] * 12 + [2] * 5 + [3, 3, 4, 5] + [0] * 59, "regression", None, None),
        ([0.5, 1.5, 2.5], "regression", None, None),
    ],
)
def test_the_task_and_the_positive_class_are_told_from_the_labels(folder, labels, task, classes, positive):
    spec = drafted(
        folder, pd.DataFrame({"x": np.random.default_rng(0).random(240), "y": labels * (240 // len(labels))})
    )
    assert (spec["task"], spec.get("classes"), spec.get("positive")) == (task, classes, positive)


def test_the_draft_follows_the_options_and_drops_row_numbers_and_leaks(folder):
    table = churners(400).assign(
        row_id=np.arange(400) + 1000, stamp=lambda t: t.day.dt.strftime("%Y%m%d"), zone=[1, 2] * 200
    )
    table["left_on"] = table.day.where(table.churn == "yes")
    spec = drafted(
        folder,
        table,
        "--time",
        "stamp",
        "--categorical",
        "ZONE",
        "--drop",
        "day",
        "--positive",
        "No",
        target="Churn",
    )
    assert (spec["target"], spec["positive"], spec["drop"]) == ("churn", "no", ["day", "row_id", "left_on"])
    assert ("stamp" in spec["columns"]["datetime"], "zone" in spec["columns"]["category"]) == (True, True)
    assert "already exists" in folder.refuse("init", folder.path / "first.csv", "--target", "churn")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--target", "churn", "--key", "plan"), "repeat an earlier row's key"),
        (("--target", "churn", "--time", "plan"), "neither a date nor a number"),
        (("--target", "churn", "--drop", "spent"), "Did you mean 'spend'"),
        (("--target", "plan", "--task", "regression"), "needs numbers"),
        (("--target", "plan", "--task", "binary"), "3 classes"),
        (("--target", "churn", "--positive", "maybe"), "the labels of 'churn' are"),
        (("--target", "id"), "too many to be classes"),
        (("--target", "age", "--task", "ranking"), "--group"),
        (("--target", "spent > 3"), "Did you mean 'spend'"),
    ],
)
def test_a_draft_that_cannot_be_right_is_refused(folder, options, message):
    assert message in folder.refuse("init", folder.write("first.csv", churners(100)), *options)
    assert not folder.project.spec_path.exists()


@pytest.mark.parametrize(("first", "kind"), [(45_000, "datetime"), (1, "number")])
def test_a_time_column_of_serial_days_holds_dates(folder, first, kind):
    file = folder.write("rows.csv", churners(100).assign(day=first + np.arange(100)))
    notes = folder.run("init", file, "--target", "churn", "--time", "day")["notes"]
    assert (folder.project.schema.types["day"], "read as dates" in str(notes)) == (kind, kind == "datetime")
