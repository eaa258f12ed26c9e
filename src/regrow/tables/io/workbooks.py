"""Spreadsheets. The header and the footer are found as in a text file, and the cells keep their types."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from regrow.errors import DataError, did_you_mean
from regrow.tables import limits
from regrow.tables.io.delimited import read_delimited
from regrow.tables.io.footers import find_footer
from regrow.tables.io.header import NO_SEPARATOR, filled, find_layout, layout_of
from regrow.tables.names import match_columns
from regrow.tables.options import Conventions
from regrow.tables.parse.typed import as_text, column_of, flat_table
from regrow.tables.raw import RawTable

Row = list[Any]

_EDGE_ROWS = 250  # more than the rules for headers and footers look at
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c (?:[^>]* )?r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>\s*<[^/]')


def read_workbook(path: Path, sheet: str | None) -> Iterator[RawTable]:
    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as file:
            unpacked = sum(member.file_size for member in archive.infolist())
            limits.check_ratio(unpacked, path.stat().st_size, path.name)
            if unpacked > limits.MAX_WORKBOOK:
                raise limits.unpacks_too_large(path.name, limits.MAX_WORKBOOK, "Save it as CSV.")
            with CalamineWorkbook.from_filelike(file) as workbook:
                rows = _sheet(workbook, archive, path.name, sheet).to_python()
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(
            f"{path.name} is not a readable workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    if separator := _pasted_separator(rows, path.name):
        text = "".join(f"{as_text(cell)}\n" for [cell] in rows)
        [raw] = read_delimited([(text, True)], path.name, separator)
        yield replace(raw, conventions=Conventions())
    else:
        yield _table(rows, path.name)


def _pasted_separator(rows: list[Row], source: str) -> str | None:
    """The separator, if the sheet's only column holds the lines of a text file, such as "a;b;c"."""
    if not rows or len(rows[0]) > 1:
        return None
    # The writer quotes commas, which are too common in ordinary cells to count.
    csv.writer(text := io.StringIO()).writerows(map(_texts, rows[:_EDGE_ROWS]))
    layout = find_layout(text.getvalue(), None, source)
    return layout.separator if layout and len(layout.header) > 1 else None


def _texts(row: Row) -> list[str]:
    return [as_text(cell) or "" for cell in row]


def _table(rows: list[Row], source: str) -> RawTable:
    separator = "," if rows and len(rows[0]) > 1 else NO_SEPARATOR
    layout = layout_of(enumerate(map(_texts, rows), 1), separator, source)
    if layout is None:
        raise DataError(f"{source} holds no table. Name the right sheet under [read] in regrow.toml.")
    body, skipped = rows[layout.start :], list(layout.skipped)

    if len(filled(layout.header)) > 1:
        header = [row for row in rows[: layout.start] if filled(_texts(row))][layout.titles]
        for index in reversed([index for index, row in enumerate(body) if row == header]):
            above = _texts(body[index - 1]) if index and layout.titles else []
            has_title = len(filled(above)) == 1 and " " in above[0]
            del body[index - has_title : index + 1]
            skipped.append("a repeated header")

    tail = list(map(_texts, body[-_EDGE_ROWS:]))
    end, footer = find_footer(tail, layout)
    del body[len(body) - len(tail) + end :]

    columns = [_column([row[index] for row in body]) for index in range(len(layout.header))]
    cells = flat_table(layout.header, columns, source)
    return RawTable(cells, source, skipped=tuple(dict.fromkeys(skipped + footer)))


def _column(cells: Row) -> pa.ChunkedArray:
    column = column_of([None if cell == "" else cell for cell in cells])
    if column.type == pa.float64():  # A sheet has no other type for whole numbers.
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return column


def _check_extent(archive: zipfile.ZipFile, sheet: str, source: str) -> None:
    """A sheet is held as a full grid up to its last value, so one distant value could use all memory."""
    letters, rows, rest = set[bytes](), 0, b""
    with suppress(LookupError, ElementTree.ParseError), archive.open(_member(archive, sheet)) as member:
        while block := member.read(limits.MIB):
            if cells := _FILLED_CELL.findall(rest + block):
                letters.update(cell[0] for cell in cells)
                rows = max(rows, int(cells[-1][1]))
            rest = block[-200:]
    last = max(letters, key=lambda name: (len(name), name), default=b"")
    width = sum((letter - 64) * 26**power for power, letter in enumerate(last[::-1]))
    if rows * width > limits.MAX_SHEET_CELLS:
        raise DataError(
            f"{source} has values up to cell {last.decode()}{rows} of the sheet {sheet!r}, and the limit is "
            f"{limits.MAX_SHEET_CELLS:,} cells. Delete stray cells, or save the table as CSV."
        )


def _member(archive: zipfile.ZipFile, sheet: str) -> str:
    """The file in an xlsx archive that holds a sheet."""
    book, links = (
        ElementTree.fromstring(archive.read(name))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    metadata = {entry.get("name"): entry.attrib for entry in book.iterfind(".//{*}sheet")}[sheet]
    wanted = {key.rpartition("}")[2]: value for key, value in metadata.items()}["id"]
    target = {link.get("Id"): link.attrib for link in links}[wanted]["Target"]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _sheet(workbook: CalamineWorkbook, archive: zipfile.ZipFile, source: str, wanted: str | None) -> Any:
    """The sheet that the user named, or else the first visible one that holds more than a note."""

    def load(name: str) -> Any:
        _check_extent(archive, name, source)
        return workbook.get_sheet_by_name(name, load_merged_cells=False)

    names = workbook.sheet_names
    if wanted is not None:
        if match := match_columns([wanted], names):
            return load(match[wanted])
        raise DataError(
            f"{source} has no sheet {wanted!r}, only {', '.join(map(repr, names))}."
            f"{did_you_mean(wanted, names)} Change sheet under [read] in regrow.toml."
        )
    narrow = []
    for metadata in workbook.sheets_metadata:
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
            sheet = load(metadata.name)
            if sheet.width > 1 and sheet.height > 1:
                return sheet
            narrow += [sheet] if sheet.height else []
    if not narrow:
        raise limits.empty_file(source)
    return narrow[0]
