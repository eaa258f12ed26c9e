"""Parquet files."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from regrow.errors import DataError
from regrow.tables import limits
from regrow.tables.names import clean_names, match_columns
from regrow.tables.raw import RawTable
from regrow.tables.typed import flat_table

_CELLS_AT_ONCE = 2_000_000


def read_parquet(path: Path, columns: Collection[str] | None, whole: bool) -> Iterator[RawTable]:
    try:
        with pq.ParquetFile(path, buffer_size=limits.MIB, pre_buffer=False) as file:
            yield from _parts(file, path.name, columns, whole)
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"{path.name} is cut short or is not Parquet ({str(error).splitlines()[0]}). "
            "Export or copy it again."
        ) from None


def _parts(
    file: pq.ParquetFile, source: str, columns: Collection[str] | None, whole: bool
) -> Iterator[RawTable]:
    schema, about = file.schema_arrow, file.metadata
    limits.check_columns(len(schema), source)
    if whole:
        declared = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        limits.check_table(max(declared, 4 * about.num_rows * len(schema)), source)
    # pandas saves an unnamed index under such a name. It only numbers the rows.
    places = {
        name: place
        for place, name in enumerate(clean_names(schema.names))
        if not name.startswith("__index_level_")
    }
    if not places:
        raise DataError(f"{source} has no columns. Check the export that wrote it.")
    wanted = set(places if columns is None else match_columns(columns, places).values())
    names = [name for name in places if name in wanted] or list(places)[:1]
    unread = tuple(name for name in places if name not in names)
    stored = [schema.names[places[name]] for name in names]
    by_name = len(set(schema.names)) == len(schema) and not any("." in name for name in stored)
    rows = max(1_024, _CELLS_AT_ONCE // len(names))
    empty = [schema.empty_table()] if not about.num_rows else []
    for batch in empty or file.iter_batches(rows, columns=stored if by_name else None):
        table = pa.table(batch).select(stored if by_name else [places[name] for name in names])
        yield RawTable(flat_table(names, table.columns, source), source, unread=unread)
