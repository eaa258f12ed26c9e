"""JSON Lines: one object on each line."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
from pydantic_core import from_json  # Faster than json, and unlike msgspec it reads Python's NaN.

from regrow.errors import DataError
from regrow.tables import limits
from regrow.tables.io.text import file_blocks
from regrow.tables.options import ReadOptions
from regrow.tables.parse.typed import column_of, flat_table
from regrow.tables.raw import RawTable

_ESCAPES = re.compile(r"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<lone>ud[89a-f]\w\w))", re.IGNORECASE)


def read_json_lines(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """The file in parts. Each part has its own columns and types, because any line can add a key."""
    first_line, has_keys = 1, False
    for text, _ in file_blocks(path, options.encoding):
        lines = _without_lone_surrogates(text).encode().splitlines()  # Text would also split at U+2028.
        rows = list(_objects(lines, first_line, path.name))
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        limits.check_columns(len(names), path.name)
        limits.check_filling(len(rows) * len(names), len(text), path.name)
        columns = [column_of([row.get(name) for row in rows]) for name in names]
        no_columns = pa.table({"": pa.nulls(len(rows))}).select([])
        yield RawTable(flat_table(names, columns, path.name) if names else no_columns, path.name)
        first_line += len(lines)
        has_keys |= bool(names)
    if not has_keys:
        raise limits.empty_file(path.name)


def _without_lone_surrogates(text: str) -> str:
    """Half of a character, left where text was cut, is not valid UTF-8. Its escape becomes plain text."""
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _ESCAPES.sub(lambda found: "\\" * bool(found["lone"]) + found[0], text)


def _objects(lines: list[bytes], first_line: int, source: str) -> Iterator[dict]:
    for number, line in enumerate(lines, first_line):
        if not line.strip():
            continue
        try:
            if not isinstance(row := from_json(line), dict):
                raise ValueError("it holds something else")
        except ValueError as error:
            reason = str(error).replace(" line 1 ", " ")
            raise DataError(
                f"{source}, line {number:,}, is not a JSON object ({reason}). "
                "Write one whole object on each line."
            ) from None
        yield row
