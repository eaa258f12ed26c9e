"""Time and peak memory of `regrow train` and `regrow predict` on large tables, and ingest into a long history.

    python benchmarks/scale.py FOLDER [--rows 1000000 10000000] [--table orders] [--format parquet] [--budget 60]
    python benchmarks/scale.py FOLDER --batches 1000

The tables are made up. "orders" has an id, a time, four categories, nine numbers and a label. "numbers" has 20
columns of random doubles, which nothing can pack. Memory is the peak of the summed proportional set sizes of
the command's process tree, Prefect's server included, read from Linux's /proc.
"""

import argparse
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from made_up import TABLES


def tree_bytes(pid: int) -> int:
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]) * 1024
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
        return own + sum(tree_bytes(int(child)) for child in children.split())
    return 0


def measure(title: str, *arguments: object) -> None:
    """Prints each line of progress with the time and the peak memory since the line before."""
    command, started = [sys.executable, "-m", "regrow", *map(str, arguments)], time.perf_counter()
    peaks = [0]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:

        def watch() -> None:
            while process.poll() is None:
                now = tree_bytes(process.pid)
                peaks[-1] = max(peaks[-1], now)
                time.sleep(0.25)

        threading.Thread(target=watch, daemon=True).start()
        assert process.stdout
        for line in process.stdout:
            print(
                f"  {time.perf_counter() - started:6.1f} s {peaks[-1] / 2**30:5.2f} GiB  {line.rstrip()[:110]}",
                flush=True,
            )
            peaks.append(0)
    if process.returncode:
        sys.exit(f"{title} failed.")
    print(f"{title}: {time.perf_counter() - started:.1f} s, {max(peaks) / 2**30:.2f} GiB\n", flush=True)


def large_table(folder: Path, table: str, rows: int, form: str, budget: float) -> None:
    file, project = TABLES[table].write(folder / f"{table}-{rows}.{form}", 0, rows), folder / "project"
    start = TABLES[table].options
    shutil.rmtree(project, ignore_errors=True)
    measure(f"train, {rows:,} rows", "train", file, *start, "--budget", budget, "--project", project)
    measure(f"predict, {rows:,} rows", "predict", file, "-o", folder / f"scores.{form}", "--project", project)


def long_history(folder: Path, batches: int, rows: int = 5000) -> None:
    from regrow.pipeline.ingest.intake import ingest
    from regrow.storage.project import Project

    project = folder / "history"
    shutil.rmtree(project, ignore_errors=True)
    for day in range(batches + 1):
        file = TABLES["orders"].write(folder / f"day{day}.parquet", day * rows, (day + 1) * rows)
        if day == 0:
            measure("init", "init", file, *TABLES["orders"].options, "--project", project)
        if day in (0, 1, batches):
            measure(f"ingest into {day:,} batches", "ingest", file, "--project", project)
        else:
            ingest(Project(project), [file])
        file.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the tables and projects")
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--table", choices=TABLES, default="orders")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--batches", type=int, help="time an ingest into this many batches instead")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.environ["REGROW_HOME"] = str(options.folder.absolute() / "home")
    if options.batches:
        long_history(options.folder, options.batches)
    for rows in [] if options.batches else options.rows:
        large_table(options.folder, options.table, rows, options.format, options.budget)


if __name__ == "__main__":
    main()
