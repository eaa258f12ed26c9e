"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from regrow.errors import DataError
from regrow.tables import limits
from regrow.tables.options import ReadOptions
from regrow.tables.raw import RawTable
from regrow.tables.text import file_blocks
from regrow.tables.typed import as_text, column_of, flat_table

_SAMPLE = 1 << 18


def read_json_lines(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Parts that share one schema. Any line can bring a new key or type, so a long file is read twice."""
    types: dict[str, set[pa.DataType]] = {}
    for count, part in enumerate(_parts(path, options), 1):  # noqa: B007
        for name, column in zip(part.column_names, part.columns, strict=True):
            types.setdefault(name, set()).update([column.type] if column.null_count < len(column) else [])
        limits.check_columns(len(types), path.name)
    if not types:
        raise DataError(f"{path.name} is empty. Check the export that wrote it.")
    for table in [part] if count == 1 else _parts(path, options):
        columns = [_as_one_type(table, name, seen) for name, seen in types.items()]
        yield RawTable(flat_table(list(types), columns, path.name), path.name)


def _as_one_type(table: pa.Table, name: str, seen: set[pa.DataType]) -> pa.ChunkedArray:
    wanted = next(iter(seen)) if len(seen) == 1 else pa.string()
    if table.schema.get_field_index(name) < 0 or table[name].null_count == len(table):
        return pa.chunked_array([pa.nulls(len(table), wanted)])
    if table[name].type == wanted:
        return table[name]
    return pa.chunked_array([[as_text(value) for value in table[name].to_pylist()]], wanted)


def _parts(path: Path, options: ReadOptions) -> Iterator[pa.Table]:
    lines_before = 0
    for text, _ in file_blocks(path, options.encoding):
        # Arrow would make a column of every key, also where the keys are really ids.
        _objects(text[: text.rfind("\n", 0, _SAMPLE) + 1], lines_before, path.name)
        table = _parse_with_arrow(text.encode())
        if table is None:
            rows, names = _objects(text, lines_before, path.name)
            table = pa.table({name: column_of([row.get(name) for row in rows]) for name in names})
        yield table
        lines_before += text.count("\n")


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
