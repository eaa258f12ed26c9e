"""Where the table ends in a text file: above its totals and notes."""

import re
from contextlib import suppress
from typing import Literal

from regrow.tables.io.header import Layout, Row, filled, is_value, lines_of, split_rows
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
    """The rows at the end of a file without what follows them, and the lines cut that were not blank."""
    lines = list(lines_of(text[-_TAIL_SIZE:]))[len(text) > _TAIL_SIZE :]
    if len(layout.header) == 1:
        return text, []
    rows = [next(split_rows(iter([line]), layout.separator), []) for line in lines]
    end = len(rows)
    notes: list[str] = []
    while end and len(notes) < _MOST_NOTES and not lines[end - 1].count('"') % 2:
        if filled(rows[end - 1]):
            above = rows[max(0, end - 1 - _ROWS_COMPARED) : end - 1]
            is_finished = lines[end - 1].endswith(("\n", "\r"))
            if not _is_footer(rows[end - 1], above, len(layout.header), is_finished):
                break
            notes.insert(0, layout.separator.join(filled(rows[end - 1])))
        end -= 1
    if not notes:  # Empty rows that set nothing off are rows whose every value is missing.
        return text, []
    return text[: len(text) - sum(map(len, lines[end:]))], notes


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
    is_set_off = any(not filled(other) for other in since_data)
    # A line of full width is also a row with one value, so it takes more words than a value has.
    spaces = 0 if is_short else max(not is_set_off, *(other[0].strip().count(" ") for other in data))
    is_prose = cells[0].count(" ") > spaces
    if is_prose and len(cells) == 1 and all(is_value(other[0].strip()) for other in data[-5:]):
        return is_finished or not cells[0][0].isdigit()
    return is_set_off and (is_prose or cells[0].endswith(":")) and (is_short or width > 2)


def _is_total(row: Row, data: list[Row]) -> bool:
    """Total is also a brand and a category, so the row has to differ from the data in some other way."""
    label, *figures = filled(row)
    place = [cell.strip() for cell in row].index(label)
    if any(other[place].strip() == label for other in data if place < len(other)):
        return False
    if not all(looks_like_number(cell) or means_missing(cell) for cell in figures):
        return False
    if len(row) < len(data[-1]) or all(
        is_value(other[place].strip()) for other in data[-5:] if other[place:]
    ):
        return True
    columns = [[other[column].strip() for other in data] for column in range(len(data[-1]))]
    lacks_a_label = any(
        not cell.strip() and all(cells) and not any(map(looks_like_number, cells))
        for cell, cells in zip(row, columns, strict=False)
    )
    standings = set(map(_standing, row, columns))
    if len(data) == 1:
        return lacks_a_label and "sum" in standings
    return "sum" in standings or (lacks_a_label and "beyond" in standings)


def _standing(cell: str, cells: list[str]) -> Literal["sum", "beyond"] | None:
    """How a number stands out from those above it. If they are only the column's end, its sum is more than theirs."""
    for mark in ".,":
        marks = Marks(mark, mark, mark)
        with suppress(ValueError):
            numbers = [read_number(other, marks) for other in cells if not means_missing(other)]
            number = read_number(cell.strip(), marks)
            if len(cells) > 1 and min(numbers) <= number <= max(numbers):
                return None
            excess = (number - sum(numbers)) / (sum(numbers) or float("nan"))
            is_more = excess > 0 and len(cells) > _ROWS_COMPARED / 2 and min(numbers) >= 0
            return "sum" if abs(excess) < 1e-3 or is_more else "beyond"
    return None
