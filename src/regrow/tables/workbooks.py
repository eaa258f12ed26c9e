"""Spreadsheets. A sheet is written out as CSV, so that the same rules find its header and its footer."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from regrow.errors import DataError, did_you_mean
from regrow.tables import limits
from regrow.tables.delimited import read_delimited
from regrow.tables.names import match_columns
from regrow.tables.options import Conventions, ReadOptions
from regrow.tables.raw import RawTable
from regrow.tables.text import blocks
from regrow.tables.typed import as_text

_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"')


def read_workbook(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    from python_calamine import CalamineError, CalamineWorkbook

    text = io.StringIO(newline="")
    try:
        _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            rows = _sheet(workbook, path.name, options.sheet).iter_rows()
            csv.writer(text).writerows(map(as_text, row) for row in rows)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path.name} is not a readable workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    text.seek(0)
    as_csv = msgspec.structs.replace(options, separator=",")
    for part in read_delimited(blocks(text, path.name), path.name, as_csv):
        yield replace(part, conventions=Conventions())


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_ratio(unpacked, path.stat().st_size, path.name)
        if unpacked > limits.MAX_WORKBOOK:
            raise DataError(
                f"{path.name} unpacks to more than the limit of {limits.MAX_WORKBOOK // limits.MIB:,} MiB. "
                "Save it as CSV."
            )
        # A sheet is held as a full grid, so one stray cell far away would take all memory.
        for name in (name for name in archive.namelist() if "/worksheets/" in name):
            with archive.open(name) as member:
                extent = _EXTENT.search(member.read(4096))
            letters, rows = extent.groups() if extent else (b"", b"0")
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
            if columns * int(rows) > limits.MAX_SHEET_CELLS:
                raise DataError(
                    f"{path.name} has a sheet up to cell {(letters + rows).decode()}, and the limit is "
                    f"{limits.MAX_SHEET_CELLS:,} cells. Delete stray cells, or save the table as CSV."
                )


def _sheet(workbook: Any, source: str, wanted: str | None) -> Any:
    """The sheet that the user named, or else the first visible one that holds more than a note."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    def load(name: str) -> Any:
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
