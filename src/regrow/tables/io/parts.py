"""Joining the parts of a table, such as the files of a folder. Each may have columns and types of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import DataError
from regrow.system.spill import KEPT_BYTES
from regrow.tables import limits
from regrow.tables.io.folders import Folder, is_dataset, partition_folders, partition_values
from regrow.tables.names import clean_names, match_columns
from regrow.tables.parse.typed import as_text
from regrow.tables.raw import RawTable

_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def read_folder(folder: Folder, read_file: Callable[[Path], Iterator[RawTable]]) -> Iterator[RawTable]:
    """The parts of all files, with names spelt alike and a column for each level of `name=value` folders."""
    source = folder.path.resolve().name
    for log, kind in _LOGS.items():
        if any((above / log).exists() for above in (folder.path, *folder.path.absolute().parents)):
            raise DataError(
                f"{source} is a {kind} table, whose files also hold deleted rows. Export it as plain Parquet."
            )
    may_differ = is_dataset(folder.path)
    known: dict[str, None] = {}
    first: list[str] = []
    for file in folder.parts:
        shown = Path(source) / file.relative_to(folder.path)
        if len(partition_folders(file)) < len(file.relative_to(folder.path).parts) - 1:
            raise DataError(
                f"{shown} lies in a folder that is not a partition such as day=2024-01-31. Move it, "
                f'or list a pattern such as "{source}/**/*.parquet" under sources.'
            )
        values = partition_values(file)
        partition = dict(zip(clean_names(values), values.values(), strict=True))
        for part in _with_folder_in_errors(shown, read_file(file)):
            own = [*part.cells.column_names, *part.unread]
            shared = match_columns(first := first or own, own)
            if not shared or not (may_differ or len(shared) == len(first) == len(own)):
                raise DataError(
                    f"{shown} has other columns than {folder.parts[0].name}, so {source} is not one table. "
                    "Write the same header to each file, move the other file away, or name the files one by one."
                )
            cells = part.cells
            for name, value in partition.items():
                if name not in match_columns(partition, own):
                    cells = cells.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(cells)))
            spelled = {given: name for name, given in match_columns(known, cells.column_names).items()}
            names = [spelled.get(name, name) for name in cells.column_names]
            known |= dict.fromkeys(names)
            yield replace(part, cells=cells.rename_columns(names), source=source)


def _with_folder_in_errors(shown: Path, parts: Iterator[RawTable]) -> Iterator[RawTable]:
    """Every partition may have a file of the same name."""
    try:
        yield from parts
    except DataError as error:
        raise DataError(f"In {shown.parent}: {error}") from None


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
