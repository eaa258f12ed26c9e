"""Columns whose names differ only in case. DuckDB takes them for one, even in quotes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise

import duckdb

from regrow import sql

_MARK = "\u200b"  # No column's name holds it: reading takes it out.


def sql_names(names: Iterable[str]) -> dict[str, str]:
    """Each name as DuckDB is to know it. A twin in lower case stays as it is, since a keyword may match it."""
    names = list(names)
    counts = Counter(name.lower() for name in names)
    twins = [name for name in names if counts[name.lower()] > 1 and name != name.lower()]
    return {name: name for name in names} | {
        name: name + _MARK * place for place, name in enumerate(twins, 1)
    }


def with_sql_names(text: str, names: Mapping[str, str]) -> str:
    """SQL in which each twin, where it is spelled exactly, has its name from `sql_names`."""
    twins = {
        spelling: sql.quoted(known)
        for name, known in names.items()
        if known != name
        for spelling in (sql.quoted(name), *([name] if name.isidentifier() else []))
    }
    if not twins:
        return text
    encoded, starts = text.encode(), [start for start, _ in duckdb.tokenize(text)]  # It counts bytes.
    tokens = [encoded[start:end].decode() for start, end in pairwise([*starts, len(encoded)])]
    return "".join(
        token if following.startswith("(") else twins.get(word := token.rstrip(), word) + token[len(word) :]
        for token, following in pairwise([*tokens, ""])
    )


def free_name(name: str, taken: Iterable[str]) -> str:
    """A name for a column that regrow adds. It gains underscores in front for as long as a user's column has it."""
    lowered = {other.lower() for other in taken}
    while name.lower() in lowered:
        name = "_" + name
    return name
