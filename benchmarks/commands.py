"""Whole-process wall time of every command, and of the API's calls, on a small and a large made-up table.

python benchmarks/commands.py FOLDER [--rows 2000 1000000]

`train` runs for one trial and builds no C library, so its time is nearly all overhead. Beside it stands an
empty Prefect flow with no server running.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from scale import START, write_table

import regrow

_OUTLINE = "[learn]\ntrials = 1\nparams = { num_iterations = 50 }\n\n[compile]\nseconds = 0\n"
_EMPTY_FLOW = "import prefect; prefect.flow(lambda: None, name='empty')()"
Timings = Iterator[tuple[str, float]]


def seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def commands(folder: Path, rows: int) -> Timings:
    project = folder / "project"
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()
    (project / "regrow.toml").write_text(_OUTLINE)
    first, second, third = (
        write_table(folder / f"{rows}-{part}.csv", part * rows, (part + 1) * rows) for part in range(3)
    )

    def timed(title: str, *arguments: object) -> tuple[str, float]:
        return title, seconds("-m", "regrow", *(arguments or title.split()), "--project", project)

    yield timed("train, first", "train", first, *START)
    serve = [sys.executable, "-m", "regrow", "serve", str(project), "--port", "4299", "--json"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as serving:
        assert serving.stdout and serving.stdout.readline()
        yield timed("train, next file, with serve running", "train", second)
        serving.terminate()
    yield timed("train, nothing new", "train")
    yield timed("ingest", "ingest", third)
    yield timed("predict", "predict", third, "-o", folder / "scores.csv")
    yield timed("export", "export", "-o", folder / "bundle")
    yield timed("data query", "data", "query", "SELECT count(*) FROM rows")
    yield timed("status --help")
    for title in ("status", "report", "monitor", "data batches", "data retract 3", "pin", "prune"):
        yield timed(title)

    frame, model = regrow.read_table(third), regrow.load(project)
    calls = {
        "regrow.load": lambda: regrow.load(project),
        "regrow.read_table": lambda: regrow.read_table(third),
        "model.predict": lambda: model.predict(frame),
        "model.explain, 1,000 rows": lambda: model.explain(frame[:1000]),
    }
    for title, call in calls.items():
        yield title, min(timeit.repeat(call, number=1, repeat=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the tables and projects")
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 1_000_000])
    options = parser.parse_args()
    folder = options.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    os.environ |= {"REGROW_HOME": str(folder / "home"), "PREFECT_HOME": str(folder / "prefect")}
    os.environ |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    next(commands(folder, 500))  # the first use sets up Prefect's database and compiles the kernels
    print(f"An empty Prefect flow: {min(seconds('-c', _EMPTY_FLOW) for _ in range(2)):.2f} s", flush=True)
    times = pd.DataFrame({f"{rows:,} rows": dict(commands(folder, rows)) for rows in options.rows})
    print(times.to_string(float_format="{:.2f} s".format))


if __name__ == "__main__":
    main()
