"""Finds which of the new rows are spoilt, so that a retrain can go on without them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regrow.evaluate.label_checks.checker import DataChecks, EarlierModel
from regrow.evaluate.verdicts import Reason

_MOST_PARTS, _SOUND_SHARE = 16, 0.3


@dataclass(frozen=True, eq=False)
class Spoilt:
    rows: np.ndarray
    reason: Reason
    """Its text is a clause."""


@dataclass(frozen=True, eq=False)
class Screen:
    checks: DataChecks
    model: EarlierModel | None
    of_labels: bool
    """If not, it looks only for leaks."""

    def problem(self, rows: np.ndarray, *, among_others: bool = False) -> Reason | None:
        checks = replace(self.checks, new=rows)
        if leak := checks.leak():
            return Reason("leak", leak)
        broken = self.of_labels and checks.new_labels(self.model, among_others=among_others)
        return Reason("broken_labels", broken) if broken else None

    def spoilt(self, deliveries: np.ndarray) -> Iterator[Spoilt]:
        """`deliveries` has a number for each new row. The batches of one are judged together first, because
        each may rightly hold one class alone."""
        parts = _parts(self.checks.new, deliveries)
        for rows in parts:
            if reason := self.problem(rows, among_others=len(parts) > 1):
                yield from (
                    self._narrowed(rows, self._batches(rows))
                    or self._narrowed(rows, self._segments(rows))
                    or [Spoilt(rows, reason)]
                )
            else:
                yield from self._segments(rows)

    def _batches(self, rows: np.ndarray) -> list[Spoilt]:
        batches = _parts(rows, self.checks.batches[rows])
        reasons = [self.problem(batch, among_others=True) if len(batches) > 1 else None for batch in batches]
        return [Spoilt(batch, reason) for batch, reason in zip(batches, reasons, strict=True) if reason]

    def _segments(self, rows: np.ndarray) -> list[Spoilt]:
        found = replace(self.checks, new=rows).broken_segments(self.model) if self.of_labels else ()
        return [Spoilt(part, Reason("broken_labels", clause)) for part, clause in found]

    def _narrowed(self, rows: np.ndarray, parts: list[Spoilt]) -> list[Spoilt]:
        """These parts of a spoilt delivery, if a fair share of it is sound without them."""
        rest = np.setdiff1d(rows, spoilt_rows(parts))
        return parts if parts and len(rest) >= _SOUND_SHARE * len(rows) and not self.problem(rest) else []


def spoilt_rows(spoilt: Sequence[Spoilt]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, np.intp), *(part.rows for part in spoilt)]))


def _parts(rows: np.ndarray, numbers: np.ndarray) -> list[np.ndarray]:
    """The rows of each number. Many numbers are taken a few at a time."""
    distinct = np.unique(numbers)
    sets = np.array_split(distinct, min(len(distinct), _MOST_PARTS)) if len(distinct) else []
    return [rows[np.isin(numbers, some)] for some in sets]
