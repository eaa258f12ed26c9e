"""Reading any file, folder or frame, whole or in parts. Every command reads its tables here."""

import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from regrow.errors import DataError, SpecError, did_you_mean
from regrow.system.prefetch import one_ahead
from regrow.system.spill import spilled
from regrow.tables import limits
from regrow.tables.arrays import null_where
from regrow.tables.io.folders import Folder, Location, located
from regrow.tables.io.frames import read_frame
from regrow.tables.io.parts import read_folder, with_one_schema
from regrow.tables.kinds import ColumnType
from regrow.tables.names import match_columns
from regrow.tables.options import DEFAULT_OPTIONS, ReadOptions
from regrow.tables.parse.columns import parse_column
from regrow.tables.parse.conventions import Survey
from regrow.tables.parse.inference import infer_options, infer_types
from regrow.tables.raw import RawTable, with_conventions_of, without_empty_rows

if TYPE_CHECKING:
    import pandas as pd

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"%PDF": "a PDF file",
    b"SQLite format": "an SQLite database",
    b"Obj\x01": "an Avro file",
    b"ARROW1": "an Arrow file",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
}


def read_raw(source: Any, options: ReadOptions = DEFAULT_OPTIONS, scratch: Path | None = None) -> RawTable:
    """A whole file or folder, or a pandas, Polars or Arrow frame. A large one spills to `scratch`."""
    survey = Survey()
    if not isinstance(source, str | PathLike):
        raw = read_frame(source)
        survey.add(raw.cells)
        return _finished(raw, survey, scratch)

    location = located(source)
    kept_in: limits.KeptIn = "disk" if scratch else "memory"
    parts: list[RawTable] = []
    broken: dict[int, str] = {}

    def cells_by_part() -> Iterator[pa.Table]:
        rows = 0
        for part in one_ahead(_parts(location, options, whole=kept_in)):
            broken.update({rows + position: why for position, why in part.broken.items()})
            rows += len(part.cells)
            survey.add(part.cells)
            parts.append(replace(part, cells=None))
            yield part.cells

    cells = pa.concat_tables(
        spilled(limits.within_memory(cells_by_part(), Path(source).name, kept_in), scratch)
    )
    skipped = tuple(dict.fromkeys(line for part in parts for line in part.skipped))
    return _finished(replace(parts[-1], cells=cells, broken=broken, skipped=skipped), survey, scratch)


def read_filled(source: Any, options: ReadOptions = DEFAULT_OPTIONS, scratch: Path | None = None) -> RawTable:
    """`read_raw` without the empty rows, for training."""
    return without_empty_rows(read_raw(source, options, scratch))


def _finished(raw: RawTable, survey: Survey, scratch: Path | None) -> RawTable:
    cells = raw.cells.drop_columns(_blank_columns(raw.cells))
    return replace(
        raw, cells=cells, conventions=survey.conventions(raw.conventions.separator), scratch=scratch
    )


def stream_raw(
    path: str | PathLike[str], options: ReadOptions = DEFAULT_OPTIONS, columns: Collection[str] | None = None
) -> Iterator[RawTable]:
    """A file in at least one part, in bounded memory. The parts parse to the values that `read_raw` gives.

    `columns` are matched as `match_columns` does, and keep the file's names. `broken` counts from each part.
    """
    survey, is_complete = Survey(), False
    names: list[str] | None = None
    location = located(path)
    for part in _parts(location, options, columns):
        present = part.cells.column_names
        if names is None:
            wanted = set(present).difference(_blank_columns(part.cells))
            wanted = wanted if columns is None else set(match_columns(columns, present).values())
            names = [name for name in present if name in wanted]
            unread = (*part.unread, *(name for name in present if name not in wanted))
        cells = part.cells.select(names)
        if not is_complete:
            survey.add(cells)
            if survey.is_ambiguous:
                survey, is_complete = Survey(), True
                for ahead in _parts(location, options):
                    survey.add(ahead.cells)
        conventions = survey.conventions(part.conventions.separator)
        yield replace(part, cells=cells, conventions=conventions, unread=unread)


def read_table(path: Any, **options: Any) -> pd.DataFrame:
    """A file or folder as a DataFrame, with numbers as numbers and dates as dates. Options are those of [read].

    Ragged lines and unreadable cells become missing values, with a warning.
    """
    import pandas as pd

    try:
        settings = msgspec.convert(options, ReadOptions)
    except msgspec.ValidationError as error:
        fields = ReadOptions.__struct_fields__
        hints = "".join(did_you_mean(name, fields) for name in options if name not in fields)
        raise SpecError(f"Cannot read with these options: {error}.{hints}") from None
    raw = read_raw(path, settings)
    types = infer_types(raw, settings)
    raw = with_conventions_of(raw, types)
    settings = infer_options(raw, settings, types)
    if raw.broken:
        position, why = min(raw.broken.items())
        warnings.warn(
            f"{raw.source}: {len(raw.broken):,} of the rows were read as empty. In row {position + 1:,}, {why}.",
            stacklevel=2,
        )
    intact, columns = raw.intact_rows(), {}
    for name, kind in types.items():
        parsed = parse_column(raw, name, kind, settings)
        if len(bad := parsed.bad[intact[parsed.bad]]):
            warnings.warn(
                f"{raw.source}, column {name!r}: {len(bad):,} of the cells cannot be read as {kind} and "
                f"became missing, such as {raw.cells[name][bad[0]].as_py()!r} in row {bad[0] + 1:,}.",
                stacklevel=2,
            )
        values = null_where(pa.array(~intact), parsed.values) if raw.broken else parsed.values
        columns[name] = _series(values, kind)
    return pd.DataFrame(columns, copy=False)


def _series(values: pa.ChunkedArray, kind: ColumnType) -> pd.Series:
    series = values.to_pandas()
    if kind == "boolean":
        return series.astype("boolean" if values.null_count else bool)
    if kind == "number" and not values.null_count:
        numbers = series.to_numpy()
        parts = numbers[:100], numbers  # The first few rule out most columns.
        if all(((np.abs(part) <= 2**53) & (part == np.rint(part))).all() for part in parts):
            return series.astype(np.int64)
    return series.copy()  # Arrow's memory is read-only.


def _blank_columns(cells: pa.Table) -> list[str]:
    unnamed = filter(re.compile(r"Unnamed: \d+").fullmatch, cells.column_names)
    return [name for name in unnamed if cells[name].null_count == len(cells)]


def _parts(
    path: Location,
    options: ReadOptions,
    columns: Collection[str] | None = None,
    whole: limits.KeptIn | None = None,
) -> Iterator[RawTable]:
    """The content decides the format, then the name. Each reader is imported only when it is needed."""
    if isinstance(path, Folder):
        return with_one_schema(lambda: read_folder(path, lambda file: _parts(file, options, columns, whole)))
    start = _first_bytes(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if start.startswith(b"PAR1\x15") or suffix in (".parquet", ".pq"):
        from regrow.tables.io.parquet import read_parquet

        return read_parquet(path, columns, whole)
    if start.startswith(b"PK\x03\x04"):
        from regrow.tables.io.workbooks import read_workbook

        parts = read_workbook(path, options.sheet)
    elif suffix in (".jsonl", ".ndjson", ".json") or start.startswith(b'{"'):
        from regrow.tables.io.jsonlines import read_json_lines

        return with_one_schema(lambda: read_json_lines(path, options))
    else:
        from regrow.tables.io.delimited import read_delimited
        from regrow.tables.io.text import file_blocks

        parts = read_delimited(file_blocks(path, options.encoding), path.name, options.separator)
    return parts if options.keep_empty_rows else map(without_empty_rows, parts)


def _first_bytes(path: Path) -> bytes:
    try:
        if not path.exists():
            others = [other.name for other in path.parent.glob("*")]
            raise DataError(f"There is no file {str(path)!r}.{did_you_mean(path.name, others)}")
        if not path.is_file():
            raise DataError(f"{str(path)!r} is a pipe or a device. Save the table to a file first.")
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise DataError(f"Cannot open {str(path)[:200]!r}: {error.strerror}.") from None
    if not start:
        raise limits.empty_file(path.name)
    for signature, description in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise DataError(f"{path.name} is {description}. Save it as CSV, Parquet, JSON Lines or xlsx.")
    return start
