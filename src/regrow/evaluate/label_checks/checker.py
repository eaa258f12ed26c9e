"""Whether today's rows can be believed. A challenger that learned a fault in them would win on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.evaluate.label_checks.corrections import has_fallen, is_positive, row_links, small_model
from regrow.evaluate.label_checks.earlier_rows import Past
from regrow.evaluate.label_checks.late_leaks import enough_of, late_leak
from regrow.evaluate.label_checks.new_labels import LEAST_ROWS, label_fault, label_jump
from regrow.sampling import sample_rows
from regrow.system.spill import rows_of

_MOST_DELIVERIES = 16
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 2000, 30_000, 1_000_000
_FEW_CHANGES = 0.01
"""A share of the rows too small to mislead a model."""


@dataclass(frozen=True)
class Witness:
    """A model that knows the past, and none of the new rows."""

    name: str
    predict: Callable[[np.ndarray], np.ndarray]
    """For today's rows at these positions."""


@dataclass(frozen=True, eq=False)
class Vetting:
    """Each check gives a clause on what looks wrong, or None. Rows are positions among today's."""

    today: Dataset
    past: Past
    new: np.ndarray
    """The rows that the past does not have, in the order of their arrival."""
    holdout: np.ndarray
    deliveries: np.ndarray
    """For each of today's rows, the number of the batch that brought its features."""
    threads: int | None = None

    def new_labels(self, champion: Witness | None) -> str | None:
        if len(self.new) < LEAST_ROWS:
            return None
        witness, fresh = champion or self._witness(), self.today.without_columns().take(self.new)
        return label_fault(
            self.past.rows.target[self.past.known],
            fresh,
            np.flatnonzero(np.isin(self.new, self.holdout)),
            (witness.name, witness.predict(self.new)) if witness else None,
        )

    def corrections(self) -> str | None:
        today, past, old = self.today, self.past, self._old
        relabelled = old[today.target[old] != past.rows.target[past.places[old]]]
        if len(relabelled):
            rows = old[sample_rows(len(old), 200_000)]
            name = f"the {len(old):,} earlier rows after their corrections"
            if fault := label_jump(
                past.rows.target[past.places[rows]], today.without_columns().take(rows), name
            ):
                return fault
        if self._are_many(relabelled) and self._labels_lost_link(relabelled):
            return f"{len(relabelled):,} corrected labels fit their rows far worse than the labels that they replace"
        if self._are_many(self._rewritten) and self._features_lost_link(self._rewritten):
            return (
                f"the corrected features of {len(self._rewritten):,} rows have lost their link to the labels"
            )
        return None

    def leak(self) -> str | None:
        today, past = self.today, self.past
        if len(self._rewritten):
            rows = enough_of(today, self._with_others(self._rewritten))
            if column := late_leak([past.rows.take(past.places[rows])], today.take(rows)):
                return (
                    f"{column!r} gives the target away in rows that were sent again, which it did not before"
                )
        for name, rows in self._parts():
            # A column may explain more within any short stretch than it does over all of history.
            earlier = [
                past.rows.take(enough_of(past.rows, r)) for r in (past.known, past.known[-len(rows) :])
            ]
            if column := late_leak(earlier, today.take(enough_of(today, rows))):
                return f"{column!r} gives the target away in {name}, which it did not before"
        return None

    def _parts(self) -> Iterator[tuple[str, np.ndarray]]:
        """New rows pile up, so a bad batch may hide among good ones, or turn bad on the way."""
        if len(self.new) < LEAST_ROWS:
            return
        is_one_class = self.today.classes and not np.ptp(self.today.target[self.new])
        yield "the new rows", self._with_others(self.new) if is_one_class else self.new
        brought = self.deliveries[self.new]
        if len(batches := np.unique(brought)) > 1:
            for some in np.array_split(batches, min(len(batches), _MOST_DELIVERIES)):
                name = f"batch {some[0]}" if len(some) == 1 else f"batches {some[0]} to {some[-1]}"
                yield name, self.new[np.isin(brought, some)]
        times = self.today.times
        in_order = self.new if times is None else self.new[np.argsort(times[self.new], kind="stable")]
        for share in (2, 4):
            yield "the latest of the new rows", in_order[-len(in_order) // share :]

    def _with_others(self, rows: np.ndarray) -> np.ndarray:
        """Rows may be sent again just because of their label, so earlier ones join them for contrast."""
        some, others = self._some(rows), np.setdiff1d(self._some(self._old), rows)
        return np.r_[some, others[sample_rows(len(others), 3 * len(some))]]

    def _labels_lost_link(self, relabelled: np.ndarray) -> bool:
        """Among the corrected rows; or, as changes in one direction do not show there, among all."""
        changed, any_old = self._some(relabelled), self._some(self._old)
        rows = np.union1d(changed, any_old)
        was, now = self.past.rows.take(self.past.places[rows]), self.today.target[rows]
        links = row_links(was, self.threads)
        among = ((np.searchsorted(rows, changed), 0.5), (np.searchsorted(rows, any_old), 0.85))
        return any(has_fallen(links(was.target, some), links(now, some), share) for some, share in among)

    def _features_lost_link(self, rewritten: np.ndarray) -> bool:
        """Each side is learned afresh, so features in a new unit or coding pass."""
        rows = self._some(rewritten)
        sides = self.past.rows.take(self.past.places[rows]), self.today.take(rows)
        before, after = (row_links(side, self.threads)(side.target, np.arange(len(rows))) for side in sides)
        return has_fallen(before, after, 0.6)

    def _witness(self) -> Witness | None:
        """In place of a champion that cannot read today's rows, if the past has anything to teach."""
        known = self.past.rows.take(self._some(self.past.known))
        if len(known) < LEAST_ROWS:
            return None
        if not is_positive(row_links(known, self.threads)(known.target, np.arange(len(known)))):
            return None
        model, columns = small_model(known, self.threads), self.today.columns
        return Witness("a model of the earlier rows", lambda rows: model(rows_of(columns, rows)))

    @cached_property
    def _old(self) -> np.ndarray:
        return np.flatnonzero(self.past.places >= 0)

    @cached_property
    def _rewritten(self) -> np.ndarray:
        return self._old[self.past.differs(self.today, self._old, self.today.columns.column_names)]

    def _are_many(self, rows: np.ndarray) -> bool:
        """Beside the rarer classes, or beside the holdout, whose rows decide."""
        labels = self.today.target[self._old]
        cases = len(labels) - (
            np.bincount(labels.astype(np.intp), minlength=1).max() if self.today.classes else 0
        )
        return len(rows) >= max(LEAST_ROWS, _FEW_CHANGES * min(cases, len(self.holdout)))

    def _some(self, rows: np.ndarray) -> np.ndarray:
        most = np.clip(_MOST_CELLS // self.today.columns.num_columns, _FEWEST_ROWS, _MOST_ROWS)
        return rows[sample_rows(len(rows), int(most))]
