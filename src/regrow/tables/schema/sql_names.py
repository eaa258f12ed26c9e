"""Columns whose names differ only in case. DuckDB takes them for one, even in quotes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise

import duckdb

from regrow import sql

_MARK = "\u200b"  # No column's name holds it: reading takes it out.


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
        spelling: sql.quoted(known)
        for name, known in names.items()
        if known != name
        for spelling in (sql.quoted(name), *([name] if name.isidentifier() else []))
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
