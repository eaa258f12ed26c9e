"""Opening the DuckDB store. One writer locks out every other process, so it is held only briefly."""

import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from regrow import sql
from regrow.errors import RegrowError, TransientError
from regrow.formats import STORE_FORMAT, require_format
from regrow.storage.project import Project
from regrow.storage.records import RESTORE_STORE, read_store_summary, require_store_unless_new, write_record
from regrow.system.files import PARTIAL, remove, replacing
from regrow.system.spill import spilled

log = logging.getLogger(__name__)

ROW_BITS = 32
"""A row's id is its batch shifted left by this much, plus its position in its file."""

_OTHER_PROGRAM_SECONDS = 600
_BYTES_PER_COLUMN, _ROWS_PER_THREAD = 8_000_000, 8192
_SHORT_CELL_BYTES = 32
_ROW_GROUP, _MAX_GROUP_BYTES = 122_880, 128 << 20
_TABLES = f"""
CREATE TABLE store AS SELECT {STORE_FORMAT} AS format, '' AS features_digest;
CREATE TABLE layouts (layout INTEGER, names VARCHAR[], types VARCHAR[]);
CREATE TABLE batches (
    batch INTEGER, source VARCHAR, stored_at TIMESTAMPTZ, layout INTEGER, conventions VARCHAR,
    labels_only BOOLEAN, rows BIGINT, offered BIGINT, completes BIGINT, retracted BOOLEAN
);
CREATE TABLE repeats (batch INTEGER, row_id BIGINT);
CREATE TABLE contents (
    batch INTEGER, source VARCHAR, rows BIGINT, raw UBIGINT, parsed UBIGINT, raw_but_last UBIGINT
);
CREATE TABLE files (source VARCHAR, size BIGINT, modified BIGINT, sha256 VARCHAR, refusal VARCHAR, rules VARCHAR);
CREATE TABLE quarantine (row_id BIGINT, reason VARCHAR, ragged BOOLEAN, release INTEGER);
CREATE TABLE forgotten (key_id UBIGINT);
"""


class Database:
    """The open store."""

    def __init__(self, connection: sql.Connection, project: Project) -> None:
        self.connection, self.project = connection, project

    def run(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.connection.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: object) -> Any:
        return self.run(query, *parameters)[0][0]

    def table(self, query: str, parameters: Sequence[object] | dict[str, object] | None = None) -> pa.Table:
        return self.connection.sql(query, params=parameters).to_arrow_table()

    def large_table(self, query: str) -> pa.Table:
        reader = self.connection.sql(query).to_arrow_reader(_ROW_GROUP)
        return pa.concat_tables(
            spilled(_tables(reader), self.project.scratch) or [reader.schema.empty_table()]
        )

    def last_batch(self) -> int:
        return self.value("SELECT coalesce(max(batch), 0) FROM batches")

    def lend(self, name: str, table: pa.Table) -> None:
        """Let queries read an Arrow table under this name."""
        self.connection.register(name, table)

    def limit_memory(self, columns: int) -> None:
        """For a pass over many rows. DuckDB keeps all that it reads and writes until it reaches its limit."""
        features = self.connection.table("features")
        texts = [
            f"stats({name})"
            for name, kind in zip(features.columns, features.types, strict=True)
            if kind == "VARCHAR"
        ]
        found = self.run(f"SELECT {', '.join(texts)} FROM features LIMIT 1") if texts else []
        longest_row = sum(stats.get("max_string_length", 0) for row in found for stats in row)
        per_thread = sql.THREAD_BYTES + _ROWS_PER_THREAD * longest_row
        needed = per_thread * max(sql.threads(), 2) + _BYTES_PER_COLUMN * columns
        self.run(f"SET memory_limit = '{min(needed, sql.max_memory())}B'")

    def allow_memory(self) -> None:
        """Raise the limit to its maximum. DuckDB fails if a few thousand long cells do not fit in it."""
        self.run(f"SET memory_limit = '{sql.max_memory()}B'")

    def insert(self, name: str, table: pa.Table) -> None:
        if table.nbytes > _SHORT_CELL_BYTES * len(table) * table.num_columns:
            self.allow_memory()
        self.lend("inserted", _by_row_group(table))
        self.run(f"INSERT INTO {name} SELECT * FROM inserted")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. An error must leave the `opened` block too: closing the store rolls it back."""
        self.run("BEGIN")
        yield
        self.run("COMMIT")


def _tables(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    try:
        yield from map(pa.table, reader)
    except OSError as error:  # what Arrow makes of DuckDB's errors
        raise duckdb.IOException(str(error)) from None


def _by_row_group(table: pa.Table) -> pa.Table | pa.RecordBatchReader:
    """DuckDB compresses on several threads only what comes to it in batches of its own size."""
    if len(table) < 2 * _ROW_GROUP or table.nbytes * _ROW_GROUP > _MAX_GROUP_BYTES * len(table):
        return table
    groups = (table.slice(start, _ROW_GROUP).combine_chunks() for start in range(0, len(table), _ROW_GROUP))
    return pa.RecordBatchReader.from_batches(
        table.schema, (batch for group in groups for batch in group.to_batches())
    )


@contextmanager
def opened(project: Project, *, read_only: bool = False) -> Iterator[Database]:
    path = project.store_path
    # DuckDB takes ? for the start of options and \\ for a separator, also in a path that it finds behind a link.
    if odd := re.search(r"[?\\\udc80-\udcff]", str(path)):
        raise RegrowError(
            f"DuckDB cannot keep a store in {str(project.folder)!a}, because of the {odd[0]!a} in that path. "
            "Rename the folder, or move the project."
        )
    with project.lock("store"), _explaining_errors(path):
        if not path.exists():
            _create(project)
        with _connect_when_free(path, read_only) as connection:
            database = Database(connection, project)
            require_format(_format(database), STORE_FORMAT, path)
            _require_last_batch(project, database)
            yield database


@contextmanager
def rewriting(database: Database, *, without: pa.Table) -> Iterator[None]:
    """Replace the open store by a copy without these row ids, which would stay readable in its free blocks.

    Within the block, queries go to the copy. Afterwards `database` can only be closed.
    """
    old = sql.quoted(database.value("SELECT current_database()"))
    database.run("CHECKPOINT")  # no log of the old file may be replayed on the new one
    database.lend("left_out", without)
    database.run("SET disabled_optimizers = 'join_order,build_side_probe_side'")  # rows keep their order
    tables = database.run(
        "SELECT table_name, bool_or(column_name = 'row_id') FROM duckdb_columns() "
        "WHERE database_name = current_database() AND NOT internal GROUP BY ALL"
    )
    with _replacing_store(database):
        database.run(f"COPY FROM DATABASE {old} TO new_store (SCHEMA)")
        for table, has_rows in tables:
            kept = "WHERE row_id NOT IN (FROM left_out)" * has_rows
            database.run(f"INSERT INTO {table} FROM {old}.main.{table} {kept}")
        yield


def _create(project: Project) -> None:
    require_store_unless_new(project)
    with sql.connect() as connection, _replacing_store(Database(connection, project)):
        connection.execute(_TABLES)
    write_record(project.forgotten_path, [])


@contextmanager
def _replacing_store(database: Database) -> Iterator[None]:
    """Send queries to a new file, which takes the store's place only once it has been read back whole.

    DuckDB's own checkpoint at closing can fail silently, and leaves the rows in a log under the file's old name.
    """
    project, path = database.project, database.project.store_path
    for leftover in path.parent.glob(f"{PARTIAL}*{path.name}*"):
        remove(leftover)
    home = sql.quoted(database.value("SELECT current_database()"))
    with replacing(path) as aside:
        log_path = aside.with_name(f"{aside.name}.wal")
        try:
            literal = str(aside).replace("'", "''")
            database.run(f"ATTACH '{literal}' AS new_store; USE new_store")
            yield
            written = _row_counts(database)
            database.run(f"CHECKPOINT new_store; USE {home}; DETACH new_store")
        finally:
            remove(log_path)
        with sql.connect(aside, read_only=True) as connection:
            if _row_counts(Database(connection, project)) != written:
                raise duckdb.IOException("a new copy of it was not written whole")


def _row_counts(database: Database) -> dict[str, int]:
    tables = database.run("SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()")
    return {table: database.value(f"SELECT count(*) FROM {table}") for (table,) in tables}


def _format(database: Database) -> int:
    try:
        return database.value("SELECT format FROM store")
    except duckdb.CatalogException:
        raise duckdb.IOException("it has none of regrow's tables") from None


def _require_last_batch(project: Project, database: Database) -> None:
    """DuckDB opens an old backup, or a file whose log is lost or cut, with no error."""
    last, counted = database.last_batch(), read_store_summary(project).last_batch
    if last < counted:
        raise RegrowError(
            f"The store {project.store_path} ends at batch {last}, but it had {counted}. Restore it from a later "
            f"backup, with its .wal file if it has one. Or delete {project.store_summary_path}, and ingest the "
            "later files again, in their order."
        )


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise RegrowError(
            f"The store {path} ran out of memory: {sql.first_line(error)}. Allow more memory, or split the file."
        ) from error
    except duckdb.ProgrammingError, duckdb.DataError, duckdb.InterruptException:
        raise  # not caused by the file
    except duckdb.Error as error:
        raise RegrowError(
            f"The store {path} cannot be used: {sql.first_line(error)}. If the disk is full, free some space and "
            f"run the command again; nothing that was stored is lost. If not, the file is damaged. {RESTORE_STORE}"
        ) from error


def _connect_when_free(path: Path, read_only: bool) -> sql.Connection:
    """regrow's own processes queue on the store lock; this waits for any other program."""
    for second in range(_OTHER_PROGRAM_SECONDS):
        try:
            return sql.connect(path, read_only=read_only)
        except duckdb.IOException as error:
            if "Could not set lock" not in str(error):
                raise
            if second == 0:
                log.info("Waiting for another program to close %s", path)
            time.sleep(1)
    raise TransientError(f"Another program keeps {path} open. Close it and run the command again.")
