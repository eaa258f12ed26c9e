"""One schema for the parts of a table, where each part may have columns and types of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from regrow.system.spill import KEPT_BYTES
from regrow.tables import limits
from regrow.tables.parse.typed import as_text
from regrow.tables.raw import RawTable


def with_one_schema(read: Callable[[], Iterator[RawTable]]) -> Iterator[RawTable]:
    """The parts that `read` gives, each with the columns of all. A large table is read twice."""
    extremes: dict[str, list[pa.Array]] = {}
    fields: dict[str, dict[pa.DataType, pa.Field]] = {}
    kept, size = [], 0
    for part in read():
        for field, column in zip(part.cells.schema, part.cells.columns, strict=True):
            fields.setdefault(field.name, {}).setdefault(field.type, field)
            extremes.setdefault(field.name, []).extend(_extremes(column))
        limits.check_columns(len(fields), part.source)
        size += part.cells.nbytes
        if size <= KEPT_BYTES:
            kept.append(part)
    types = {
        name: _common_type(seen) if seen else next(iter(fields[name])) for name, seen in extremes.items()
    }
    schema = pa.schema(
        fields[name].get(kind, pa.field(name, kind)).with_nullable(True) for name, kind in types.items()
    )
    for part in kept if size <= KEPT_BYTES else read():
        columns = [_as_type(part.cells, name, wanted) for name, wanted in types.items()]
        yield replace(part, cells=pa.table(columns, schema=schema))


def _extremes(column: pa.ChunkedArray) -> list[pa.Array]:
    """Values that another type must hold if it is to hold the column. An empty column fits any type."""
    if column.null_count == len(column):
        return []
    if pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type):
        return [pa.array(pc.min_max(column).values(), column.type)]
    return [pa.nulls(0, column.type)]


def _common_type(extremes: Sequence[pa.Array]) -> pa.DataType:
    """The type that holds them all without loss; else text."""
    types = {values.type for values in extremes}
    if len(types) == 1:
        return types.pop()
    in_utc = (pa.timestamp(given.unit, "UTC") if getattr(given, "tz", None) else given for given in types)
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"": given}) for given in in_utc]
        common = pa.unify_schemas(schemas, promote_options="permissive")[0].type
        for values in extremes:
            values.cast(common)
        return common
    return pa.string()


def _as_type(table: pa.Table, name: str, wanted: pa.DataType) -> pa.ChunkedArray:
    if table.schema.get_field_index(name) < 0 or table[name].null_count == len(table):
        return pa.chunked_array([pa.nulls(len(table), wanted)])
    column = table[name]
    if column.type == wanted:
        return column
    if column.type == pa.float32():  # Through text, so that its 0.1 stays 0.1.
        column = column.cast(pa.string()).cast(pa.float64())
    if wanted == pa.string():
        return pa.chunked_array([[as_text(value) for value in column.to_pylist()]], wanted)
    return column.cast(wanted)
