"""Reading rows from a source database. Every connection is read-only."""

import os
import sqlite3
from collections.abc import Generator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from regrow import sql
from regrow.errors import SpecError, TransientError
from regrow.spec.settings import Query, engine_of
from regrow.storage.project import Project
from regrow.system.spill import spilled
from regrow.tables import limits
from regrow.tables.io.parts import with_one_schema
from regrow.tables.parse.typed import column_of, flat_table
from regrow.tables.raw import RawTable

type Parts = Generator[pa.Table]

_FETCH_ROWS = 50_000
_CONNECT_SECONDS = 10
_FEWER = "Select fewer rows or columns."
# Databases write "never" as an infinite date, where files have the end of the calendar.
_ENDS = {"infinity": "9999-12-31", "-infinity": "0001-01-01"}
# DuckDB's types that Arrow would get wrong, or as bare bytes.
_LONG_INTEGERS = {"hugeint", "uhugeint", "bignum"}
_AS_TEXT = {*_LONG_INTEGERS, "bit", "time with time zone", "variant", "geometry"}
_ENDLESS = {"date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp with time zone"}


def run_query(project: Project, name: str, source: Query) -> pa.Table:
    """The query's rows. A database that is down or busy raises TransientError, a wrong query SpecError."""
    where = f"[databases.{name}]"
    with closing(_parts(project, source, where)) as parts:
        tables = spilled(limits.within_memory(parts, where, "disk", _FEWER), project.scratch)
    # In SQLite a column may change its type from row to row.
    joined = with_one_schema(lambda: (RawTable(table, where) for table in tables))
    return pa.concat_tables(part.cells for part in joined)


def _parts(project: Project, source: Query, where: str) -> Parts:
    engine = engine_of(source.url)
    if engine == "postgresql":
        return _from_postgresql(source, where)
    path = project.folder / Path(source.url.partition("://")[2].removeprefix("/")).expanduser()
    if not path.is_file():
        raise SpecError(f"{where} names {path}, which is not there. An absolute path takes four slashes.")
    return (_from_duckdb if engine == "duckdb" else _from_sqlite)(path, source.query, where)


def _from_duckdb(path: Path, query: str, where: str) -> Parts:
    try:
        with sql.confine(sql.connect(path, read_only=True)) as connection:
            if not sql.is_one_select(connection, query):
                raise SpecError(f"{where}: the query must be one SELECT statement.")
            yield from _fetch_arrow(connection, query, where)
    except (duckdb.Error, OSError, OverflowError) as error:  # Once rows flow, errors come through Arrow.
        raise _error(where, error, temporary="Could not set lock" in str(error)) from None


def _fetch_arrow(connection: sql.Connection, query: str, source: str) -> Parts:
    result = connection.sql(query)
    kinds = [given.id for given in result.types]
    selected = ", ".join(_for_arrow(f"#{index}", kind) for index, kind in enumerate(kinds, 1))
    reader = result.select(selected).to_arrow_reader(_FETCH_ROWS)

    def columns_of(part: pa.RecordBatch) -> list[pa.ChunkedArray]:
        return [
            column_of([cell and int(cell) for cell in column.to_pylist()])
            if kind in _LONG_INTEGERS
            else pa.chunked_array([column])
            for kind, column in zip(kinds, part.columns, strict=True)
        ]

    for part in chain([pa.RecordBatch.from_pylist([], reader.schema)], reader):
        yield flat_table(result.columns, columns_of(part), source)


def _for_arrow(column: str, kind: str) -> str:
    if kind in _ENDLESS:
        ends = " ".join(f"WHEN '{endless}' THEN '{day}'" for endless, day in _ENDS.items())
        return f"CASE {column} {ends} ELSE {column} END"
    return f"{column}::VARCHAR" if kind in _AS_TEXT else column


def _from_sqlite(path: Path, query: str, where: str) -> Parts:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            yield from _fetch(connection.execute(query), where)
    except sqlite3.Error as error:
        raise _error(where, error, temporary="locked" in str(error)) from None


def _from_postgresql(source: Query, where: str) -> Parts:
    import psycopg

    if source.password_env and source.password_env not in os.environ:
        raise SpecError(f"{where}: set the environment variable that password_env names to the password.")
    password = os.environ[source.password_env] if source.password_env else None
    try:
        with psycopg.connect(source.url, password=password, connect_timeout=_CONNECT_SECONDS) as connection:
            connection.read_only = True
            _fix_formats(connection)
            with connection.cursor("regrow") as cursor:  # a named cursor streams, and takes only a SELECT
                yield from _fetch(cursor.execute(source.query.encode()), where)
    except psycopg.Error as error:
        refused = any(word in str(error) for word in ("password", "authentication", "does not exist"))
        raise _error(
            where, error, temporary=isinstance(error, psycopg.OperationalError) and not refused
        ) from None


def _fix_formats(connection: Any) -> None:
    """Have PostgreSQL send values as psycopg reads them, whatever the server's or the role's settings."""
    import psycopg
    from psycopg.types.datetime import DateLoader, TimeLoader, TimestampLoader, TimestamptzLoader

    connection.execute(
        "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3"
    )
    if connection.info.encoding == "ascii":  # SQL_ASCII names no encoding, and text would come as bytes.
        connection.execute("SET LOCAL client_encoding = UTF8")

    def lenient(loader: Any, midnight: str) -> type:
        class Lenient(loader):
            def load(self, data: Any) -> Any:
                try:
                    return super().load(data)
                except psycopg.DataError:  # Python's calendar is shorter. The checks deal with the text.
                    text = bytes(data).decode()
                    return super().load((_ENDS[text] + midnight).encode()) if text in _ENDS else text

        return Lenient

    for name, loader, midnight in (
        ("date", DateLoader, ""),
        ("time", TimeLoader, ""),
        ("timestamp", TimestampLoader, " 00:00:00"),
        ("timestamptz", TimestamptzLoader, " 00:00:00+00"),
    ):
        connection.adapters.register_loader(name, lenient(loader, midnight))


def _fetch(cursor: Any, where: str) -> Parts:
    if not cursor.description:
        raise SpecError(f"{where}: the query must be one SELECT statement.")
    names = [column[0] for column in cursor.description]
    parts = (zip(*rows, strict=True) for rows in iter(lambda: cursor.fetchmany(_FETCH_ROWS), []))
    for part in chain([[()] * len(names)], parts):
        yield flat_table(names, list(map(column_of, part)), where)


def _error(where: str, error: Exception, *, temporary: bool) -> Exception:
    if temporary:
        return TransientError(f"{where} cannot be reached: {sql.first_line(error)}. Try again when it is up.")
    return SpecError(f"{where} failed: {sql.first_line(error)}. Check its url, query and password.")
