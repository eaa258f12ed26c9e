"""Finds which of the new rows are spoilt, so that a retrain can go on without them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regrow.evaluate.label_checks.checker import DataChecks, EarlierModel
from regrow.evaluate.verdicts import Reason

_MOST_PARTS, _SOUND_SHARE = 16, 0.3
_FEW_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Spoilt:
    rows: np.ndarray
    reason: Reason
    """Its text is a clause."""
    batches: frozenset[int]
    """Those that brought what is wrong."""


@dataclass(frozen=True, eq=False)
class Screen:
    checks: DataChecks
    label_batches: np.ndarray
    """For each of today's rows, the number of the batch that brought its label."""
    model: EarlierModel | None
    of_labels: bool
    """If not, it looks only for leaks."""

    def spoilt(self, deliveries: np.ndarray) -> list[Spoilt]:
        """`deliveries` has a number for each new row.

        The batches of one are judged together first, because each may rightly hold one class alone.
        """
        parts, found = _parts(self.checks.new, deliveries), []
        for rows in parts:
            if whole := self._judged(rows, among_others=len(parts) > 1):
                found += self._narrowed(whole)
            else:
                found += self._segments(rows)
        left_out = spoilt_rows(found)
        sound = [rest for rows in parts if len(rest := np.setdiff1d(rows, left_out))]
        # Small deliveries may show together what none shows alone, also when sound ones have followed them.
        for count in range(len(sound), 1, -1):
            rows, is_all = np.sort(np.concatenate(sound[:count])), count == len(sound)
            if (is_all or len(rows) <= _FEW_ROWS) and (
                together := self._judged(rows, among_others=not is_all)
            ):
                return [*found, together]
        return found

    def _judged(
        self, rows: np.ndarray, *, among_others: bool, batches: np.ndarray | None = None
    ) -> Spoilt | None:
        checks, today = replace(self.checks, new=rows), self.checks.today
        leak = checks.leak()
        # Beside earlier rows, any column that tells the time gives away rows that all have one class.
        is_one_class = today.classes and not np.ptp(today.target[rows])
        if (
            self.of_labels
            and (is_one_class or not leak)
            and (broken := checks.new_labels(self.model, among_others=among_others))
        ):
            return self._spoilt(rows, Reason("broken_labels", broken), batches)
        return self._spoilt(rows, Reason("leak", leak), batches) if leak else None

    def _narrowed(self, whole: Spoilt) -> list[Spoilt]:
        """The batches or segments that explain a spoilt delivery, if a fair share of it is sound without them."""
        rows = whole.rows
        by_features, by_labels = (
            partial(self._batches, batches=each) for each in (self.checks.batches, self.label_batches)
        )
        for find in (by_features, by_labels, self._segments):
            rest = np.setdiff1d(rows, spoilt_rows(parts := find(rows)))
            if parts and len(rest) >= _SOUND_SHARE * len(rows) and not self._judged(rest, among_others=False):
                return parts
        return [whole]

    def _batches(self, rows: np.ndarray, batches: np.ndarray) -> list[Spoilt]:
        parts = _parts(rows, batches[rows])
        found = (self._judged(part, among_others=True, batches=batches) for part in parts if len(parts) > 1)
        return list(filter(None, found))

    def _segments(self, rows: np.ndarray) -> list[Spoilt]:
        found = replace(self.checks, new=rows).broken_segments(self.model) if self.of_labels else ()
        return [self._spoilt(part, Reason("broken_labels", clause)) for part, clause in found]

    def _spoilt(self, rows: np.ndarray, reason: Reason, batches: np.ndarray | None = None) -> Spoilt:
        if batches is None:
            batches = self.checks.batches if reason.code == "leak" else self.label_batches
        return Spoilt(rows, reason, frozenset(np.unique(batches[rows]).tolist()))


def spoilt_rows(spoilt: Sequence[Spoilt]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, np.intp), *(part.rows for part in spoilt)]))


def _parts(rows: np.ndarray, numbers: np.ndarray) -> list[np.ndarray]:
    """The rows of each number. Many numbers are taken a few at a time."""
    distinct = np.unique(numbers)
    sets = np.array_split(distinct, min(len(distinct), _MOST_PARTS)) if len(distinct) else []
    return [rows[np.isin(numbers, some)] for some in sets]
