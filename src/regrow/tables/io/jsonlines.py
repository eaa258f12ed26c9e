"""JSON Lines: one object on each line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from regrow.errors import DataError
from regrow.tables import limits
from regrow.tables.io.parts import with_one_schema
from regrow.tables.io.text import file_blocks
from regrow.tables.options import ReadOptions
from regrow.tables.parse.typed import column_of, flat_table
from regrow.tables.raw import RawTable

_SAMPLE = 1 << 18
_ESCAPES = re.compile(r"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<lone>ud[89a-f]\w\w))", re.IGNORECASE)


def read_json_lines(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Any line can bring a new key or type."""
    return with_one_schema(lambda: _parts(path, options))


def _parts(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    lines_before, has_keys = 0, False
    for block, _ in file_blocks(path, options.encoding):
        text = _without_lone_surrogates(block)
        # Arrow would make a column of every key, also where the keys are really ids.
        _objects(text[: text.rfind("\n", 0, _SAMPLE) + 1], lines_before, path.name)
        table = _parse_with_arrow(text.encode())
        if table is None:
            rows, names = _objects(text, lines_before, path.name)
            columns = [column_of([row.get(name) for row in rows]) for name in names]
        else:
            rows, names, columns = table, table.column_names, table.columns
        has_keys |= bool(names)
        cells = (
            flat_table(names, columns, path.name) if names else pa.table({"": pa.nulls(len(rows))}).select([])
        )
        yield RawTable(cells, path.name)
        lines_before += text.count("\n")
    if not has_keys:
        raise DataError(f"{path.name} is empty. Check the export that wrote it.")


def _without_lone_surrogates(text: str) -> str:
    """Half of a character, left where text was cut, has no UTF-8. Its escape stays as plain text."""
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _ESCAPES.sub(lambda found: "\\" * bool(found["lone"]) + found[0], text)


def _parse_with_arrow(data: bytes) -> pa.Table | None:
    """None where Arrow would fail or lose something: mixed types, nesting, integers beyond 2^53."""
    try:
        table = pyarrow.json.read_json(pa.BufferReader(data))
        if any(pa.types.is_timestamp(given) for given in table.schema.types):  # It drops their offsets.
            as_written = [
                field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field
                for field in table.schema
            ]
            parsing = pyarrow.json.ParseOptions(explicit_schema=pa.schema(as_written))
            table = pyarrow.json.read_json(pa.BufferReader(data), parse_options=parsing)
    except pa.ArrowInvalid:
        return None
    for column in table.columns:
        is_rounded = pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53
        if is_rounded or pa.types.is_nested(column.type):
            return None
    return table


def _objects(text: str, lines_before: int, source: str) -> tuple[list[dict], list[str]]:
    """The objects as Python reads them, and all their keys."""
    rows = []
    for number, line in enumerate(text.split("\n"), lines_before + 1):
        try:
            rows += [json.loads(line)] if line.strip() else []
            if rows and not isinstance(rows[-1], dict):
                raise ValueError("it holds something else")
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"{source}, line {number:,}, is not a JSON object ({getattr(error, 'msg', error)}). "
                "Write one whole object on each line."
            ) from None
    names = list(dict.fromkeys(name for row in rows for name in row))
    limits.check_columns(len(names), source)
    limits.check_filling(len(rows) * len(names), len(text), source)
    return rows, names
