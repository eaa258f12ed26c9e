"""Reading rows from a source database. Every connection is read-only."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from regrow import sql
from regrow.errors import SpecError, TransientError
from regrow.spec.settings import Query
from regrow.spec.urls import engine_of
from regrow.storage.project import Project

_FETCH_ROWS = 50_000
_CONNECT_SECONDS = 10


def run_query(project: Project, name: str, source: Query) -> pa.Table:
    """The query's rows. A database that is down or busy raises TransientError, a wrong query SpecError."""
    where = f"[databases.{name}]"
    engine = engine_of(source.url)
    if engine == "postgresql":
        return _from_postgresql(source, where)
    path = project.folder / Path(source.url.partition("://")[2].removeprefix("/")).expanduser()
    if not path.is_file():
        raise SpecError(f"{where} names {path}, which is not there. An absolute path takes four slashes.")
    return (_from_duckdb if engine == "duckdb" else _from_sqlite)(path, source.query, where)


def _from_duckdb(path: Path, query: str, where: str) -> pa.Table:
    try:
        with sql.confine(sql.connect(path, read_only=True)) as connection:
            if not sql.is_one_select(connection, query):
                raise SpecError(f"{where}: the query must be one SELECT statement.")
            return connection.sql(query).to_arrow_table()
    except duckdb.Error as error:
        raise _fault(where, error, passing="Could not set lock" in str(error)) from None


def _from_sqlite(path: Path, query: str, where: str) -> pa.Table:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            return _fetch(connection.execute(query), where)
    except sqlite3.Error as error:
        raise _fault(where, error, passing="locked" in str(error)) from None


def _from_postgresql(source: Query, where: str) -> pa.Table:
    import psycopg

    if source.password_env and source.password_env not in os.environ:
        raise SpecError(f"{where}: set the environment variable that password_env names to the password.")
    password = os.environ[source.password_env] if source.password_env else None
    try:
        with psycopg.connect(source.url, password=password, connect_timeout=_CONNECT_SECONDS) as connection:
            connection.read_only = True
            with connection.cursor("regrow") as cursor:  # a named cursor streams, and takes only a SELECT
                return _fetch(cursor.execute(source.query.encode()), where)
    except psycopg.Error as error:
        refused = any(word in str(error) for word in ("password", "authentication", "does not exist"))
        raise _fault(
            where, error, passing=isinstance(error, psycopg.OperationalError) and not refused
        ) from None


def _fetch(cursor: Any, where: str) -> pa.Table:
    if cursor.description is None:
        raise SpecError(f"{where}: the query must be one SELECT statement.")
    names = [column[0] for column in cursor.description]
    chunks: list[list[pa.Array]] = [[] for _ in names]
    while rows := cursor.fetchmany(_FETCH_ROWS):
        for column, values in zip(chunks, zip(*rows, strict=True), strict=True):
            column.append(_array(values))
    return pa.table([_joined(column) for column in chunks], names=names)


def _array(values: tuple[object, ...]) -> pa.Array:
    """SQLite lets a column mix types, and Arrow has none for a UUID or JSON: those become text."""
    if {type(value).__name__ for value in values} - {"NoneType"} in _NATIVE:
        return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())


_NATIVE = [set(), *({name} for name in ("int", "float", "bool", "str", "date", "datetime"))]


def _joined(chunks: list[pa.Array]) -> pa.ChunkedArray:
    kinds = {chunk.type for chunk in chunks} - {pa.null()}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)


def _fault(where: str, error: Exception, *, passing: bool) -> Exception:
    if passing:
        return TransientError(f"{where} cannot be reached: {sql.first_line(error)}. Try again when it is up.")
    return SpecError(f"{where} failed: {sql.first_line(error)}. Check its url, query and password.")
