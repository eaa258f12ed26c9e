"""Where the table ends in a text file or a sheet: above its totals and notes."""

import re
from contextlib import suppress
from typing import Literal

from regrow.tables.io.header import LINE, Layout, Row, filled, is_value, shorten, split_rows
from regrow.tables.parse.missing import means_missing
from regrow.tables.parse.numbers import Marks, looks_like_number, read_number

_TAIL_SIZE = 1 << 16
_ROWS_COMPARED = 200
_MOST_NOTES = 20
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum(?:me)?:?|gesamt:?|合计|合計|总计", re.IGNORECASE).fullmatch
_NOTE = re.compile(
    r"(?:sources?|notes?):|(?:generated|exported) (?:on|at|by)\b|# |```|©|\(?\d+ rows?\b", re.IGNORECASE
).match


def cut_footer(text: str, layout: Layout) -> tuple[str, list[str]]:
    """The last block of a text file without its footer, and a description of each line that was cut."""
    lines = LINE.findall(text[-_TAIL_SIZE:])[len(text) > _TAIL_SIZE :]
    rows = [next(split_rows([line], layout.separator), []) for line in lines]
    # A line with an odd number of quotes belongs to a cell of several lines, so it is data.
    first = max((index + 1 for index, line in enumerate(lines) if line.count('"') % 2), default=0)
    end, skipped = find_footer(rows, layout, first, open_end=not text.endswith(("\n", "\r")))
    return text[: len(text) - sum(map(len, lines[end:]))], skipped


def find_footer(
    rows: list[Row], layout: Layout, first: int = 0, open_end: bool = False
) -> tuple[int, list[str]]:
    """Where the footer starts in a table's last rows, at `first` or later, and a description of its lines."""
    end, width = len(rows), len(layout.header)
    skipped: list[str] = []
    while end > first and width > 1 and len(skipped) < _MOST_NOTES:
        if cells := filled(rows[end - 1]):
            above = rows[max(0, end - 1 - _ROWS_COMPARED) : end - 1]
            if not _is_footer(rows[end - 1], above, width, is_finished=end < len(rows) or not open_end):
                break
            skipped.insert(0, f"the footer {shorten(layout.separator.join(cells))!r}")
        end -= 1
    # Without a footer, the empty rows at the end are rows in which every value is missing.
    return end if skipped else len(rows), skipped


def _is_footer(row: Row, above: list[Row], width: int, is_finished: bool) -> bool:
    cells = filled(row)
    data = [other for other in above if len(other) == width and len(filled(other)) > 1]
    if not data or is_value(cells[0]) or means_missing(cells[0]):
        return False
    if _TOTAL(cells[0]):
        return _is_total(row, data)
    is_short = len(row) < width
    if not row[0].strip() or not (is_short or len(cells) == 1):
        return False
    if _NOTE(cells[0]):
        return is_short or not any(_NOTE(other[0]) for other in data)
    since_data = above[max(position for position, other in enumerate(above) if other is data[-1]) + 1 :]
    has_gap_above = any(not filled(other) for other in since_data)
    # A line of full width could be a row with one value, so a note must have more words than any value.
    spaces = 0 if is_short else max(not has_gap_above, *(other[0].strip().count(" ") for other in data))
    is_prose = cells[0].count(" ") > spaces
    if is_prose and len(cells) == 1 and all(is_value(other[0].strip()) for other in data[-5:]):
        return is_finished or not cells[0][0].isdigit()
    return has_gap_above and (is_prose or cells[0].endswith(":")) and (is_short or width > 2)


def _is_total(row: Row, data: list[Row]) -> bool:
    """Total is also a brand and a category, so the row has to differ from the data in some other way."""
    label, *numbers = filled(row)
    label_column = [cell.strip() for cell in row].index(label)
    if any(other[label_column].strip() == label for other in data if label_column < len(other)):
        return False
    if not all(looks_like_number(cell) or means_missing(cell) for cell in numbers):
        return False
    if len(row) < len(data[-1]) or all(
        is_value(other[label_column].strip()) for other in data[-5:] if other[label_column:]
    ):
        return True
    columns = [[other[column].strip() for other in data] for column in range(len(data[-1]))]
    lacks_a_label = any(
        not cell.strip() and all(cells) and not any(map(looks_like_number, cells))
        for cell, cells in zip(row, columns, strict=False)
    )
    comparisons = set(map(_compare, row, columns, strict=False))
    if len(data) == 1:
        return lacks_a_label and "sum" in comparisons
    return "sum" in comparisons or (lacks_a_label and "outside" in comparisons)


def _compare(cell: str, cells: list[str]) -> Literal["sum", "outside"] | None:
    """Whether a cell is the sum of the numbers above it, or only outside their range.

    Of a long column only the last numbers are known, so any larger number counts as the sum.
    """
    for mark in ".,":
        marks = Marks(mark, mark, mark)
        with suppress(ValueError):
            numbers = [read_number(other, marks) for other in cells if not means_missing(other)]
            number = read_number(cell.strip(), marks)
            if len(cells) > 1 and min(numbers) <= number <= max(numbers):
                return None
            excess = (number - sum(numbers)) / (sum(numbers) or float("nan"))
            is_more = excess > 0 and len(cells) > _ROWS_COMPARED / 2 and min(numbers) >= 0
            return "sum" if abs(excess) < 1e-3 or is_more else "outside"
    return None
