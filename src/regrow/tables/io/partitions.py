"""Reading a folder's parts as one table, with a column for each level of `name=value` folders."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from regrow.errors import DataError
from regrow.tables.io.folders import Folder, is_dataset, partition_folders, partition_values
from regrow.tables.names import clean_names, match_columns
from regrow.tables.raw import RawTable

_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def read_folder(folder: Folder, read_file: Callable[[Path], Iterator[RawTable]]) -> Iterator[RawTable]:
    """The parts of all files. They spell their column names alike, but their columns and types may differ."""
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
