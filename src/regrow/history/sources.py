"""The tables that history is made of: the table's own rows, and its event tables."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa

from regrow.history.groups import Groups, Keys
from regrow.tables.schema.history_features import Aggregate, Grouping, Term, aggregates_in, cells_in
from regrow.tables.schema.schema import Schema

TIME, LABEL, KEY, ROW = "\x1ftime", "\x1flabel", "\x1fkey", "\x1frow"
"""A source's columns beside the user's: float64 times, encoded labels, hashes of the keys, and ids in the store."""

FIRST_ROW, LABEL_BATCH = "\x1ffirst row", "\x1flabel batch"
"""The id of the stored row that first had this key and time, and the batch that gave its label."""

SourceName = str | None
"""An event table, or None for the table's own rows."""


def reads_labels(aggregate: Aggregate, schema: Schema) -> bool:
    return aggregate.grouping.events is None and schema.target.name in cells_in(aggregate.value)


def source_columns(terms: Iterable[Term], schema: Schema) -> dict[SourceName, list[str]]:
    """For each source that these features read, the columns that they need beside TIME."""
    found: dict[SourceName, set[str]] = {}
    for each in (each for term in terms for each in aggregates_in(term, nested=True)):
        grouping = each.grouping
        names = {*grouping.by, *filter(None, [grouping.other]), *cells_in(each.value)}
        names |= {name for inner in aggregates_in(each.value) for name in inner.grouping.by}
        if reads_labels(each, schema):
            names = names - {schema.target.name} | {LABEL}
        if grouping.events:
            names -= {schema.events[grouping.events].time}
        found.setdefault(grouping.events, set()).update(names)
    return {source: sorted(names) for source, names in found.items()}


def without_labels(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """The table with no label in the rows of this mask."""
    if LABEL not in table.column_names or not rows.any():
        return table
    labels = pa.array(np.where(rows, np.nan, table[LABEL].to_numpy()))
    return table.set_column(table.column_names.index(LABEL), LABEL, labels)


class Source:
    """Parsed rows in any order. It keeps the arrangements that it has made of them."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.times: np.ndarray = table[TIME].to_numpy()
        self._keys: dict[frozenset[str], Keys] = {}
        self._groups: dict[Grouping, Groups] = {}
        self._codes: dict[str, np.ndarray] = {}

    @cached_property
    def by_time(self) -> np.ndarray:
        return np.argsort(self.times, kind="stable").astype(np.int32)

    @cached_property
    def moments(self) -> np.ndarray:
        """The distinct times, in order."""
        return _moments(self.times)

    @cached_property
    def labelled_moments(self) -> np.ndarray:
        return _moments(self.times[~np.isnan(self.table[LABEL].to_numpy())])

    def keys(self, grouping: Grouping) -> list[Keys]:
        """One for each column of `by`."""
        kinds = [frozenset(filter(None, [name, grouping.other])) for name in grouping.by]
        for kind in kinds:
            if kind not in self._keys:
                self._keys[kind] = Keys(*(self.table[name] for name in sorted(kind)))
        return [self._keys[kind] for kind in kinds]

    def codes(self, grouping: Grouping) -> list[np.ndarray]:
        """Of the columns `by`, and then of `other`."""
        keys = self.keys(grouping)
        codes = [each.codes(self.table[name]) for each, name in zip(keys, grouping.by, strict=True)]
        return [*codes, keys[0].codes(self.table[grouping.other])] if grouping.other else codes

    def codes_of(self, name: str) -> np.ndarray:
        if name not in self._codes:
            self._codes[name] = self.codes(Grouping(by=(name,)))[0].astype(np.int32)
        return self._codes[name]

    def groups(self, grouping: Grouping) -> Groups:
        if grouping not in self._groups:
            self._groups[grouping] = Groups(
                grouping, self.keys(grouping), self.codes(grouping), self.times, self.by_time
            )
        return self._groups[grouping]

    def release(self) -> None:
        """Free the arrangements. They are made again when they are needed."""
        self._groups.clear()
        self._codes.clear()


def _moments(times: np.ndarray) -> np.ndarray:
    ordered = np.sort(times[~np.isnan(times)])
    return ordered[np.diff(ordered, prepend=-np.inf) > 0]
