"""The manual's examples run, its links work, and it covers every command and setting."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from msgspec import inspect

from regrow.cli.demo import _write_months
from regrow.cli.main import cli
from regrow.sample.made_up import sales, write_tables
from regrow.spec.loading import _keys, convert
from regrow.spec.resolving import resolve
from regrow.spec.settings import Spec
from tests.projects import Folder

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "examples/README.md",
    *sorted(ROOT.glob("docs/*.md")),
]
COLUMNS = {
    "number": ["y", "spend", "visits", "debt", "income", "order_id", "temperature"],
    "category": ["origin"],
    "datetime": ["placed", "departure"],
}
BASE = {"target": "y", "task": "binary", "classes": [0, 1], "positive": 1, "columns": COLUMNS}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_specs_are_valid_and_links_lead_somewhere(page):
    for block in blocks(page, "toml"):
        assert resolve(convert(BASE | tomllib.loads(block), Spec)).features
    for path, anchor in re.findall(
        r"\]\((?!https:)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings
            ], path


def test_every_command_option_and_setting_is_documented():
    manual = "\n".join(page.read_text() for page in PAGES)
    commands = [*cli.commands.values(), *cli.commands["data"].commands.values()]
    options = [
        option.opts for command in commands for option in command.params if option.opts[0].startswith("-")
    ]
    settings = [path.rpartition(".")[2] for path, _ in _keys(inspect.type_info(Spec))]
    assert [names for names in options if not any(name in manual for name in names)] == []
    names = [*settings, *(command.name for command in commands)]
    assert [name for name in names if not re.search(rf"[`\[. \n]{name}[` \].]", manual)] == []


def test_the_tutorial_runs(tmp_path, prefect):
    _write_months(tmp_path / "regrow-demo")
    # With no compiler the C library is skipped, which other tests build.
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "CC": "none"}
    script = "".join(blocks("tutorial.md", "sh"))
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "late/scores.parquet").exists()


def run_lines(lines, folder):
    """bash expands each line's words, but regrow runs in this process, which has its imports already."""
    for line in lines:
        if "rollback" in line:
            folder.invoke("promote", "v2")  # in case the gate was undecided
        script = "regrow() { printf '%s\\n' \"$@\"; }; " + line
        if words := subprocess.check_output(["bash", "-ec", script], text=True).splitlines():
            result = folder.invoke(*words)
            assert result.exit_code == 0, result.output
    return result.stdout


def test_the_recipes_run(tmp_path, monkeypatch, prefect):
    for month in _write_months(tmp_path / "regrow-demo"):
        header, *rows = month.read_text().splitlines(keepends=True)
        Folder(month.parent).write(month.name, "".join([header, *rows[::5]]))
    enter, train, *recipes = "".join(blocks("recipes.md", "sh")).splitlines()
    folder = Folder(tmp_path / enter.split()[-1])
    monkeypatch.chdir(folder.path)
    monkeypatch.setenv("CC", "none")
    run_lines([train], folder)
    for block in blocks("recipes.md", "toml"):
        folder.edit(**tomllib.loads(block))
    assert run_lines(recipes, folder).split()[-1].startswith("240")
    status = folder.run("status")
    assert (status["champion"], list(status["schedule"])) == ("v1", ["retrain", "score"])
    assert list(folder.path.glob("scores-2*.csv"))


def test_the_recipes_with_history_run(tmp_path, monkeypatch, prefect):
    write_tables(tmp_path / "regrow-demo/tables")
    for path in tmp_path.glob("*/*/*.csv"):
        os.utime(path, (0, 0))  # so that regrow need not wait for it to settle
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", "none")
    said = ""
    for line in "".join(blocks("history-recipes.md", "sh")).splitlines():
        if line.startswith("regrow"):
            result = CliRunner().invoke(cli, shlex.split(line)[1:], catch_exceptions=False)
            assert result.exit_code == 0, result.output
            said += result.output
        else:
            subprocess.run(["bash", "-ec", line], check=True)
    assert said.count("history features were kept") == 3
    assert "Warning" not in said
    assert "rows scored by v1" in said
    forecast = pd.read_csv("forecast.csv")["prediction"]
    assert np.abs(forecast / sales()["units"][-len(forecast) :].to_numpy() - 1).mean() < 0.2


def test_the_python_examples_run(tmp_path, monkeypatch, prefect, capsys):
    _write_months(tmp_path / "regrow-demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", "none")
    (tmp_path / "examples.py").write_text("".join(blocks("api.md", "python")))
    runpy.run_path("examples.py")
    assert capsys.readouterr().out.startswith("promoted")


@pytest.mark.parametrize(
    ("example", "file"),
    [
        ("caravan", "caravan.csv"),
        ("flights", "flights_10k.csv"),
        ("used_cars", "used_cars.csv"),
        ("league", "league.csv"),
        ("rank", "rank.csv.gz"),
    ],
)
@pytest.mark.slow_after_first
def test_the_example_specs_train(example, file, shared_data, tmp_path, prefect):
    folder, spec = Folder(tmp_path), (ROOT / "examples" / example / "regrow.toml").read_text()
    folder.write("regrow.toml", f"{spec}trials = 1\n\n[compile]\nseconds = 0\n")
    assert folder.run("train", shared_data / "seeds" / file)["decision"] == "promoted"
