"""Where the table starts in a text file: its separator, and its header below any titles."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from regrow.tables import limits
from regrow.tables.dates import looks_like_date
from regrow.tables.missing import means_missing
from regrow.tables.numerals import looks_like_number

Row = list[str]

NO_SEPARATOR = "\x1f"  # for a file of one column
_SEPARATORS = "\t;|,"  # On a tie the first wins: commas also occur in numbers and prose.
_SAMPLE_ROWS = 100
_SAMPLE_SIZE = 1 << 18
_COLUMNS_JUDGED = 60
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_DECLARED = re.compile(r'"?sep=([\t -~])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_PLACEHOLDER = re.compile(r"(?:[xyv]|col(?:umn)?|var|field|unnamed:)[ _]?\d*", re.IGNORECASE).fullmatch
_YEAR = re.compile(r"(?:19|20)\d\d").fullmatch


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Row  # as written, and as wide as a row of data
    start: int  # where the rows of data begin in the text
    fit: float  # the share of the first lines that have this width
    spaced: bool = False  # a space comes between separator and quote, which only Python's parser allows
    units: Row | None = None  # a row below the header that is not data


def lines_of(text: str) -> Iterator[str]:
    return (line.group() for line in _LINE.finditer(text))


def split_rows(lines: Iterator[str], separator: str) -> Iterator[Row]:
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
    if preferred and (layout := _layout(text, offset, preferred, source)):
        return layout
    layouts = filter(None, (_layout(text, offset, separator, source) for separator in _SEPARATORS))
    best = max(layouts, key=lambda layout: layout.fit, default=None)
    return best or _layout(text, offset, NO_SEPARATOR, source)


def _sample(text: str, offset: int, separator: str) -> tuple[list[Row], list[int]]:
    """The first rows that are not blank, trimmed, and where each ends."""
    position = offset

    def counted() -> Iterator[str]:
        nonlocal position
        for line in _LINE.finditer(text, offset):
            position = line.end()
            yield line.group()

    rows, ends = [], []
    for row in islice(split_rows(counted(), separator), 100 * _SAMPLE_ROWS):
        if filled(row):
            rows.append([cell.strip() for cell in row])
            ends.append(position)
        if len(rows) == _SAMPLE_ROWS or (position > _SAMPLE_SIZE and len(rows) > 8):
            break
    return rows, ends


def _layout(text: str, offset: int, separator: str, source: str) -> Layout | None:
    if separator != NO_SEPARATOR and text.find(separator, offset, offset + 2 * limits.MAX_CELL) < 0:
        return None
    limits.check_columns(next(lines_of(text[: limits.MAX_CELL]), "").count(separator) // 2, source)
    try:
        rows, ends = _sample(text, offset, separator)
    except csv.Error:  # With the wrong separator, a whole line is one cell.
        if separator == NO_SEPARATOR:
            raise
        return None
    if not rows:
        return None
    if separator == NO_SEPARATOR:
        return Layout(separator, rows[0][:1], ends[0], 1.0)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths or (len(rows[0]) == 1 and widths.total() < len(rows) / 2 and len(rows) > 12):
        return None
    width = max(widths, key=lambda width: (widths[width], width))
    limits.check_columns(width, source)
    top = _first_full_row(rows, width)
    if top is None:
        return None
    while _names_follow(rows[top], rows[top + 1 :]):
        top += 1
    has_units = _units_follow(rows[top + 1 :])
    last = top + has_units
    return Layout(
        separator,
        _widened(rows[top], rows[last + 1 :]),
        ends[last],
        widths[width] / len(rows),
        spaced=any(f'{separator} "' in line for line in islice(lines_of(text[ends[top] : ends[-1]]), 100)),
        units=rows[last] if has_units else None,
    )


def _first_full_row(rows: list[Row], width: int) -> int | None:
    """The first row that is no title: it has something above more than half of the columns in use."""
    used = max((len(filled(row)) for row in rows if len(row) == width), default=0)
    for position, row in enumerate(rows):
        cells = filled(row)
        is_detail = len(cells) <= 2 and cells[0].endswith(":") and not cells[-1].endswith(":")
        is_comment = row[0].startswith("#") and len(row) != width
        beside_index = not row[0] and len(cells) == used - 1
        if len(row) == 1 or is_detail or is_comment or (len(cells) <= used / 2 and not beside_index):
            continue
        names = [cell for cell in cells[:_COLUMNS_JUDGED] if _YEAR(cell) or not is_value(cell)]
        if position == 0 or len(names) == len(cells[:_COLUMNS_JUDGED]):
            return position
        # This is data already, so the header is a sparse row above it, or the separator is wrong.
        if len(rows[position - 1]) > 1:
            return position - 1
        return position if len(names) > len(cells[:_COLUMNS_JUDGED]) / 2 else None
    return None


def _value_columns(rows: list[Row]) -> set[int]:
    """The columns in which the first of these rows mostly hold numbers or dates."""
    votes: Counter[int] = Counter()
    for row in rows[:8]:
        for column, cell in enumerate(row[:_COLUMNS_JUDGED]):
            if not means_missing(cell):
                votes[column] += 1 if is_value(cell) else -1
    return {column for column, lead in votes.items() if lead > 0}


def _names_follow(row: Row, below: list[Row]) -> bool:
    """Whether `row` only groups or numbers the columns, and the next row names them."""
    if len(below) < 2:
        return False
    names = filled(below[0])
    if len(names) < len(filled(row)) or any(map(means_missing, names)):
        return False
    if any(is_value(name) for name in names[:_COLUMNS_JUDGED]):
        return False
    above_values = len([column for column in _value_columns(below[1:]) if filled(below[0][column:][:1])])
    if not above_values:
        return False
    has_gaps = len(filled(row[1:])) < len(filled(below[0][1:]))
    is_repetitive = len(set(filled(row))) < len(filled(row)) and len(set(names)) == len(names)
    is_numbering = all(map(_PLACEHOLDER, filled(row))) and above_values > 1
    return has_gaps or is_repetitive or is_numbering or any(map(is_value, filled(row)[:_COLUMNS_JUDGED]))


def _units_follow(below: list[Row]) -> bool:
    """Whether the first row below the header has words above the numbers, and nothing above the rest."""
    if len(below) < 3 or len(below[0]) == 1:
        return False
    written = {
        column: cell for column, cell in enumerate(below[0][:_COLUMNS_JUDGED]) if not means_missing(cell)
    }
    if not written or any(character.isdecimal() for cell in written.values() for character in cell[:1]):
        return False
    return (
        not any(map(is_value, written.values()))
        and written.keys() <= _value_columns(below[1:])
        and (not any(cell.lower().lstrip("+-") in ("inf", "infinity") for cell in written.values()))
    )


def _widened(header: Row, rows: list[Row]) -> Row:
    """The header, with a blank name added if every row has one cell more."""
    if not rows or any(len(row) != len(header) + 1 for row in rows):
        return header
    if not any(row[-1] for row in rows):
        return [*header, ""]
    # R leaves the column of row names out of the header.
    is_row_names = [row[0] for row in rows] == [str(number + 1) for number in range(len(rows))]
    return ["", *header] if is_row_names and len(rows) > 2 else header
