"""Where the table starts in a text file or a sheet: its separator, and its header below any titles."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from regrow.tables import limits
from regrow.tables.parse.dates import looks_like_date
from regrow.tables.parse.missing import means_missing
from regrow.tables.parse.numbers import looks_like_number

Row = list[str]

NO_SEPARATOR = "\x1f"  # for a file of one column
_SEPARATORS = "\t;|,"  # On a tie the first wins: commas also occur in numbers and prose.
_SAMPLE_ROWS = 100
_SAMPLE_SIZE = 1 << 18
_SAMPLE_COLUMNS = 60
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_DECLARED = re.compile(r'"?sep=([\t -~])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_PLACEHOLDER = re.compile(r"(?:[xyv]|col(?:umn)?|var|field|unnamed:)[ _]?\d*", re.IGNORECASE).fullmatch
_DATA = re.compile(r"(?<![a-z^])\d|^[+-]?inf", re.IGNORECASE).search  # "about 5", but not "m2"
_YEAR = re.compile(r"(?:19|20)\d\d").fullmatch


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Row  # as written, and as wide as a row of data
    start: int  # where the data rows begin: a position in the text, or a row of the sheet
    fit: float  # the share of the first lines that have this width
    titles: int = 0  # how many lines with text are above the header
    skipped: tuple[str, ...] = ()  # describes the row of units below the header, if there is one

    @property
    def needed_width(self) -> int:
        """A row may leave out the blank columns at the end."""
        return max((position for position, name in enumerate(self.header) if name), default=0) + 1


def shorten(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def filled(row: Row) -> Row:
    return [cell for cell in map(str.strip, row) if cell]


def is_value(cell: str) -> bool:
    return looks_like_number(cell) or looks_like_date(cell)


def find_layout(text: str, preferred: str | None, source: str) -> Layout | None:
    """The layout that the first lines fit best, or None if they are all blank."""
    declared = _DECLARED.match(text)
    offset = declared.end() if declared else 0
    if declared:
        preferred = declared[1]
    candidates = {mark: _text_layout(text, offset, mark, source) for mark in _SEPARATORS + (preferred or "")}
    best = max(filter(None, candidates.values()), key=lambda layout: layout.fit, default=None)
    stated = candidates.get(preferred or "")
    if best and stated and (stated.titles <= best.titles or stated.fit == best.fit):
        return stated
    return best or _text_layout(text, offset, NO_SEPARATOR, source)


def _text_layout(text: str, offset: int, separator: str, source: str) -> Layout | None:
    if separator != NO_SEPARATOR and text.find(separator, offset, offset + 2 * limits.MAX_CELL) < 0:
        return None
    position = offset

    def lines() -> Iterator[str]:
        nonlocal position
        for line in LINE.finditer(text, offset):
            position = line.end()
            yield line.group()

    try:
        return layout_of(((position, row) for row in split_rows(lines(), separator)), separator, source)
    except csv.Error:  # With the wrong separator, a whole line is one cell, and may be too large.
        if separator == NO_SEPARATOR:
            raise limits.cell_too_large(source) from None
        return None


def layout_of(all_rows: Iterable[tuple[int, Row]], separator: str, source: str) -> Layout | None:
    """The layout of the first rows, or None if they are no table. Each row comes with where it ends."""
    rows: list[Row] = []
    ends: list[int] = []
    for end, row in islice(all_rows, 100 * _SAMPLE_ROWS):
        if not ends:
            limits.check_columns(len(row), source)
        if filled(row):
            rows.append([cell.strip() for cell in row])
            ends.append(end)
        if len(rows) == _SAMPLE_ROWS or (end > _SAMPLE_SIZE and len(rows) > 8):
            break
    if rows and separator == NO_SEPARATOR:
        return Layout(separator, rows[0][:1], ends[0], 1.0)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return None
    width = max(widths, key=lambda width: (widths[width], width))
    top = _below_details(rows) or _first_full_row(rows, width)
    if top is None:
        return None
    if len(rows[0]) == 1 and widths.total() <= max(1, (len(rows) - top) / 2):
        return None  # One column, with this character in some of its cells.
    while _names_follow(rows[top], rows[top + 1 :]):
        top += 1
    has_units = _units_follow(rows[top + 1 :])
    last = top + has_units
    return Layout(
        separator,
        _widened(rows[top], rows[last + 1 :]),
        start=ends[last],
        fit=widths[width] / len(rows),
        titles=top,
        skipped=(f"the units {shorten(' '.join(filled(rows[last])))!r}",) if has_units else (),
    )


def _below_details(rows: list[Row]) -> int | None:
    """The position of a header that has only pairs above it, such as "Exported, 2024-01-02"."""
    position = next((position for position, row in enumerate(rows) if len(filled(row)) > 2), None)
    return position if position and _are_names(rows[position], rows[position + 1 :]) else None


def _first_full_row(rows: list[Row], width: int) -> int | None:
    """The first row that is not a title: it fills more than half of the columns that are in use."""
    used = max((len(filled(row)) for row in rows if len(row) == width), default=0)
    for position, row in enumerate(rows):
        cells = filled(row)
        is_detail = len(cells) <= 2 and cells[0].endswith(":") and not cells[-1].endswith(":")
        is_comment = row[0].startswith("#") and len(row) != width
        beside_index = not row[0] and len(cells) == used - 1
        if len(row) == 1 or is_detail or is_comment or (len(cells) <= used / 2 and not beside_index):
            continue
        names = [cell for cell in cells[:_SAMPLE_COLUMNS] if _YEAR(cell) or not is_value(cell)]
        if position == 0 or len(names) == len(cells[:_SAMPLE_COLUMNS]):
            return position
        # If this is data already, the header is a sparse row above it, or the separator is wrong.
        above = rows[position - 1]
        if len(above) > 1 and len(filled(above)) == 1 and not is_value(cells[0]):
            return position  # A title, and then names such as id, 1, 2, 3.
        if len(above) > 1:
            return position - 1
        return position if len(names) > len(cells[:_SAMPLE_COLUMNS]) / 2 else None
    return None


def _value_columns(rows: list[Row]) -> set[int]:
    """The columns in which the first of these rows mostly hold numbers or dates."""
    votes: Counter[int] = Counter()
    for row in rows[:8]:
        for column, cell in enumerate(row[:_SAMPLE_COLUMNS]):
            if not means_missing(cell):
                votes[column] += 1 if is_value(cell) else -1
    return {column for column, lead in votes.items() if lead > 0}


def _are_names(row: Row, below: list[Row]) -> bool:
    """Whether a row has only words, some of them above numbers or dates."""
    words = filled(row[:_SAMPLE_COLUMNS])
    if any(means_missing(word) or is_value(word) for word in words):
        return False
    return any(column < len(row) and row[column] for column in _value_columns(below))


def _names_follow(row: Row, below: list[Row]) -> bool:
    """Whether `row` only groups or numbers the columns, and the next row names them."""
    if not below or not _are_names(below[0], below[1:]):
        return False
    upper, names = filled(row), filled(below[0])
    if len(names) < len(upper):
        return False
    has_gaps = len(filled(row[1:])) < len(filled(below[0][1:]))
    is_repetitive = len(set(upper)) < len(upper) and len(set(names)) == len(names)
    is_numbering = len(upper) > 2 and all(map(_PLACEHOLDER, upper)) and len(_value_columns(below[1:])) > 1
    return has_gaps or is_repetitive or is_numbering or any(map(is_value, upper[:_SAMPLE_COLUMNS]))


def _units_follow(below: list[Row]) -> bool:
    """Whether the first row below the header has only words above the numbers, or only dashes."""
    if len(below) < 2 or len(below[0]) == 1:
        return False
    cells = below[0][:_SAMPLE_COLUMNS]
    if not "".join(cells).strip("-"):
        # A dash or two is also a missing value.
        return any(len(cell) > 2 for cell in cells) and not any(max(cells) in row for row in below[1:])
    written = {column: cell for column, cell in enumerate(cells) if not means_missing(cell)}
    if not written or any(_DATA(cell) or is_value(cell) for cell in written.values()):
        return False
    # A word that occurs again among the numbers, such as "pending", is a cell of data.
    recurs = any(row[column : column + 1] == [cell] for column, cell in written.items() for row in below[1:])
    return not recurs and written.keys() <= _value_columns(below[1:])


def _widened(header: Row, rows: list[Row]) -> Row:
    """The header, with a blank name added if every row has one cell more."""
    if not rows or any(len(row) != len(header) + 1 for row in rows):
        return header
    if not any(row[-1] for row in rows):
        return [*header, ""]
    # R leaves the column of row names out of the header.
    is_row_names = [row[0] for row in rows] == [str(number + 1) for number in range(len(rows))]
    return ["", *header] if is_row_names and len(rows) > 2 else header
