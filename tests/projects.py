"""Small projects and tables for tests, driven as a user would drive them."""

import json
import os
import time

import numpy as np
import pandas as pd
import tomlkit
from click.testing import CliRunner

from regrow.cli.main import cli
from regrow.storage.project import Project


def customers(rows, *, start=0, seed=None):
    """An hourly table in which `churn` follows age, plan and spend, and `value` is a noisy sum of them."""
    random = np.random.default_rng(start if seed is None else seed)
    age, spend = random.integers(18, 80, rows), random.gamma(2, 30, rows).round(2)
    plan = random.choice(["basic", "silver", "gold"], rows)
    signal = (age - 50) / 12 + 1.5 * (plan == "basic") - spend / 40
    return pd.DataFrame(
        {
            "id": [f"c{number}" for number in range(start, start + rows)],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(start, start + rows), unit="h"),
            "age": age,
            "plan": plan,
            "spend": spend,
            "churn": np.where(signal + random.logistic(size=rows) > 0, "yes", "no"),
            "value": (10 * signal + random.normal(size=rows)).round(3),
        }
    )


def churners(rows, **options):
    return customers(rows, **options).drop(columns="value")


class Folder:
    """A project's folder."""

    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)

    @property
    def project(self):
        return Project(self.path)

    def write(self, name, content):
        """A frame or text as a file that is old enough for regrow not to wait for it to settle."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        elif path.suffix == ".parquet":
            content.to_parquet(path, index=False)
        else:
            content.to_csv(path, index=False)
        os.utime(path, (time.time() - 10,) * 2)
        return path

    def invoke(self, *arguments):
        arguments = [*map(str, arguments), "--project", str(self.path)]
        return CliRunner().invoke(cli, arguments, catch_exceptions=False)

    def run(self, *arguments):
        """The --json answer of a command that must succeed."""
        result = self.invoke(*arguments, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def refuse(self, *arguments):
        """The message of a command that must fail as the user's to fix."""
        result = self.invoke(*arguments)
        assert result.exit_code == 2, result.output
        assert "Traceback" not in result.output
        return result.stderr.partition("Error: ")[2]

    def edit(self, **settings):
        """Change regrow.toml. Tables are merged one level deep; None removes a key."""
        path = self.path / "regrow.toml"
        spec = tomlkit.parse(path.read_text()).unwrap()
        for name, value in settings.items():
            spec[name] = spec.get(name, {}) | value if isinstance(value, dict) else value
        path.write_text(tomlkit.dumps({name: value for name, value in spec.items() if value is not None}))

    def start(self, frame, *options, target="churn", name="first.csv", **settings):
        """Draft a spec that trains in a moment and builds no C library, and store the frame."""
        file = self.write(name, frame)
        self.run("init", file, "--target", target, *options)
        self.edit(sources=None, learn={"trials": 2, "threads": 1}, compile={"seconds": 0})
        self.edit(**settings)
        self.run("ingest", file)
        return self

    def ingest(self, name, content):
        return self.run("ingest", self.write(name, content))["ingested"][0]

    def query(self, sql="FROM rows"):
        answer = self.run("data", "query", sql)
        return pd.DataFrame(answer["rows"], columns=answer["columns"])
