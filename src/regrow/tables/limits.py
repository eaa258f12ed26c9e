"""The limits on input, which are far above normal use, and the errors for input that breaks them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from regrow.errors import DataError
from regrow.system.memory import ROW_BYTES, require_room

type KeptIn = Literal["memory", "disk"]

MIB = 1 << 20
MAX_COLUMNS = 20_000
MAX_CELL = 4 * MIB
MAX_LINE = 16 * MIB
MAX_TABLE = 16_384 * MIB  # for a table that is read whole; streaming has no limit
MAX_WORKBOOK = 1_024 * MIB
MAX_SHEET_CELLS = 50_000_000
MAX_FILLING = 4  # cells for each character of text
MAX_RATIO = 200
RATIO_FREE = 128 * MIB  # The ratio is not checked up to this size.
RATIO_FREE_COLUMNS = 2_048 * MIB  # Parquet compresses repeated values much more than gzip.
_SPLIT = "Split it into smaller files, which can be ingested one by one."


def check_columns(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"{source} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Leave some columns out."
        )


def within_memory(
    tables: Iterable[pa.Table], source: str, kept_in: KeptIn, fix: str = _SPLIT
) -> Iterator[pa.Table]:
    """Pass on the parts of a table, and raise an error once they no longer fit in memory together."""
    rows, sizes = 0, np.zeros(1, np.int64)
    for table in tables:
        rows += len(table)
        sizes = np.add(sizes, [column.get_total_buffer_size() for column in table.columns])
        check_whole(rows, sizes.tolist(), source, kept_in, fix)
        yield table


def check_whole(
    rows: int, column_sizes: Sequence[int], source: str, kept_in: KeptIn, fix: str = _SPLIT
) -> None:
    if sum(column_sizes) > MAX_TABLE:
        raise unpacks_too_large(source, MAX_TABLE, fix)
    in_memory = max(column_sizes, default=0) if kept_in == "disk" else sum(column_sizes)
    require_room(ROW_BYTES * rows + 2 * in_memory, f"Reading {source}", fix)


def check_ratio(unpacked: int, packed: int, source: str, free: int = RATIO_FREE) -> None:
    if unpacked > max(free, MAX_RATIO * packed):
        raise DataError(
            f"{source} unpacks to more than {MAX_RATIO} times its size, which is the limit. "
            "If it really is a table, save it as plain CSV."
        )


def check_filling(cells: int, characters: int, source: str) -> None:
    """Short lines under many names would take far more memory as a table than as text."""
    if cells > 1_000_000 + MAX_FILLING * characters:
        raise DataError(
            f"{source} is not a table: its lines hold very few of its columns. "
            "Write the same columns on every line."
        )


def empty_file(source: str) -> DataError:
    return DataError(f"{source} is empty. Check the export that wrote it.")


def unpacks_too_large(source: str, limit: int, fix: str) -> DataError:
    return DataError(f"{source} unpacks to more than the limit of {limit // MIB:,} MiB. {fix}")


def cell_too_large(source: str) -> DataError:
    return DataError(
        f"{source} has a cell larger than the limit of {MAX_CELL // MIB} MiB. "
        "Look for a quote that is never closed, or leave that column out."
    )


def line_too_long(source: str) -> DataError:
    return DataError(
        f"{source} has a line longer than the limit of {MAX_LINE // MIB} MiB. "
        "Write one row on each line, and leave out very large cells."
    )
