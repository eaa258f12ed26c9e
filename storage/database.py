"""Opening the DuckDB store. One writer locks out every other process, so it is held only briefly."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from regrow import sql
from regrow.errors import RegrowError, TransientError
from regrow.files import remove_partial, replacing
from regrow.formats import STORE_FORMAT, require_format
from regrow.memory import GIB, total_memory
from regrow.spill import spilled
from regrow.storage.project import Project
from regrow.threads import default_threads

log = logging.getLogger(__name__)

ROW_BITS = 32
"""A row's id is its batch shifted left by this much, plus its position in its file."""

_OTHER_PROGRAM_SECONDS = 600
_MEGABYTES_A_THREAD, _MEGABYTES_A_COLUMN = 250, 8
_SHORT_CELL_BYTES = 32
_ROW_GROUP, _MOST_GROUP_BYTES = 122_880, 128 << 20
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

    def __init__(self, connection: sql.Connection) -> None:
        self.connection = connection

    def run(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.connection.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: object) -> Any:
        return self.run(query, *parameters)[0][0]

    def table(self, query: str, parameters: Sequence[object] | None = None) -> pa.Table:
        return self.connection.sql(query, params=parameters).to_arrow_table()

    def large_table(self, query: str) -> pa.Table:
        reader = self.connection.sql(query).to_arrow_reader(_ROW_GROUP)
        return pa.concat_tables(spilled(map(pa.table, reader)) or [reader.schema.empty_table()])

    def lend(self, name: str, table: pa.Table) -> None:
        """Let queries read an Arrow table under this name."""
        self.connection.register(name, table)

    def limit_memory(self, columns: int) -> None:
        """For work on short cells. DuckDB keeps all that it reads and writes until it reaches its limit."""
        megabytes = _MEGABYTES_A_THREAD * max(default_threads(), 2) + _MEGABYTES_A_COLUMN * columns
        self.run(f"SET memory_limit = '{megabytes}MB'")

    def allow_memory(self) -> None:
        """For any work: DuckDB fails if a few thousand long cells do not fit within its limit."""
        self.run(f"SET memory_limit = '{max(total_memory() // 3, GIB)}B'")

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


def _by_row_group(table: pa.Table) -> pa.Table | pa.RecordBatchReader:
    """DuckDB compresses on several threads only what comes to it in batches of its own size."""
    if len(table) < 2 * _ROW_GROUP or table.nbytes * _ROW_GROUP > _MOST_GROUP_BYTES * len(table):
        return table
    groups = (table.slice(start, _ROW_GROUP).combine_chunks() for start in range(0, len(table), _ROW_GROUP))
    return pa.RecordBatchReader.from_batches(
        table.schema, (one for group in groups for one in group.to_batches())
    )


@contextmanager
def opened(project: Project, *, read_only: bool = False) -> Iterator[Database]:
    with project.lock("store"):
        path = project.store_path
        try:
            if not path.exists():
                with replacing(path) as aside, sql.connect(aside) as connection:
                    connection.execute(_TABLES)
            with _connect_when_free(path, read_only) as connection:
                database = Database(connection)
                database.allow_memory()
                require_format(database.value("SELECT format FROM store"), STORE_FORMAT, path)
                yield database
        except (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
            raise RegrowError(
                f"The store {path} cannot be used: {sql.first_line(error)}. If the disk is full, free some "
                "space and run the command again; if the file is damaged, restore it from a backup."
            ) from error


def rewrite(project: Project) -> None:
    """Copy the store to a new file, since deleted rows stay readable in the free blocks of the old one."""
    with project.lock("store"):
        remove_partial(project.state)
        with _connect_when_free(project.store_path, read_only=False) as connection:
            connection.execute("CHECKPOINT")  # no log of the old file may be replayed on the new one
        with replacing(project.store_path) as aside, sql.connect() as connection:
            for alias, path in (("old", project.store_path), ("new", aside)):
                literal = str(path).replace("'", "''")
                connection.execute(f"ATTACH '{literal}' AS {alias}_store")
            connection.execute("COPY FROM DATABASE old_store TO new_store")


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
