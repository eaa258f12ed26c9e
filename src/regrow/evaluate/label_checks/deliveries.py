"""Finds which of the new rows are spoilt, so that a retrain can go on without them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regrow.evaluate.label_checks.checker import DataChecks, EarlierModel
from regrow.evaluate.verdicts import Reason

_MOST_PARTS = 16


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
                yield from self._narrowed(Spoilt(rows, reason))
            elif self.of_labels:
                for part, clause in replace(self.checks, new=rows).broken_segments(self.model):
                    yield Spoilt(part, Reason("broken_labels", clause))

    def _narrowed(self, whole: Spoilt) -> list[Spoilt]:
        """The spoilt batches of a delivery, if the others are sound without them."""
        batches = _parts(whole.rows, self.checks.batches[whole.rows])
        if len(batches) == 1:
            return [whole]
        found = [Spoilt(rows, why) for rows in batches if (why := self.problem(rows, among_others=True))]
        rest = np.setdiff1d(whole.rows, np.concatenate([whole.rows[:0], *(batch.rows for batch in found)]))
        return found if found and len(rest) and not self.problem(rest) else [whole]


def _parts(rows: np.ndarray, numbers: np.ndarray) -> list[np.ndarray]:
    """The rows of each number. Many numbers are taken a few at a time."""
    distinct = np.unique(numbers)
    sets = np.array_split(distinct, min(len(distinct), _MOST_PARTS)) if len(distinct) else []
    return [rows[np.isin(numbers, some)] for some in sets]
