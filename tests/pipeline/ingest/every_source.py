"""A random table with every type of column, and each source's natural way to hold it."""

import csv
import json
import random
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq

from tests.pipeline.ingest.postgres import PASSWORD

START = datetime(2024, 1, 1)
LABELS = ["NA", "007", "7", "1.10", "1.1", "Zürich", "東京", 'a "b", c;\nd', "Total", "yes", "Yes"]

# name: its type in the spec, its type in SQL, and a random value
COLUMNS = {
    "small": ("number", "INTEGER", lambda r: r.randint(-5, 3000)),
    "long": ("category", "BIGINT", lambda r: 2**62 + r.randrange(4)),
    "huge": ("category", "NUMERIC(38, 0)", lambda r: Decimal(10**30 + r.randrange(4))),
    "real": ("number", "FLOAT8", lambda r: r.choice([1.234, 1e-7, 2.5e20, -0.5, round(r.gauss(0, 9), 9)])),
    "money": ("number", "NUMERIC(8, 3)", lambda r: Decimal(r.randrange(1000, 999_999)).scaleb(-3)),
    "flag": ("boolean", "BOOLEAN", lambda r: r.random() < 0.5),
    "day": ("datetime", "DATE", lambda r: r.choice([date(9999, 12, 31), date(2024, r.randint(1, 12), 2)])),
    "moment": ("datetime", "TIMESTAMP", lambda r: START + timedelta(milliseconds=r.randrange(10**10))),
    "instant": ("datetime", "TIMESTAMPTZ", lambda r: _zoned(r.randrange(10**13), r.choice([-5, 0, 2]))),
    "clock": ("number", "TIME", lambda r: time(r.randrange(24), r.randrange(60), 7, r.choice([0, 500_000]))),
    "wait": ("number", "INTERVAL", lambda r: timedelta(seconds=r.randrange(1, 900_000) / 2)),
    "label": ("category", "TEXT", lambda r: r.choice(LABELS)),
    "uuid": ("category", "UUID", lambda r: uuid.UUID(int=r.randrange(4) << 100)),
    "bytes": ("category", "BYTEA", lambda r: r.choice([b"ab", b"\xff1", "é".encode()])),
    "list": ("category", "INTEGER[]", lambda r: [r.randrange(2), 5]),
    "object": ("category", "JSON", lambda r: {"a": r.choice(["x", "é"])}),
}


def _zoned(microseconds, hours):
    moment = (START + timedelta(microseconds=microseconds)).replace(tzinfo=UTC)
    return moment.astimezone(timezone(timedelta(hours=hours)))


def random_rows(seed, count):
    """A tenth of the cells are missing, and the second row has nothing but its key and target."""
    r = random.Random(seed)
    rows = []
    for number in range(count):
        row = {
            name: None if number == 1 or r.random() < 0.1 else made(r) for name, (*_, made) in COLUMNS.items()
        }
        signal = sum(sum(str(meaning(value)).encode()) % 7 for value in row.values())
        rows.append({"id": f"{number:04}", **row, "y": signal + 0.5})
    return rows


def meaning(value, kind=None):
    """What regrow should make of a value."""
    match value:
        case None:
            return None
        case datetime():
            return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        case date():
            return datetime.combine(value, time())
        case time():
            return (datetime.combine(START, value) - START).total_seconds()
        case timedelta():
            return value.total_seconds()
    return float(value) if kind in ("number", "boolean") else _text(value)


def _text(value):
    if isinstance(value, Decimal) and value < 1000 and value != int(value):
        # With three decimals in every cell, the decimal mark in [read] would rightly decide.
        return str(value).rstrip("0")
    if isinstance(value, list | dict):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _held(rows, is_native):
    """The header and the rows, with text for each value that the source has no type for."""
    cells = [[one if one is None or is_native(one) else _text(one) for one in row.values()] for row in rows]
    return [list(rows[0]), *cells]


def _arrow(rows):
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    return pa.table(columns)


def to_csv(rows, folder):
    with (folder / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(_held(rows, lambda _: False))
    return folder / "t.csv"


def to_parquet(rows, folder):
    pq.write_table(_arrow(rows), folder / "t.parquet")
    return folder / "t.parquet"


def to_xlsx(rows, folder):
    def is_native(value):
        if isinstance(value, int | Decimal):
            return value < 2**53
        return isinstance(value, float | date | time | timedelta) and not getattr(value, "tzinfo", None)

    workbook = openpyxl.Workbook()
    for row in _held(rows, is_native):
        workbook.active.append(row)
    workbook.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def to_json_lines(rows, folder):
    (folder / "t.jsonl").write_text("".join(json.dumps(row, default=_text) + "\n" for row in rows))
    return folder / "t.jsonl"


def to_polars(rows, _):
    in_utc = [row | {"instant": row["instant"] and row["instant"].astimezone(UTC)} for row in rows]
    columns = {name: [row[name] for row in in_utc] for name in rows[0]}
    return pl.DataFrame(columns).cast({"huge": pl.Int128, "label": pl.Categorical})


def _fill(connection, rows, mark, is_native, types=True):
    declared = {"id": "TEXT", **{name: given for name, (_, given, _) in COLUMNS.items()}, "y": "FLOAT8"}
    columns = ", ".join(f'"{name}" {given * types}' for name, given in declared.items())
    with closing(connection):
        connection.execute("DROP TABLE IF EXISTS t")
        connection.execute(f"CREATE TABLE t ({columns})")
        insert = f"INSERT INTO t VALUES ({', '.join([mark] * len(declared))})"
        connection.cursor().executemany(insert, _held(rows, is_native)[1:])
        connection.commit()
    return {"query": "SELECT * FROM t ORDER BY id"}


def to_duckdb(rows, folder):
    source = _fill(duckdb.connect(folder / "t.duckdb"), rows, "?", lambda value: not isinstance(value, dict))
    return source | {"url": "duckdb:///t.duckdb"}


def to_sqlite(rows, folder):
    connection = sqlite3.connect(folder / "t.db")
    source = _fill(connection, rows, "?", lambda value: isinstance(value, int | float | bytes), types=False)
    return source | {"url": "sqlite:///t.db"}


def to_postgresql(rows, url):
    source = _fill(
        psycopg.connect(url, password=PASSWORD), rows, "%s", lambda value: not isinstance(value, dict)
    )
    return source | {"url": url, "password_env": "CRM_PASSWORD"}


FILES = {"csv": to_csv, "parquet": to_parquet, "xlsx": to_xlsx, "json lines": to_json_lines}
FRAMES = {
    "pandas": lambda rows, _: pd.DataFrame(rows, dtype=object).astype({"long": "Int64"}).infer_objects(),
    "polars": to_polars,
    "arrow": lambda rows, _: _arrow(rows),
    "dicts": lambda rows, _: rows,
}
DATABASES = {"duckdb": to_duckdb, "sqlite": to_sqlite, "postgresql": to_postgresql}
