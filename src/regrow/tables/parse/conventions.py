"""Finding a file's conventions: the decimal mark and the day order that its columns show."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.arrays import ROWS_AT_ONCE, in_one_piece, may_contain
from regrow.tables.options import Conventions
from regrow.tables.parse import dates, numbers
from regrow.tables.parse.missing import means_missing

_MOST_OTHER_VALUES = 20
_SAMPLE = 2_000
_CLEAR_MAJORITY = 0.95


@dataclass
class _Vote:
    """Finds which of two styles each column uses. A cell that fits only one style is a vote for it."""

    patterns: dict[str, str]
    marks: str  # a cell with none of these characters reads the same in both styles
    answers: dict[str, str] = field(default_factory=dict)
    applies: dict[str, bool] = field(default_factory=dict)  # False for a column of something else
    ambiguous: set[str] = field(default_factory=set)

    def is_open(self, name: str) -> bool:
        return name not in self.answers and self.applies.get(name, True)

    def ask(self, name: str, texts: pa.Array) -> None:
        if not self.is_open(name) or not may_contain(texts, self.marks):
            return
        for cells in (texts[:_SAMPLE], texts) if len(texts) > _SAMPLE else (texts,):
            fits = {
                style: pc.match_substring_regex(cells, pattern) for style, pattern in self.patterns.items()
            }
            both = pc.and_(*fits.values())
            votes = {style: fit.true_count - both.true_count for style, fit in fits.items()}
            if name not in self.applies and not self._applies(name, cells, pc.or_(*fits.values())):
                return
            if total := sum(votes.values()):
                style = max(votes, key=votes.__getitem__)
                self.answers[name] = style if votes[style] >= _CLEAR_MAJORITY * total else "mixed"
                return
        if pc.match_substring_regex(texts.filter(both), f"[{self.marks}]").true_count:
            self.ambiguous.add(name)

    def _applies(self, name: str, cells: pa.Array, fitting: pa.Array) -> bool:
        """False for a column of something else, where a stray "1,2" says nothing about the file."""
        others = cells.filter(pc.invert(fitting)).value_counts()
        first = others[:_MOST_OTHER_VALUES].to_pylist()
        missing = sum(other["counts"] for other in first if means_missing(other["values"].strip()))
        written = len(cells) - cells.null_count - missing
        if written:
            self.applies[name] = fitting.true_count >= written / 4
        return self.applies.get(name, True)


class Survey:
    """Reads a file part by part. The first part in which a column shows its style decides for that column."""

    def __init__(self) -> None:
        self._decimal = _Vote(numbers.WRITTEN_WITH, ".,")
        self._order = _Vote(dates.WRITTEN_WITH, "-/.")

    def add(self, cells: pa.Table) -> None:
        for name, column in zip(cells.column_names, cells.columns, strict=True):
            if not pa.types.is_string(column.type):
                continue
            for start in range(0, len(column), ROWS_AT_ONCE):
                if self._decimal.is_open(name) or self._order.is_open(name):
                    texts = in_one_piece(column[start : start + ROWS_AT_ONCE])
                    self._decimal.ask(name, texts)
                    if name in self._decimal.answers:
                        self._order.applies[name] = False
                    self._order.ask(name, texts)

    @property
    def is_ambiguous(self) -> bool:
        """Whether some cell so far needs evidence from later rows or from other columns."""
        return any(vote.ambiguous - vote.answers.keys() for vote in (self._decimal, self._order))

    def conventions(self, separator: str | None) -> Conventions:
        return Conventions(separator, dict(self._decimal.answers), dict(self._order.answers))
