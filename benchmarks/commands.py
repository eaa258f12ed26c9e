"""The wall time of every command, as a whole process, and of every call of the API, on a small and a large table.

    python benchmarks/commands.py FOLDER [--rows 3000 1000000] [--table loans] [--budget 5] [--repeats 3]

The table is made up, and saved as CSV. A retrain builds no C library here, and its figure leaves out the time that
it spent learning, so what remains is overhead. The last lines time an empty Prefect flow with no server
running, and pandas, LightGBM or DuckDB where they can do part of a command's job.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import lightgbm as lgb
import pandas as pd
from made_up import TABLES, MadeUp

import regrow

Timings = Iterator[tuple[str, float]]

_NO_C_LIBRARY = "[compile]\nseconds = 0\n"
_EMPTY_FLOW = "import prefect; prefect.flow(lambda: None, name='empty')()"
_PEER_INGEST = "import duckdb, sys; duckdb.connect(sys.argv[2]).read_csv(sys.argv[1]).create('rows')"
_PEER_PREDICT = """
import lightgbm, pandas, sys
model = lightgbm.Booster(model_file=sys.argv[2])
pandas.Series(model.predict(pandas.read_csv(sys.argv[1])[model.feature_name()])).to_csv(sys.argv[3])
"""
_FORMATS = ("bundle", "lightgbm", "json", "pickle", "treelite", "c", "so")


def process_seconds(*arguments: object) -> float:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{arguments} failed:\n{done.stderr}")
    return time.perf_counter() - started


def call_seconds(call: Callable[[], object], repeat: int = 2) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeat))


def learning_seconds(project: Path) -> float:
    """Of the newest version."""
    version = json.loads((project / ".regrow/registry.json").read_text())["versions"][-1]["version"]
    metrics = json.loads((project / ".regrow/versions" / version / "metrics.json").read_text())
    return sum(metrics["learning"]["seconds_by_stage"].values())


def new_project(folder: Path) -> Path:
    folder.mkdir()
    (folder / "regrow.toml").write_text(_NO_C_LIBRARY)
    return folder


@contextmanager
def serving(project: Path) -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "regrow", "serve", str(project), "--port", str(port), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout and process.stdout.readline(), "regrow serve did not start"
            yield
        finally:
            process.terminate()


class Lifetime:
    """One project's life, from its first file on. Each step leaves what the next needs."""

    def __init__(self, folder: Path, table: MadeUp, rows: int, budget: float) -> None:
        self.table, self.budget, self.work = table, budget, folder / "work"
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir()
        self.project = new_project(self.work / "project")
        self.files = [
            table.write(self.work / f"{part}.csv", part * rows, (part + 1) * rows) for part in range(3)
        ]

    def command(self, title: str, *arguments: object, project: Path | None = None) -> tuple[str, float]:
        words = arguments or title.split()
        return title, process_seconds("-m", "regrow", *words, "--project", project or self.project)

    def retrain(self, title: str, *arguments: object, project: Path | None = None) -> tuple[str, float]:
        _, seconds = self.command(title, "train", *arguments, "--budget", self.budget, project=project)
        return title, seconds - learning_seconds(project or self.project)

    def training(self) -> Timings:
        (first, second, _), options = self.files, self.table.options
        yield self.command("init", "init", first, *options, project=self.work / "drafted")
        yield self.command("ingest, first file", "ingest", first, project=self.work / "drafted")
        yield self.retrain("train, first file", first, *options)
        yield self.retrain("train, next file", second)
        yield self.command("train, nothing new", "train")
        started = time.perf_counter()
        with serving(self.project):
            yield "serve, until ready", time.perf_counter() - started
            served = new_project(self.work / "served")
            yield self.retrain("train under serve, first file", first, *options, project=served)
            yield self.retrain("train under serve, next file", second, project=served)

    def using(self) -> Timings:
        third, out = self.files[2], self.work / "out.csv"
        yield self.command("promote", "promote", "v2" if regrow.load(self.project).version == "v1" else "v1")
        yield self.command("predict", "predict", third, "-o", out)
        yield self.command("ingest, next file", "ingest", third)
        for title in ("--help", "completion bash"):
            yield title, process_seconds("-m", "regrow", *title.split())
        for title in ("status", "monitor", "report", "pin", "unpin"):
            yield self.command(title)
        yield self.command("report --data", "report", "--data", third)
        yield self.command("report --tree", "report", "--tree", 1, "-o", self.work / "tree.svg")
        yield self.command("report --full", "report", "--full")
        yield self.command("backtest, with its budget", "backtest", "--budget", self.budget)
        for form in _FORMATS:
            yield self.command(f"export {form}", "export", "--format", form, "-o", self.work / f"as.{form}")

    def upkeep(self) -> Timings:
        for title in ("data batches", "data quarantine", "data trials", "data importances"):
            yield self.command(title)
        for title in ("data out-of-fold", "data snapshot"):
            yield self.command(title, *title.split(), "-o", self.work / "out.parquet")
        yield self.command("data query", "data", "query", "SELECT count(*) FROM rows")
        yield self.command("data retract", "data", "retract", 3)
        if key := self.table.roles.get("key"):
            yield self.command("data forget", "data", "forget", pd.read_csv(self.files[0], nrows=1)[key][0])
        until = pd.read_csv(self.files[0], nrows=1).get(self.table.roles.get("time"), ["2020-01-01"])[0]
        yield self.command("adopt", "adopt", self.work / "plain.txt", "--trained-until", until)
        yield self.command("rollback")
        yield self.command("prune", "prune", "--keep", 1)

    def calls(self) -> Timings:
        third, roles = self.files[2], self.table.roles
        frame, model = regrow.read_table(third), regrow.load(self.project)
        matrix, row = model.encode(frame), frame.iloc[0].to_dict()
        forest = regrow.Forest.from_lightgbm(model.booster)
        calls = {
            "regrow.load": partial(regrow.load, self.project),
            "regrow.read_table": partial(regrow.read_table, third),
            "model.predict": partial(model.predict, frame),
            "model.predict, one row": partial(model.predict, row),
            "model.encode": partial(model.encode, frame),
            "model.explain, 1,000 rows": partial(model.explain, frame[:1000]),
            "Forest.from_lightgbm": partial(regrow.Forest.from_lightgbm, model.booster),
            "forest.predict": partial(forest.predict, matrix),
            "peer: pandas.read_csv": partial(pd.read_csv, third),
            "peer: Booster.predict": partial(model.booster.predict, matrix),
        }
        if model.task != "regression":
            calls["model.predict_proba"] = partial(model.predict_proba, frame)
        for title, call in calls.items():
            yield title, call_seconds(call)

        project = new_project(self.work / "from_python")
        seconds = call_seconds(partial(regrow.train, frame, project=project, budget=self.budget, **roles), 1)
        yield "regrow.train", seconds - learning_seconds(project)
        features, labels = frame.drop(columns=list(roles.values())), frame[roles["target"]].astype(float)
        for estimator, target, more in (
            (regrow.Classifier, labels > labels.mean(), {}),
            (regrow.Regressor, labels, {}),
            (regrow.Ranker, (labels > labels.mean()).astype(int), {"groups": frame.index // 20}),
        ):
            fit = partial(estimator(budget=self.budget).fit, features, target, **more)
            yield f"{estimator.__name__}.fit, with its budget", call_seconds(fit, 1)

    def peers(self) -> Timings:
        """Default LightGBM on the numeric columns alone, which spares the peer all encoding."""
        frame, target, plain = pd.read_csv(self.files[0]), self.table.roles["target"], self.work / "plain.txt"
        numbers = frame.drop(columns=list(self.table.roles.values())).select_dtypes("number")
        params = {"objective": "binary" if frame[target].nunique() == 2 else "regression", "verbose": -1}
        lgb.train(params, lgb.Dataset(numbers, frame[target])).save_model(plain)
        third = self.files[2]
        yield "peer: an empty Prefect flow", process_seconds("-c", _EMPTY_FLOW)
        yield (
            "peer: a scoring script",
            process_seconds("-c", _PEER_PREDICT, third, plain, self.work / "peer.csv"),
        )
        yield "peer: DuckDB's import", process_seconds("-c", _PEER_INGEST, third, self.work / "peer.duckdb")

    def timings(self) -> Timings:
        for steps in (self.peers, self.training, self.using, self.upkeep, self.calls):
            for title, seconds in steps():
                print(f"{seconds:8.3f} s  {title}", file=sys.stderr, flush=True)
                yield title, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the tables and projects")
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[3000, 1_000_000], help="in each of three files"
    )
    parser.add_argument("--table", choices=TABLES, default="loans")
    parser.add_argument("--budget", type=float, default=5)
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    options = parser.parse_args()
    folder = options.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    os.environ |= {"REGROW_HOME": str(folder / "home"), "PREFECT_HOME": str(folder / "prefect")}
    os.environ |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}

    # The first use sets up Prefect's database and compiles the kernels.
    shutil.rmtree(folder / "demo", ignore_errors=True)
    demo = process_seconds("-m", "regrow", "demo", "--budget", 1, "--project", folder / "demo")
    print(f"demo, with a budget of 1 s: {demo:.1f} s")
    process_seconds("-c", _EMPTY_FLOW)
    times = {}
    for rows in options.rows:
        runs = (Lifetime(folder, TABLES[options.table], rows, options.budget) for _ in range(options.repeats))
        times[f"{rows:,} rows"] = pd.DataFrame([dict(run.timings()) for run in runs]).median()
    table = pd.DataFrame(times).sort_index(key=lambda titles: titles.str.startswith("peer"), kind="stable")
    print(table.to_string(float_format="{:.3g} s".format))


if __name__ == "__main__":
    main()
