"""DuckDB as regrow uses it: no downloads, UTC, and users' names kept as text."""

from pathlib import Path
from typing import Any

import duckdb

from regrow.system.memory import GIB, total_memory
from regrow.system.threads import default_threads

Connection = duckdb.DuckDBPyConnection

THREAD_BYTES = 250_000_000


def max_memory() -> int:
    return max(total_memory() // 3, GIB)


def threads() -> int:
    return min(default_threads(), max_memory() // THREAD_BYTES)


def connect(path: Path | None = None, *, read_only: bool = False) -> Connection:
    """A connection to the file, or to a new database in memory."""
    # DuckDB would count the machine's cores, whatever the affinity mask, and each thread needs its own memory.
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "threads": threads(),
        "memory_limit": f"{max_memory()}B",
    }
    connection = duckdb.connect(str(path or ":memory:"), read_only=read_only, config=config)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def confine(connection: Connection) -> Connection:
    """Take away files, the network and Python's variables, before a user's SQL runs on the connection."""
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    return connection


def is_one_select(connection: Connection, query: str) -> bool:
    statements = connection.extract_statements(query)
    return [statement.type for statement in statements] == [duckdb.StatementType.SELECT]


def quoted(name: str) -> str:
    """A name as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def first_line(error: Exception) -> str:
    """A database's message without the echo of the query that follows it."""
    return str(error).strip().partition("\n")[0].rstrip(".")
