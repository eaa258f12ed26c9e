"""Writing a table in parts, as CSV or Parquet."""

import csv
import io
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from regrow.errors import SpecError
from regrow.system.files import replacing
from regrow.tables.arrays import in_one_piece, may_contain, try_cast
from regrow.tables.parse.typed import flatten

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA_START = r"^\s*[=@+-]|^[\t\r]"
# A sign before a plain word, number or telephone number is not a formula that can do harm.
_HARMLESS = r"^ *(?:[+-][\pL\pN_ .,:-]*|[+-][\d.]+[eE]\+\d+|\+[\d ().-]+)$"


class TableWriter(ExitStack):
    """A context manager. The file appears whole when the block ends without an error, or not at all."""

    def __init__(self, path: str | PathLike[str]) -> None:
        super().__init__()
        self._path = Path(path).expanduser()
        self._separator = _SEPARATORS.get(self._path.suffix.lower())
        if self._path.is_dir():
            raise SpecError(f"{str(path)!r} is a folder. Name a .csv or .parquet file to write.")
        if self._separator is None and self._path.suffix.lower() not in (".parquet", ".pq"):
            raise SpecError(
                f"Cannot tell the format of {str(path)!r}. End its name in .csv, .tsv or .parquet."
            )
        self.is_text = self._separator is not None
        self._parquet: Any = None

    def __enter__(self) -> Self:
        with ExitStack() as opening:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._file = opening.enter_context(opening.enter_context(replacing(self._path)).open("wb"))
            except OSError as error:
                raise SpecError(f"Cannot write {str(self._path)!r}: {error.strerror}.") from None
            self.push(opening.pop_all())
        return self

    def write(self, table: pa.Table) -> None:
        """Append rows. The first table, which may have none, fixes the columns."""
        if self._separator is None:
            self._write_parquet(table)
        else:
            self._write_text(table, self._separator)

    def _write_parquet(self, table: pa.Table) -> None:
        import pyarrow.parquet as pq

        for index, field in enumerate(table.schema):
            if pa.types.is_interval(field.type) or pa.types.is_union(field.type):  # Parquet has no such type.
                table = table.set_column(index, field.name, flatten(table[index]))
        if self._parquet is None:
            # Trying a dictionary on scores costs more than writing them.
            repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
            writer = pq.ParquetWriter(self._file, table.schema, use_dictionary=repeating)
            self._parquet = self.enter_context(writer)
        self._parquet.write_table(table.cast(self._parquet.schema))

    def _write_text(self, table: pa.Table, separator: str) -> None:
        if not self._file.tell():
            header = io.StringIO()
            names = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
            csv.writer(header, delimiter=separator).writerow(names)
            self._file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        columns = [_for_text(in_one_piece(flatten(column))) for column in table.columns]
        # Arrow quotes all text or none. A semicolon counts, since some spreadsheets split on it.
        needs_quotes = any(cells.type == pa.string() and may_contain(cells, '",;\t\r\n') for cells in columns)
        options = pyarrow.csv.WriteOptions(
            include_header=False,
            delimiter=separator,
            quoting_style="needed" if needs_quotes else "none",
            batch_size=16_384,
        )
        pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), self._file, options)


def _for_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(cells.type):
        in_seconds = try_cast(cells, pa.timestamp("s", cells.type.tz))
        return cells if in_seconds is None else in_seconds
    return _escape_formulas(cells) if cells.type == pa.string() else cells


def _escape_formulas(texts: pa.Array) -> pa.Array:
    """An apostrophe before each cell that a spreadsheet would run."""
    if not may_contain(texts, "=@+-\t\r"):
        return texts
    suspect = pc.match_substring_regex(texts, _FORMULA_START)
    if not suspect.true_count:
        return texts
    is_formula = pc.and_not(suspect, pc.match_substring_regex(texts, _HARMLESS))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
