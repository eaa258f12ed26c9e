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

import duckdb

_ORDERS = """
WITH drawn AS (
    SELECT i AS id, TIMESTAMP '2020-01-01' + to_seconds(i * 10) AS placed,
           'shop ' || floor(2000 * random() ** 2)::INT AS shop, 'region ' || floor(30 * random())::INT AS region,
           ['web', 'app', 'phone'][1 + floor(3 * random())::INT] AS channel,
           CASE WHEN random() < 0.9 THEN 'plan ' || floor(6 * random())::INT END AS plan,
           18 + floor(70 * random())::INT AS age, floor(20 * random() ** 3)::INT AS visits,
           floor(3000 * random())::INT AS days, (random() < 0.3)::INT AS member,
           round(500 * random() ** 2, 2) AS spend, round(random(), 3) AS discount, random() AS affinity,
           CASE WHEN random() < 0.8 THEN round(100 * random(), 1) END AS distance, round(9 * random(), 2) AS weight
    FROM range($first, $last) numbers(i)
)
SELECT *, random() < 1 / (1 + exp(2 - spend / 200 + visits / 6 - affinity * (channel = 'app')::INT
                                  - hash(shop) % 10 / 9 + sin(age / 9))) AS returned
FROM drawn
"""
_NUMBERS = f"""
WITH drawn AS (SELECT {", ".join(f"random() AS x{place}" for place in range(19))} FROM range($first, $last))
SELECT *, x0 * x1 + sin(9 * x2) + (x3 > x4)::INT + random() AS y FROM drawn
"""
START = ["--target", "returned", "--key", "id", "--time", "placed"]
TABLES = {"orders": (_ORDERS, START), "numbers": (_NUMBERS, ["--target", "y"])}


def write_table(path: Path, first: int, last: int, table: str = "orders") -> Path:
    if not path.exists():
        query = TABLES[table][0].replace("$first", str(first)).replace("$last", str(last))
        with duckdb.connect() as connection:
            connection.execute("SET enable_progress_bar = false")
            rows = connection.sql(query)
            (rows.write_csv if path.suffix == ".csv" else rows.write_parquet)(str(path))
        os.utime(path, (0, 0))  # regrow waits for a fresh file to settle
    return path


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
    file, project = write_table(folder / f"{table}-{rows}.{form}", 0, rows, table), folder / "project"
    start = TABLES[table][1]
    shutil.rmtree(project, ignore_errors=True)
    measure(f"train, {rows:,} rows", "train", file, *start, "--budget", budget, "--project", project)
    measure(f"predict, {rows:,} rows", "predict", file, "-o", folder / f"scores.{form}", "--project", project)


def long_history(folder: Path, batches: int, rows: int = 5000) -> None:
    from regrow.storage.intake import ingest
    from regrow.storage.project import Project

    project = folder / "history"
    shutil.rmtree(project, ignore_errors=True)
    for day in range(batches + 1):
        file = write_table(folder / f"day{day}.parquet", day * rows, (day + 1) * rows)
        if day == 0:
            measure("init", "init", file, *START, "--project", project)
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
