"""Parquet files."""

from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from regrow.errors import DataError
from regrow.tables import limits
from regrow.tables.arrays import try_cast
from regrow.tables.names import clean_names, match_columns
from regrow.tables.parse.typed import flat_table, stored_fields
from regrow.tables.raw import RawTable

_CELLS_AT_ONCE = 2_000_000


def read_parquet(
    path: Path, columns: Collection[str] | None, whole: limits.KeptIn | None
) -> Iterator[RawTable]:
    try:
        metadata = pq.read_metadata(path)
        limits.check_columns(metadata.num_columns, path.name)
        declared = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        limits.check_ratio(declared, path.stat().st_size, path.name)
        if whole:
            size = max(declared // max(metadata.num_columns, 1), 4 * metadata.num_rows)
            _check_whole(metadata.num_rows, [size] * metadata.num_columns, path, whole)
        with pq.ParquetFile(
            path,
            metadata=metadata,
            read_dictionary=_repeating(metadata),
            coerce_int96_timestamp_unit=_int96_unit(path, metadata),
            buffer_size=limits.MIB,
            pre_buffer=False,
        ) as file:
            yield from _parts(file, path, columns, whole)
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"{path.name} is cut short or is not Parquet ({str(error).strip()}). Export or copy it again."
        ) from None


def _int96_unit(path: Path, metadata: pq.FileMetaData) -> str:
    """Spark's and Hive's times hold nanoseconds in any year. Arrow's nanoseconds overflow after 2262."""
    names = [column.path for column in metadata.schema if column.physical_type == "INT96"]
    if names:
        with pq.ParquetFile(
            path, coerce_int96_timestamp_unit="us", buffer_size=limits.MIB, pre_buffer=False
        ) as file:
            for column in chain.from_iterable(batch.columns for batch in file.iter_batches(columns=names)):
                if not pa.types.is_timestamp(column.type) or try_cast(column, pa.timestamp("ns")) is None:
                    return "us"
    return "ns"


def _check_whole(rows: int, column_sizes: list[int], path: Path, kept_in: limits.KeptIn) -> None:
    limits.check_whole(rows, column_sizes, path.name, kept_in)
    limits.check_ratio(sum(column_sizes), path.stat().st_size, path.name, limits.RATIO_FREE_COLUMNS)


def _repeating(metadata: pq.FileMetaData) -> list[str]:
    """Text columns that hold few values. Read as dictionaries, they can be sized before they are unpacked."""
    if not metadata.num_row_groups:
        return []
    group = metadata.row_group(0)
    return [
        column.path_in_schema
        for index, column in enumerate(map(group.column, range(metadata.num_columns)))
        if column.physical_type == "BYTE_ARRAY"
        and metadata.schema.column(index).name == column.path_in_schema
        and column.total_compressed_size < 4 * group.num_rows + limits.MIB
    ]


def _repeated_text(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return 0
    lengths = (pc.binary_length(part.dictionary).take(part.indices) for part in column.chunks)
    return sum(pc.sum(part).as_py() or 0 for part in lengths)


def _parts(
    file: pq.ParquetFile, path: Path, columns: Collection[str] | None, whole: limits.KeptIn | None
) -> Iterator[RawTable]:
    schema, source = file.schema_arrow, path.name
    # pandas saves an unnamed index under such a name. It only numbers the rows.
    positions = {
        name: index
        for index, name in enumerate(clean_names(schema.names))
        if not name.startswith("__index_level_")
    }
    if not positions:
        raise DataError(f"{source} has no columns. Check the export that wrote it.")
    wanted = set(positions if columns is None else match_columns(columns, positions).values())
    names = [name for name in positions if name in wanted] or list(positions)[:1]
    unread = tuple(name for name in positions if name not in wanted and name != names[0])
    stored = [schema.names[positions[name]] for name in names]
    by_name = len(set(schema.names)) == len(schema) and not any("." in name for name in stored)
    batches = file.iter_batches(max(1_024, _CELLS_AT_ONCE // len(names)), columns=stored if by_name else None)
    fields = stored_fields(pq.read_schema(path))  # as stored, not as read into dictionaries
    intervals = {column.path for column in file.schema if column.converted_type == "INTERVAL"}
    done, held = 0, np.zeros(len(names), np.int64)
    for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
        table = pa.table(batch).select(stored if by_name else [positions[name] for name in names])
        held = np.add(list(map(_repeated_text, table.columns)), held if whole else 0)
        _check_whole(len(table), held.tolist(), path, whole or "memory")
        values = [
            _seconds(column) if name in intervals else column
            for name, column in zip(stored, table.columns, strict=True)
        ]
        cells = flat_table(names, values, source, [fields[positions[name]] for name in names])
        for name, start, step in _counted_indexes(schema):
            cells = cells.add_column(0, name, [start + step * np.arange(done, done + len(cells))])
        done += len(cells)
        yield RawTable(cells, source, unread=unread)


def _seconds(intervals: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow gives an INTERVAL as its raw bytes: months, days and milliseconds. A month counts as 30 days."""
    counts = np.frombuffer(b"".join(intervals.fill_null(bytes(12)).to_pylist()), "<u4").reshape(-1, 3)
    seconds = counts @ np.array([30 * 86_400_000, 86_400_000, 1]) / 1000
    return pa.chunked_array([pa.array(seconds, mask=intervals.is_null().to_numpy())])


def _counted_indexes(schema: pa.Schema) -> list[tuple[str, int, int]]:
    """pandas saves a named index such as 1, 2, 3 only as metadata: its name, start and step."""
    notes = (schema.pandas_metadata or {}).get("index_columns", [])
    return [
        (str(note["name"]), note["start"], note["step"])
        for note in notes
        if isinstance(note, dict) and note["name"] is not None and str(note["name"]) not in schema.names
    ]
