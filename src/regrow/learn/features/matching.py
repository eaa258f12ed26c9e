"""Finds sets of columns on which rows match exactly, and where such matches explain what the model misses.

They are often one customer, address or product that the table does not name.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from regrow.datasets.copies import last_copies
from regrow.learn.features.screen import Screen
from regrow.learn.features.starting import labels_of
from regrow.learn.validation.incumbent import Incumbent
from regrow.tables.schema.encoding_features import Feature, Matches, Plain, match_keys

_MOST_ROWS, _PARTS = 150_000, 100
_DRAWN, _GROWN, _LEADERS, _LARGEST = 120, 200, 6, 12
_KEPT, _LEAST_STRENGTH, _DAMPING = 4, 3.3, 0.5
_SLOT_BITS, _LABELS = 18, 2
_FEW, _SOME_ROWS = 8, 0.05
"""Some rows must have only few matches. Trees find larger groups by themselves."""

_Subset = frozenset[int]


def matches(incumbent: Incumbent, deadline: float) -> list[Feature]:
    """Not for rows over time: a match could be a later row, and history features cover the earlier ones."""
    dataset, features = incumbent.cv.dataset, list(incumbent.features)
    if dataset.times is not None or len(dataset) > _MOST_ROWS:
        return features
    screen = Screen(incumbent, deadline, _MOST_ROWS, _PARTS, incumbent.best.rounds)
    if len(screen.parts) < 2 or not screen.residuals.size:
        return features
    search = _Search(screen)
    screen.in_time(search.explore())
    rarest = heapq.nlargest(1, search.by_count, search.by_count.__getitem__)
    chosen = [*(subset for subset in rarest if search.by_count[subset] > _LEAST_STRENGTH), *search.agreeing()]
    for parts in map(search.parts, chosen):
        features += [
            Matches(parts, "count"),
            *(Matches(parts, "residual", at) for at in labels_of(dataset, _LABELS)),
        ]
    return features


class _Search:
    """Each set of columns gets two z-scores: for the residuals of a row's matches, and for their number."""

    def __init__(self, screen: Screen) -> None:
        self.by_residual, self.by_count = dict[_Subset, float](), dict[_Subset, float]()
        # Copies of a row share a fold, so they never see each other.
        rows, names = np.unique(last_copies(screen.rows)), screen.rows.columns.column_names
        self._residuals = screen.residuals[rows, 0]
        self._parts = sorted(screen.parts, key=lambda part: names.index(part.column))
        self._keys = [
            match_keys(screen.values[part][rows], np.full(len(rows), index))
            for index, part in enumerate(self._parts)
        ]

    def parts(self, subset: _Subset) -> tuple[Plain, ...]:
        return tuple(self._parts[index] for index in sorted(subset))

    def explore(self) -> Iterator[None]:
        """Single columns, runs of neighbours, random sets, and then the leaders with one column more or less."""
        count, random = len(self._keys), np.random.default_rng(len(self._residuals))
        for step in range(count + _DRAWN + _GROWN):
            if step < count:
                subset = frozenset([step])
            elif step >= count + _DRAWN:
                scores = self.by_residual if step % 3 else self.by_count
                leaders = heapq.nlargest(_LEADERS, scores, scores.__getitem__)
                subset = leaders[random.integers(len(leaders))] ^ {int(random.integers(count))}
            elif step % 2:
                subset = frozenset(range(*np.sort(random.integers(count + 1, size=2))))
            else:
                subset = frozenset(random.permutation(count)[: random.integers(2, _LARGEST + 1)].tolist())
            if subset and subset not in self.by_count:
                guesses, counts = self._matching(subset)
                sizes = np.log(counts) * (np.mean(counts <= _FEW) >= _SOME_ROWS)
                self.by_residual[subset] = self._agreement(guesses)
                self.by_count[subset] = abs(_z_score((sizes - sizes.mean()) * self._residuals))
            yield

    def agreeing(self) -> Iterator[_Subset]:
        """The strongest by their residuals. Each is measured on what the earlier ones leave unexplained."""
        leaders = heapq.nlargest(5 * _KEPT, self.by_residual, self.by_residual.__getitem__)
        for _ in range(min(_KEPT, len(leaders))):
            best = max(leaders, key=lambda subset: self._agreement(self._matching(subset)[0]))
            if self._agreement(guesses := self._matching(best)[0]) < _LEAST_STRENGTH:
                return
            yield best
            leaders.remove(best)
            self._residuals = self._residuals - _DAMPING * guesses * (guesses @ self._residuals) / (
                guesses @ guesses
            )

    def _matching(self, subset: _Subset) -> tuple[np.ndarray, np.ndarray]:
        """For each row, a guess at its residual from those of its matches, and their number with itself."""
        slots = (sum(self._keys[index] for index in subset) >> np.uint32(32 - _SLOT_BITS)).astype(np.intp)
        counts = np.bincount(slots)[slots]
        return (np.bincount(slots, self._residuals)[slots] - self._residuals) / counts * (
            counts <= _FEW
        ), counts

    def _agreement(self, guesses: np.ndarray) -> float:
        # Each pair of rows is in the sum twice.
        return _z_score(guesses * self._residuals) / 2**0.5 * (np.mean(guesses != 0) >= _SOME_ROWS)


def _z_score(terms: np.ndarray) -> float:
    return terms.sum() / np.sqrt(terms @ terms + 1e-12)
