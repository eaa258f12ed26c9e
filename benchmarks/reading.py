"""How long regrow takes to read a clean CSV file, beside DuckDB's own reader.

python benchmarks/reading.py DATA_FOLDER [--rows N] [--threads N]

Each Parquet file in the folder is repeated up to N rows and written as CSV. The readers take turns in one
process, and the best of three runs counts. DuckDB gives typed Arrow columns; so does regrow's "parse" run,
which reads, surveys and parses every column as scoring does. "read_table" also infers the types from whole
columns and builds a DataFrame, and stands beside DuckDB's DataFrame.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import duckdb
import pyarrow as pa

from regrow.tables.io.reading import read_raw, read_table, stream_raw
from regrow.tables.parse.columns import parse_column
from regrow.tables.parse.inference import infer_types

MOST_CELLS = 30_000_000


def write_csv(source: Path, target: Path, rows: int, database: duckdb.DuckDBPyConnection) -> int:
    table = read_raw(source).cells
    rows = min(rows, MOST_CELLS // table.num_columns)
    repeated = pa.concat_tables([table] * -(-rows // len(table)))[:rows]
    database.from_arrow(repeated).write_csv(str(target))
    return rows


def measure(path: Path, database: duckdb.DuckDBPyConnection, clock: Callable[[], float]) -> dict[str, float]:
    types = infer_types(read_raw(path))

    def parse() -> object:
        return [[parse_column(part, *column) for column in types.items()] for part in stream_raw(path)]

    readers: dict[str, Callable[[], object]] = {
        "DuckDB Arrow": lambda: database.read_csv(str(path)).to_arrow_table(),
        "parse": parse,
        "DuckDB frame": lambda: database.read_csv(str(path)).df(),
        "read_table": lambda: read_table(path),
    }
    best = dict.fromkeys(readers, float("inf"))
    for _ in range(3):
        for name, read in readers.items():
            start = clock()
            read()
            best[name] = min(best[name], clock() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=pa.cpu_count())
    parser.add_argument("--match", default="*", help="only the files whose names match this pattern")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    pa.set_cpu_count(arguments.threads)
    database = duckdb.connect(config={"threads": arguments.threads})
    clock = time.process_time if arguments.cpu else time.perf_counter

    print("| table | rows | DuckDB Arrow, s | parse, s | ratio | DuckDB frame, s | read_table, s | ratio |")
    print("| --- |" + " ---: |" * 7)
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "table.csv"
        for source in sorted(arguments.folder.rglob(f"{arguments.match}.parquet")):
            rows = write_csv(source, path, arguments.rows, database)
            arrow, parse, frame, table = measure(path, database, clock).values()
            ratios.append((parse / arrow, table / frame))
            print(
                f"| {source.stem} | {rows:,} | {arrow:.2f} | {parse:.2f} | {parse / arrow:.2f} "
                f"| {frame:.2f} | {table:.2f} | {table / frame:.2f} |",
                flush=True,
            )
    for name, each in zip(("parse", "read_table"), zip(*ratios, strict=True), strict=True):
        print(f"\n{name}: {statistics.geometric_mean(each):.2f}x DuckDB's time, at worst {max(each):.2f}x")


if __name__ == "__main__":
    main()
