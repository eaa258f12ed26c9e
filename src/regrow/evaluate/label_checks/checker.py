"""Checks whether today's rows can be trusted. A challenger that learned an error in them would win on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.datasets.periods import DAY, are_dates, step_of
from regrow.datasets.splits import fold_numbers
from regrow.evaluate.label_checks.earlier_rows import Past
from regrow.evaluate.label_checks.late_leaks import count_minority, find_late_leak, leak_sample
from regrow.evaluate.label_checks.new_labels import (
    LEAST_NEW_ROWS,
    LEAST_ROWS,
    check_label_shift,
    check_new_labels,
    check_segment,
)
from regrow.evaluate.segments import segments_of
from regrow.sampling import sample_rows
from regrow.system.spill import rows_of

Fit = Callable[[Dataset], Callable[[pa.Table], np.ndarray]]
"""Trains a small model, and gives its predict function."""

_LEAK = "{!r} gives the target away in {}, which it did not before"
_ERRORS = 3.7  # a false alarm in 10,000
_MOST_DELIVERIES, _FEW_DAYS = 16, 5
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 2000, 30_000, 1_000_000
_REPAIRED = 1.2
"""Corrected labels that follow the features this many times better are a repair, however far they shift."""
_FEW_CHANGES = 0.01
"""A share of the rows too small to mislead a model."""


@dataclass(frozen=True)
class EarlierModel:
    """A model that knows the past, and none of the new rows."""

    name: str
    predict: Callable[[np.ndarray], np.ndarray]
    """For today's rows at these positions."""


@dataclass(frozen=True, eq=False)
class DataChecks:
    """Each check gives a clause on what looks wrong, or None. Rows are positions among today's."""

    today: Dataset
    past: Past
    new: np.ndarray
    """The rows that the past does not have, in the order of their arrival."""
    holdout: np.ndarray
    batches: np.ndarray
    """For each of today's rows, the number of the batch that brought its features."""
    fit: Fit

    def new_labels(self, model: EarlierModel | None, *, among_others: bool = False) -> str | None:
        """`among_others` says that these are only some of the new rows."""
        if len(self.new) < (LEAST_NEW_ROWS if among_others else LEAST_ROWS):
            return None
        rows = self.today.without_columns().take(self.new)
        return check_new_labels(
            self.past.rows.target[self.past.known],
            rows,
            np.flatnonzero(np.isin(self.new, self.holdout)),
            (model.name, model.predict(self.new)) if model else None,
            may_be_a_storm=among_others and self._is_a_few_days(rows),
        )

    def broken_segments(self, model: EarlierModel | None) -> Iterator[tuple[np.ndarray, str]]:
        """The rows of each segment whose new labels look broken, and a clause on why."""
        rows = self.today.without_columns().take(self.new)
        if not (segments := list(segments_of(rows))):
            return
        known = self.past.rows.without_columns().take(
            self.past.known[sample_rows(len(self.past.known), 500_000)]
        )
        earlier = {(each.column, each.value): known.target[each.rows] for each in segments_of(known)}
        name, predictions = (model.name, model.predict(self.new)) if model else ("", None)
        found = [
            (segment, clause)
            for segment in segments
            if (
                clause := check_segment(
                    earlier.get((segment.column, segment.value), known.target[:0]),
                    rows.take(segment.rows),
                    f"the {len(segment.rows):,} new rows {segment}",
                    None if predictions is None else (name, predictions[segment.rows]),
                    len(segments),
                )
            )
        ]
        # Rows that are broken in one segment also show in those of other columns that share many of them.
        blamed = np.zeros(len(rows), bool)
        for segment, clause in sorted(found, key=lambda pair: -len(pair[0].rows)):
            if blamed[segment.rows].mean() < 0.5:
                blamed[segment.rows] = True
                yield self.new[segment.rows], clause

    def corrections(self) -> str | None:
        """The champion was trained on these very rows, so small models predict them out of fold instead."""
        today, past, old = self.today, self.past, self._old
        relabelled = old[today.target[old] != past.rows.target[past.earlier_positions[old]]]
        if len(relabelled):
            rows = old[sample_rows(len(old), 200_000)]
            name = f"the {len(old):,} earlier rows after their corrections"
            shift = check_label_shift(
                past.rows.target[past.earlier_positions[rows]], today.without_columns().take(rows), name
            )
            if shift or self._are_many(relabelled):
                (before, after), (all_before, all_after) = self._label_links(relabelled)
                if shift and not _is_positive(all_after - _REPAIRED * all_before):
                    return shift
                if _has_fallen(before, after, 0.5) or _has_fallen(all_before, all_after, 0.85):
                    return f"{len(relabelled):,} corrected labels fit their rows far worse than those that they replace"
        if self._are_many(rewritten := self._rewritten) and self._features_lost_link(rewritten):
            return f"the corrected features of {len(rewritten):,} rows have lost their link to the labels"
        return None

    def resent_leak(self) -> str | None:
        today, past = self.today, self.past
        if len(self._rewritten):
            rows = leak_sample(today, self._with_others(self._rewritten))
            if column := find_late_leak([past.rows.take(past.earlier_positions[rows])], today.take(rows)):
                return _LEAK.format(column, "rows that were sent again")
        return None

    def leak(self) -> str | None:
        today, past = self.today, self.past
        for name, rows in self._parts():
            # A column may explain more within any short stretch than it does over all of history.
            stretches = past.known, past.known[-len(rows) :]
            earlier = [past.rows.take(leak_sample(past.rows, stretch)) for stretch in stretches]
            if column := find_late_leak(earlier, today.take(leak_sample(today, rows))):
                return _LEAK.format(column, name)
        return None

    def _parts(self) -> Iterator[tuple[str, np.ndarray]]:
        """New rows pile up, so a bad batch may hide among good ones, or turn bad on the way."""
        if len(self.new) < LEAST_ROWS:
            return
        is_one_class = self.today.classes and not np.ptp(self.today.target[self.new])
        yield "the new rows", self._with_others(self.new) if is_one_class else self.new
        brought = self.batches[self.new]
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

    def _label_links(self, relabelled: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Before and after: among the corrected rows, and among all, where changes in one direction show."""
        changed, any_old = self._some(relabelled), self._some(self._old)
        rows = np.union1d(changed, any_old)
        was, now = self.past.rows.take(self.past.earlier_positions[rows]), self.today.target[rows]
        links = _row_links(was, self.fit)
        parts = np.searchsorted(rows, changed), np.searchsorted(rows, any_old)
        return [(links(was.target, part), links(now, part)) for part in parts]

    def _features_lost_link(self, rewritten: np.ndarray) -> bool:
        """Each side is learned anew, so features in a new unit or coding pass."""
        rows = self._some(rewritten)
        sides = self.past.rows.take(self.past.earlier_positions[rows]), self.today.take(rows)
        before, after = (_row_links(side, self.fit)(side.target) for side in sides)
        return _has_fallen(before, after, 0.6)

    def _is_a_few_days(self, rows: Dataset) -> bool:
        times = rows.times
        if times is None or self.today.times is None or not are_dates(times):
            return False
        return np.ptp(times) < _FEW_DAYS * DAY and step_of(self.today.times) <= DAY

    def earlier_model(self) -> EarlierModel | None:
        """In place of a champion that cannot read today's rows, if the past has anything to teach."""
        if len(self.new) < LEAST_ROWS:
            return None
        known = self.past.rows.take(self._some(self.past.known))
        if len(known) < LEAST_ROWS or not _is_positive(_row_links(known, self.fit)(known.target)):
            return None
        model, columns = self.fit(known), self.today.columns
        return EarlierModel(
            "a model of the earlier rows", lambda rows: model(rows_of(columns, rows, self.today.scratch))
        )

    @cached_property
    def _old(self) -> np.ndarray:
        return np.flatnonzero(self.past.earlier_positions >= 0)

    @cached_property
    def _rewritten(self) -> np.ndarray:
        return self._old[self.past.differs(self.today, self._old, self.today.columns.column_names)]

    def _are_many(self, rows: np.ndarray) -> bool:
        """Beside the rarer classes, or beside the holdout, whose rows decide."""
        cases = count_minority(self.today.target[self._old]) if self.today.classes else len(self._old)
        return len(rows) >= max(LEAST_ROWS, _FEW_CHANGES * min(cases, len(self.holdout)))

    def _some(self, rows: np.ndarray) -> np.ndarray:
        most = np.clip(_MOST_CELLS // self.today.columns.num_columns, _FEWEST_ROWS, _MOST_ROWS)
        return rows[sample_rows(len(rows), int(most))]


def _row_links(dataset: Dataset, fit: Fit) -> Callable[..., np.ndarray]:
    """A function of labels for these rows, and of a choice of them: how far each follows its row's features."""
    rows = replace(dataset, times=None, weights=None)
    if not rows.classes:
        rows = replace(rows, task="regression", target=_as_columns(rows, rows.target)[:, 0])
    halves = fold_numbers(rows, 0, 2)
    predicted = np.zeros((len(rows), rows.classes if rows.task == "multiclass" else 1))
    for half in (0, 1):
        training, validation = rows.take(np.flatnonzero(halves != half)), np.flatnonzero(halves == half)
        if len(validation) and len(training) and np.ptp(training.target):
            found = fit(training)(rows.columns.take(validation)).reshape(len(validation), -1)
            predicted[validation] = found - found.mean(axis=0)

    def links(target: np.ndarray, among: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        actual, moves = _as_columns(rows, target)[among], predicted[among]
        return np.sum((actual - actual.mean(axis=0)) * (moves - moves.mean(axis=0)), axis=1)

    return links


def _has_fallen(before: np.ndarray, after: np.ndarray, share: float) -> bool:
    """Whether the same rows' links were real, and are now surely below this share of what they were."""
    return _is_positive(before) and _is_positive(share * before - after)


def _is_positive(links: np.ndarray) -> bool:
    return bool(links.sum() > _ERRORS * links.std() * np.sqrt(len(links)) and len(links) >= 20)


def _as_columns(rows: Dataset, target: np.ndarray) -> np.ndarray:
    """Numbers as ranks, so that a few labels in another unit cannot swamp the rest."""
    if rows.task == "multiclass":
        return (target[:, None] == np.arange(rows.classes)).astype(float)
    return (target if rows.classes else ranks(target) / len(target))[:, None]
