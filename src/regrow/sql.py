"""DuckDB as regrow uses it: no downloads, UTC, and users' names kept as text."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb

from regrow.system.memory import GIB, total_memory

Connection = duckdb.DuckDBPyConnection

THREAD_BYTES = 250_000_000
_MARK = "\u200b"  # No column's name holds it: reading takes it out.


def max_memory() -> int:
    return max(total_memory() // 3, GIB)


def threads() -> int:
    return min(os.process_cpu_count() or 1, max_memory() // THREAD_BYTES)


def connect(path: Path | None = None, *, read_only: bool = False) -> Connection:
    """A connection to the file, or to a new database in memory."""
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "memory_limit": f"{max_memory()}B",
    }
    connection = duckdb.connect(str(path or ":memory:"), read_only=read_only, config=config)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    # DuckDB's own count heeds a container's limit, but neither the affinity mask nor each thread's need of memory.
    connection.execute(f"SET threads = least(current_setting('threads'), {threads()})")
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


def sql_names(names: Iterable[str]) -> dict[str, str]:
    """A name for each that DuckDB can tell apart. One in lower case stays, because a keyword may match it."""
    names = list(names)
    counts = Counter(name.lower() for name in names)
    clashing = [name for name in names if counts[name.lower()] > 1 and name != name.lower()]
    return {name: name for name in names} | {
        name: name + _MARK * number for number, name in enumerate(clashing, 1)
    }


def with_sql_names(text: str, names: Mapping[str, str]) -> str:
    """The SQL with the names from `sql_names`, wherever it spells a column's name exactly."""
    clashing = {
        spelling: quoted(known)
        for name, known in names.items()
        if known != name
        for spelling in (quoted(name), *([name] if name.isidentifier() else []))
    }
    if not clashing:
        return text
    encoded, starts = text.encode(), [start for start, _ in duckdb.tokenize(text)]  # It counts bytes.
    tokens = [encoded[start:end].decode() for start, end in pairwise([*starts, len(encoded)])]
    return "".join(
        token
        if following.startswith("(")
        else clashing.get(word := token.rstrip(), word) + token[len(word) :]
        for token, following in pairwise([*tokens, ""])
    )


def free_name(name: str, taken: Iterable[str]) -> str:
    """A name for a column that regrow adds. It gains underscores in front for as long as a user's column has it."""
    lowered = {other.lower() for other in taken}
    while name.lower() in lowered:
        name = "_" + name
    return name
