"""Spreadsheets. The rules for CSV find a sheet's header and footer; the cells between keep their types."""

import csv
import io
import re
import zipfile
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec
import pyarrow as pa

from regrow.errors import DataError, did_you_mean
from regrow.tables import limits
from regrow.tables.io.delimited import read_delimited
from regrow.tables.io.footers import cut_footer
from regrow.tables.io.header import filled, find_layout
from regrow.tables.io.repeated_headers import shorten
from regrow.tables.io.text import blocks
from regrow.tables.names import match_columns
from regrow.tables.options import Conventions, ReadOptions
from regrow.tables.parse.typed import as_text, column_of, flat_table
from regrow.tables.raw import RawTable, without_empty_rows

Row = list[Any]

_EDGE_ROWS = 250  # at each end of a sheet: more than the rules for headers and footers look at
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c (?:[^>]* )?r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>\s*<[^/]')


def read_workbook(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as file:
            _check_size(archive, path)
            with CalamineWorkbook.from_filelike(file) as workbook:
                rows = _sheet(workbook, archive, path.name, options.sheet).to_python()
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(
            f"{path.name} is not a readable workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    if raw := _table(rows, path.name):
        yield raw if options.keep_empty_rows else without_empty_rows(raw)
        return
    # The lines of a text file were pasted into one column, or there is no table at all.
    text, as_csv = (
        io.StringIO("".join(_lines(rows)), newline=""),
        msgspec.structs.replace(options, separator=","),
    )
    for part in read_delimited(blocks(text, path.name), path.name, as_csv):
        yield replace(part, conventions=Conventions())


def _table(rows: list[Row], source: str) -> RawTable | None:
    head = _lines(rows[:_EDGE_ROWS])
    layout = find_layout("".join(head), ",", source)
    if layout is None or len(layout.header) != len(rows[0]):
        return None
    start = _lines_within(head, layout.start)
    skipped = [f"the units {shorten(' '.join(filled(layout.units)))!r}"] if layout.units else []
    body = rows[start:]

    if len(filled(layout.header)) > 1:
        header = [row for row in rows[:start] if _count(row)][-2 if layout.units else -1]
        for at in [at for at, row in enumerate(body) if row == header][::-1]:
            has_title = (
                bool(at and layout.titles) and _count(body[at - 1]) == 1 and " " in str(body[at - 1][0])
            )
            del body[at - has_title : at + 1]
            skipped.append("a repeated header")

    tail = _lines(body[-_EDGE_ROWS:])
    kept, notes = cut_footer("".join(tail), layout)
    del body[len(body) - len(tail) + _lines_within(tail, len(kept)) :]
    skipped += [f"the footer {shorten(note)!r}" for note in notes]

    columns = [_column([row[place] for row in body]) for place in range(len(layout.header))]
    return RawTable(flat_table(layout.header, columns, source), source, skipped=tuple(dict.fromkeys(skipped)))


def _count(row: Row) -> int:
    return len(filled(list(map(str, row))))


def _lines(rows: Sequence[Row]) -> list[str]:
    def line(row: Row) -> str:
        csv.writer(text := io.StringIO()).writerow(map(as_text, row))
        return text.getvalue()

    return list(map(line, rows))


def _lines_within(lines: list[str], characters: int) -> int:
    return bisect_left(list(accumulate(map(len, lines), initial=0)), characters)


def _column(cells: Row) -> pa.ChunkedArray:
    column = column_of([None if cell == "" else cell for cell in cells])
    if column.type == pa.float64():  # A sheet has no other type for whole numbers.
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return column


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    limits.check_ratio(unpacked, path.stat().st_size, path.name)
    if unpacked > limits.MAX_WORKBOOK:
        raise DataError(
            f"{path.name} unpacks to more than the limit of {limits.MAX_WORKBOOK // limits.MIB:,} MiB. "
            "Save it as CSV."
        )


def _check_extent(archive: zipfile.ZipFile, sheet: str, source: str) -> None:
    """A sheet is held as a full grid up to its last value, so one stray value far away would take all memory."""
    letters, rows, rest = set[bytes](), 0, b""
    with suppress(LookupError, ElementTree.ParseError), archive.open(_member(archive, sheet)) as member:
        while block := member.read(limits.MIB):
            if cells := _FILLED_CELL.findall(rest + block):
                letters.update(cell[0] for cell in cells)
                rows = max(rows, int(cells[-1][1]))
            rest = block[-200:]
    last = max(letters, key=lambda name: (len(name), name), default=b"")
    if (
        rows * sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))
        > limits.MAX_SHEET_CELLS
    ):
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
    about = {entry.get("name"): entry.attrib for entry in book.iterfind(".//{*}sheet")}[sheet]
    wanted = {key.rpartition("}")[2]: value for key, value in about.items()}["id"]
    target = {link.get("Id"): link.attrib for link in links}[wanted]["Target"]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _sheet(workbook: Any, archive: zipfile.ZipFile, source: str, wanted: str | None) -> Any:
    """The sheet that the user named, or else the first visible one that holds more than a note."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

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
    for about in workbook.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = load(about.name)
            if sheet.width > 1 and sheet.height > 1:
                return sheet
            narrow += [sheet] if sheet.height else []
    if not narrow:
        raise DataError(f"{source} is empty. Check the export that wrote it.")
    return narrow[0]
