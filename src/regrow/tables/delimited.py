"""CSV and its kin. Arrow parses each block; Python's parser takes over a block with ragged lines."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from regrow.errors import DataError
from regrow.tables import limits
from regrow.tables.footers import cut_footer
from regrow.tables.layout import NO_SEPARATOR, Layout, filled, find_layout, split_rows
from regrow.tables.names import clean_names
from regrow.tables.options import Conventions, ReadOptions
from regrow.tables.raw import RawTable
from regrow.tables.text import not_text

_END = "\x1eend"  # A row added to each block. If it does not come back, a quote was left open.
_MOST_CARRIED = 4
_NARROW = 3  # With this few columns, a row of empty cells is likely to be a real row.


def read_delimited(
    blocks: Iterator[tuple[str, bool]], source: str, options: ReadOptions
) -> Iterator[RawTable]:
    try:
        yield from _read(blocks, source, options)
    except csv.Error:
        raise limits.cell_too_large(source) from None


def _read(blocks: Iterator[tuple[str, bool]], source: str, options: ReadOptions) -> Iterator[RawTable]:
    layout = None
    carried: list[str] = []
    for text, is_last in blocks:
        skipped = []
        if layout is None:
            layout = _layout_of(text, source, options)
            text = text[layout.start :]
            if layout.units:
                skipped.append(f"the units {_shorten(' '.join(filled(layout.units)))!r}")
        if is_last:
            text, notes = cut_footer(text, layout)
            skipped += [f"the footer {_shorten(note)!r}" for note in notes]
        open_end = bool(text) and not text.endswith(("\n", "\r"))
        carried.append(text + "\n" if open_end else text)
        parsed = _parse("".join(carried), layout)
        if parsed is None:
            if is_last or len(carried) == _MOST_CARRIED:
                raise DataError(
                    f"{source} has a quote that is never closed, so it may be half written. "
                    "Export it again, or wait until it is complete."
                )
            continue
        carried.clear()
        cells, widths = parsed
        if open_end and widths.get(len(cells) - 1, len(layout.header)) < len(layout.header):
            raise DataError(
                f"{source} stops in the middle of a row, after {_shorten(text[-200:].splitlines()[-1])!r}, "
                "so it looks half written. Export it again, or wait until it is complete."
            )
        separator = None if layout.separator == NO_SEPARATOR else layout.separator
        raw = RawTable(cells, source, Conventions(separator), open_end=open_end, skipped=tuple(skipped))
        yield _only_data(raw, widths, layout, options)


def _layout_of(text: str, source: str, options: ReadOptions) -> Layout:
    layout = find_layout(text, options.separator, source)
    if layout is None:
        raise DataError(f"{source} is empty. Check the export that wrote it.")
    header = "".join(layout.header)
    if header.count("\0") > len(header) / 4 or header.lower().startswith(("<!doctype", "<html", "<?xml")):
        raise not_text(source)
    limits.check_columns(len(layout.header), source)
    return layout


def _parse(text: str, layout: Layout) -> tuple[pa.Table, dict[int, int]] | None:
    """The cells, and the widths of ragged rows by position. None if the text ends inside a quoted cell."""
    names = clean_names(layout.header)
    text += _END + layout.separator * (len(names) - 1) + "\n"
    cells = None if layout.spaced else _parse_with_arrow(text, names, layout.separator)
    widths: dict[int, int] = {}
    if cells is None:
        cells, widths = _parse_with_python(text, names, layout.separator)
    if not len(cells) or cells.column(0)[-1].as_py() != _END:
        return None
    return cells.slice(0, len(cells) - 1), widths


def _parse_with_arrow(text: str, names: list[str], separator: str) -> pa.Table | None:
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            # Arrow refuses a row that spans three of its blocks, so it never passes a cell over the limit.
            pyarrow.csv.ReadOptions(column_names=names, block_size=limits.MAX_CELL // 2),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values='"' in text, ignore_empty_lines=len(names) > 1
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None


def _parse_with_python(text: str, names: list[str], separator: str) -> tuple[pa.Table, dict[int, int]]:
    width = len(names)
    cells: list[str] = []
    widths = {}
    for row in split_rows(io.StringIO(text, newline=""), separator):
        if len(row) != width:
            if width > 1 and len(row) <= 1 and not filled(row):
                continue
            if 0 < len(row) < width or filled(row[width:]):
                widths[len(cells) // width] = len(row)
            row = (row + [""] * width)[:width]
        cells += row
    texts = pa.array(cells, pa.string())
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    columns = [texts.take(np.arange(column, len(cells), width)) for column in range(width)]
    return pa.table(columns, names=names), widths


def _only_data(raw: RawTable, widths: dict[int, int], layout: Layout, options: ReadOptions) -> RawTable:
    """Drop spacer rows and repeated headers with their titles, and say why the ragged rows are broken."""
    cells, width = raw.cells, len(layout.header)
    named = max(position for position, name in enumerate(layout.header) if name) + 1
    drop = np.zeros(len(cells), bool)
    skipped = list(raw.skipped)
    keep_empty = (
        len(filled(layout.header)) <= _NARROW if options.keep_empty_rows is None else options.keep_empty_rows
    )
    if not keep_empty and all(column.null_count for column in cells.columns):
        drop |= reduce(pc.and_, (column.is_null() for column in cells.columns)).to_numpy()
        if drop.any():
            skipped.append(f"{drop.sum():,} of its rows for being empty (keep_empty_rows = true keeps them)")
    for position in _repeated_headers(cells, layout):
        drop[position] = True
        skipped.append("a repeated header")
        if position and _is_title(cells, position - 1, widths):
            drop[position - 1] = True
            skipped.append(f"the title {_shorten(cells.column(0)[position - 1].as_py())!r}")
    dropped_before = np.cumsum(drop) if widths else drop
    broken = {
        position - int(dropped_before[position]): f"the line has {count} cells where the header has {width}"
        for position, count in widths.items()
        if not drop[position] and not named <= count <= width
    }
    cells = cells.filter(~drop) if drop.any() else cells
    return replace(raw, cells=cells, broken=broken, skipped=tuple(dict.fromkeys(skipped)))


def _repeated_headers(cells: pa.Table, layout: Layout) -> list[int]:
    """Positions of the rows that repeat the header, as where files were joined."""
    named = [(column, name) for column, name in enumerate(layout.header) if name]
    if len(named) < 2 or not len(cells):
        return []
    column, name = named[-1]
    candidates = pc.indices_nonzero(pc.starts_with(pc.ascii_ltrim_whitespace(cells.column(column)), name))
    for column, name in named:
        if not len(candidates):
            return []
        texts = pc.utf8_trim(cells.column(column).take(candidates), ' \t\ufeff"')
        candidates = candidates.filter(pc.equal(texts, name).combine_chunks())
    return candidates.to_pylist()


def _is_title(cells: pa.Table, position: int, widths: dict[int, int]) -> bool:
    first, *others = (column[position].as_py() for column in cells.columns)
    return bool(first) and not any(others) and (position in widths or " " in first)


def _shorten(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."
