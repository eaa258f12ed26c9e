"""What people get wrong, and whether the answer tells them what to do."""

import json
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from itertools import takewhile

import pytest
from click.testing import CliRunner

import regrow
from regrow.cli.data import data
from regrow.cli.main import cli
from regrow.spec.serving import ScheduleSettings
from tests.projects import Folder, churners, customers


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("score new.csv", "`regrow predict`"),
        ("retract 3", "`regrow data retract`"),
        ("--project=churn status", "--project goes after the command"),
        ("predict new.csv", "regrow predict new.csv -o scores.csv"),
        ("train rows.csv churn", "--target churn"),
        ("train --budget 5m", "Five minutes is 300"),
        ("backtest --budget nan", "seconds above 0"),
    ],
)
def test_a_wrong_command_line_is_shown_the_right_one(line, said):
    result = CliRunner().invoke(cli, line)
    assert result.exit_code == 2
    assert said in result.stderr


def test_a_wrong_command_line_still_answers_in_json():
    assert "--output" in json.loads(CliRunner().invoke(cli, "predict new.csv --json").stdout)["error"]


def test_help_is_a_command_too_and_its_examples_parse():
    assert "regrow data retract 3" in CliRunner().invoke(cli, "help data retract").stdout
    commands = [one for one in [*cli.commands.values(), *data.commands.values()] if one is not data]
    for line in "&&".join(example for one in commands for example in one.examples).split("&&"):
        words = list(takewhile(lambda word: word[0] != ">", shlex.split(line, comments=True)))[1:]
        group, (name, *arguments) = (data, words[1:]) if words[0] == "data" else (cli, words)
        assert group.commands[name].make_context(name, arguments).args == []


def test_the_wrong_folder_points_to_the_right_one(drafted):
    below = Folder(drafted.path / "below")
    hint = f"There is a project in {drafted.path}:"
    assert hint in below.refuse("status")
    assert hint in below.refuse("train", drafted.path / "first.csv")
    assert hint in Folder(drafted.path.parent).refuse("status")


def test_a_mistyped_file_and_a_renamed_column_are_named(drafted):
    assert "Did you mean 'first.csv'?" in drafted.refuse("ingest", drafted.path / "frist.csv")
    renamed = drafted.write("next.csv", churners(50, start=200).rename(columns={"age": "years"}))
    assert "renamed (new here: 'years')" in drafted.refuse("ingest", renamed)


@pytest.mark.parametrize(
    ("options", "is_said"), [([], True), (["--time", "day"], False), (["--drop", "day"], False)]
)
def test_a_random_split_that_flatters_is_pointed_out(folder, options, is_said):
    rows = customers(600).drop(columns="churn")
    file = folder.write("rows.csv", rows.assign(value=rows["value"] + rows.index / 5))
    assert (
        "A random split flatters" in str(folder.run("init", file, "--target", "value", *options)["worries"])
    ) == is_said
    assert 'time = "day"' in folder.project.spec_text


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ('retrain = "0 3 * *"', "not a cron line"),
        ("retrain = 0 3 * * *", "Put text in quotes"),
        ("time_zone = UTC", "Put text in quotes"),
        ("[schedule]", "already in the file"),
        ('score = "a"\nscore = "b"', "already set above"),
    ],
)
def test_status_tells_of_a_spec_that_cannot_be_read(listed, lines, said):
    listed.write("regrow.toml", listed.project.spec_text.replace("# retrain =", f"{lines}\n#"))
    status = listed.run("status")
    assert status["champion"] == "v2"
    assert [said in alert for alert in status["alerts"]] == [True]


def test_status_shows_the_schedule_with_no_heavy_import(listed):
    listed.edit(schedule={"retrain": "0 3 * * *", "time_zone": "Europe/Paris"})
    script = """
import sys
from regrow.cli.main import cli
for command in ("--help", "status"):
    cli([command], standalone_mode=False)
sys.exit(", ".join({"numpy", "pyarrow", "pandas", "duckdb", "prefect", "rich"} & set(sys.modules)) or None)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=listed.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert 'retrain "0 3 * * *" (Europe/Paris)' in done.stdout


def test_the_next_run_is_due_on_the_schedules_own_clock():
    schedule = ScheduleSettings(retrain="0 3 * * *", time_zone="Asia/Tokyo")
    assert schedule.next_due("retrain", datetime(2025, 1, 1, tzinfo=UTC)) == datetime(
        2025, 1, 1, 18, tzinfo=UTC
    )


@pytest.mark.slow
def test_a_first_model_says_what_is_next_and_a_skip_says_why(folder, prefect, tmp_path):
    folder.start(churners(300), "--key", "id", sources=["incoming/*.csv"])
    assert f"`regrow report --project {folder.path}`" in folder.invoke("train").stdout
    folder.write("incoming/open.csv", churners(20, start=300).drop(columns="churn"))
    assert "(looked in incoming/*.csv; 20 new rows have no label yet)" in folder.run("train")["reason"]

    assert folder.run("export", "-o", tmp_path / "model.txt")["format"] == "lightgbm"
    assert folder.run("export", "--format", "bundle", "-o", tmp_path / "b.txt")["format"] == "bundle"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"budgt": 3}, "Did you mean 'budget'"),
        ({"budget": "3s"}, "number of seconds"),
        ({"threads": 1.5}, "whole number"),
        ({"target": churners(5).churn}, "name of a column"),
    ],
)
def test_slips_in_python(folder, arguments, said):
    with pytest.raises(regrow.SpecError, match=said):
        regrow.train(churners(5), project=folder.path, **{"target": "churn", **arguments})


def test_load_takes_no_file(folder):
    with pytest.raises(regrow.SpecError, match="takes the folder"):
        regrow.load(folder.write("model.txt", "tree"))
