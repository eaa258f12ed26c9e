"""CSV, TSV and other delimited text.

Arrow parses each block. It cannot keep a ragged line or see a quote after a space, so the csv module reads
the blocks that have those.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from regrow.errors import DataError
from regrow.tables import limits
from regrow.tables.arrays import null_where
from regrow.tables.io.footers import cut_footer
from regrow.tables.io.header import NO_SEPARATOR, Layout, filled, find_layout, shorten, split_rows
from regrow.tables.io.text import not_text
from regrow.tables.names import clean_names
from regrow.tables.options import Conventions
from regrow.tables.raw import RawTable

_SAMPLE_SIZE = 1 << 16
_END = "\x1eend"  # A row added to each block. If it does not come back, the block ends inside quotes.


def read_delimited(
    blocks: Iterable[tuple[str, bool]], source: str, separator: str | None
) -> Iterator[RawTable]:
    """One part for each block of text. `separator` is used unless the text clearly has another one."""
    layout, unfinished = None, ""
    for block, is_last in blocks:
        text, skipped = unfinished + block, []
        if layout is None:
            layout = _checked_layout(text, source, separator)
            text, skipped = text[layout.start :], list(layout.skipped)
        if is_last:
            text, footer = cut_footer(text, layout)
            skipped += footer
        open_end = bool(text) and not text.endswith(("\n", "\r"))
        cells, ragged, unfinished = _parse(text + "\n" if open_end else text, layout, source)
        if len(unfinished) > limits.MAX_LINE:
            raise limits.line_too_long(source)
        if is_last and unfinished:
            raise _half_written(
                source, f"has a quote that is never closed, in {shorten(unfinished.strip())!r}"
            )
        if open_end and ragged.get(len(cells) - 1, cells.num_columns) < layout.needed_width:
            raise _half_written(source, f"stops in mid-row, at {shorten(text[-999:].splitlines()[-1])!r}")
        conventions = Conventions(None if layout.separator == NO_SEPARATOR else layout.separator)
        raw = RawTable(cells, source, conventions, open_end=open_end, skipped=tuple(skipped))
        yield _without_repeated_headers(raw, ragged, layout)


def _half_written(source: str, problem: str) -> DataError:
    return DataError(
        f"{source} {problem}, so it looks half written. Export it again, or wait until it is complete."
    )


def _checked_layout(text: str, source: str, separator: str | None) -> Layout:
    layout = find_layout(text, separator, source)
    if layout is None:
        raise limits.empty_file(source)
    header = "".join(layout.header)
    if header.count("\0") > len(header) / 4 or header.lower().startswith(("<!doctype", "<html", "<?xml")):
        raise not_text(source)
    limits.check_columns(len(layout.header), source)
    return layout


def _parse(text: str, layout: Layout, source: str) -> tuple[pa.Table, dict[int, int], str]:
    """The rows, the width of each ragged one, and the start of a row whose quoted cell goes on in the next block."""
    names, separator = clean_names(layout.header), layout.separator
    closed = text + _END + separator * (len(names) - 1) + "\n"
    head, has_quotes = text[:_SAMPLE_SIZE], '"' in text
    is_spaced = head.count(separator + " ") > 0.8 * head.count(separator)
    if not (is_spaced and has_quotes):
        with suppress(pa.ArrowInvalid):
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(closed.encode()),
                # Arrow refuses a row that spans three of its blocks, so it never passes a cell over the limit.
                pyarrow.csv.ReadOptions(column_names=names, block_size=limits.MAX_CELL // 2),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=len(names) > 1
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
            if len(cells) and cells.column(0)[-1].as_py() == _END:
                return cells[:-1], {}, ""
    try:
        cells, ragged, last_start = _parse_with_python(closed, names, separator, source)
    except csv.Error:
        raise limits.cell_too_large(source) from None
    return cells, ragged, text[last_start:]


def _parse_with_python(
    text: str, names: list[str], separator: str, source: str
) -> tuple[pa.Table, dict[int, int], int]:
    """Every row but the last, the widths of the ragged ones, and where the last starts."""
    width, start = len(names), 0
    cells: list[str] = []
    ragged = {}
    stream = io.StringIO(text, newline="")
    for row in split_rows(stream, separator):
        if stream.tell() == len(text):
            break
        start = stream.tell()
        if len(row) != width:
            if width > 1 and len(row) <= 1 and not filled(row):
                continue
            if filled(row if len(row) < width else row[width:]):
                ragged[len(cells) // width] = len(row)
            limits.check_filling(len(cells), start, source)
            row = (row + [""] * width)[:width]
        cells += row
    texts = pa.array(cells, pa.string())
    texts = null_where(pc.equal(texts, ""), texts)
    columns = [texts.take(np.arange(column, len(cells), width)) for column in range(width)]
    return pa.table(columns, names=names), ragged, start


def _without_repeated_headers(raw: RawTable, ragged: dict[int, int], layout: Layout) -> RawTable:
    """Drop the headers and titles of files that were joined, and mark the other ragged rows as broken."""
    cells, width = raw.cells, len(layout.header)
    drop = np.zeros(len(cells), bool)
    skipped = list(raw.skipped)
    for position in _repeated_headers(cells, layout):
        drop[position] = True
        skipped.append("a repeated header")
        if position - 1 in ragged or (position and layout.titles):
            first, *others = (column[position - 1].as_py() for column in cells.columns)
            if first and not any(others) and (position - 1 in ragged or " " in first):
                drop[position - 1] = True
                skipped.append(f"the title {shorten(first)!r}")
    broken = {
        position: f"the line has {count} cells where the header has {width}"
        for position, count in ragged.items()
        if not layout.needed_width <= count <= width
    }
    return replace(raw, broken=broken, skipped=tuple(dict.fromkeys(skipped))).without(drop)


def _repeated_headers(cells: pa.Table, layout: Layout) -> list[int]:
    """Positions of the rows that repeat the header."""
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
