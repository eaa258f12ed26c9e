"""Entities that come back, such as customers or shops: their earlier rows, and how alike their labels are."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from regrow.datasets.dataset import Dataset
from regrow.datasets.periods import days_of
from regrow.tables.arrays import widen

_RECURRING = 0.2
"""The share of rows that must not be their entity's first."""
_TIED, _ERRORS = 0.2, 5


def entity_codes(columns: Sequence[pa.ChunkedArray]) -> np.ndarray | None:
    """A code for each combination of these columns' values. None if too few of them come back."""
    if not columns or not len(columns[0]):
        return None
    codes = group_codes(columns[0])
    for column in columns[1:]:
        own = group_codes(column)
        codes = group_codes(pa.chunked_array([codes * (own.max() + 1) + own]))
    return codes if codes.max() + 1 <= (1 - _RECURRING) * len(codes) else None


def group_codes(groups: pa.ChunkedArray) -> np.ndarray:
    """A row whose group is missing gets a group of its own."""
    coded = widen(groups).dictionary_encode().combine_chunks()
    codes = coded.indices.fill_null(-1).to_numpy().astype(np.int64)
    alone = codes < 0
    codes[alone] = len(coded.dictionary) + np.arange(alone.sum())
    return codes


class EarlierRows:
    """Finds an entity's last row up to a moment."""

    def __init__(self, entities: np.ndarray, times: np.ndarray) -> None:
        self._entities = entities
        self._moments, ranks = np.unique(times, return_inverse=True)
        places = entities * len(self._moments) + ranks
        self._order = np.argsort(places, kind="stable")
        self._places = places[self._order]

    def last(self, rows: np.ndarray, until: np.ndarray) -> np.ndarray:
        """For each of these rows, the position of its entity's last row at or before its `until`; -1 if none."""
        entities = self._entities[rows]
        ends = entities * len(self._moments) + self._moments.searchsorted(until, "right")
        before = self._places.searchsorted(ends) - 1
        found = self._order[before]
        return np.where((before >= 0) & (self._entities[found] == entities), found, -1)


def label_tie(dataset: Dataset) -> float | None:
    """The correlation of a label with its entity's previous one, if that is large and no split keeps them apart."""
    entities, times, groups = dataset.entities, dataset.times, dataset.groups
    if entities is None or times is None or dataset.task == "ranking":
        return None
    rows = np.flatnonzero(dataset.has_weight())
    entities, times, target = entities[rows], times[rows], dataset.target[rows]
    previous = EarlierRows(entities, times).last(np.arange(len(rows)), np.nextafter(times, -np.inf))
    pairs = np.flatnonzero(previous >= 0)
    if groups is not None:
        pairs = pairs[groups[rows[pairs]] != groups[rows[previous[pairs]]]]
    days = np.unique(days_of(times), return_inverse=True)[1]
    sizes = np.bincount(days)[days]
    if dataset.classes:
        sides = [1.0 * (target == label) for label in np.argsort(-np.bincount(target.astype(np.intp)))[:3]]
    else:
        sides = [np.unique(target, return_inverse=True)[1].astype(float)]
    ties = [0.0]
    for values in sides:
        # What all rows of a day share, such as the weather, ties no entity.
        values = values - (np.bincount(days, values)[days] - values + values.mean()) / sizes
        now, before = values[pairs], values[previous[pairs]]
        if len(pairs) and np.ptp(now) and np.ptp(before):
            ties.append(float(np.corrcoef(now, before)[0, 1]))
    return max(ties) if max(ties) > max(_TIED, _ERRORS / np.sqrt(len(pairs) + 1)) else None
