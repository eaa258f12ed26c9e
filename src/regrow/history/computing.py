"""Computing history features from their sources. Training, batch scoring and single requests all come through here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa

from regrow.history.groups import Groups, stable_order
from regrow.history.sources import LABEL, TIME, Source, SourceName, reads_labels
from regrow.history.staleness import Clock, clock_of, lag_of
from regrow.tables.arrays import widen
from regrow.tables.schema.encoding_features import OPERATORS
from regrow.tables.schema.history_features import (
    Aggregate,
    Arithmetic,
    Grouping,
    Term,
    aggregates_in,
    cells_in,
)
from regrow.tables.schema.schema import Schema
from regrow.tables.schema.target import class_indices

_CELLS_AT_ONCE = 20_000_000
_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Program:
    """Some aggregates of one grouping, in the form that the kernel takes."""

    groups: Groups
    steps: np.ndarray
    values: np.ndarray
    kernel: Callable[..., None]

    def room_for(self, rows: int) -> np.ndarray:
        """For the three running figures of an entity with this many rows."""
        return np.empty((len(self.steps), rows + 1, 3))

    def run(
        self, queries: np.ndarray, running: np.ndarray, out: np.ndarray, *, is_ready: bool = False
    ) -> None:
        self.kernel(
            queries, self.steps, self.groups.starts, self.groups.times, self.values, running, is_ready, out
        )


class History:
    def __init__(
        self, schema: Schema, sources: Mapping[SourceName, Source], *, is_for_scoring: bool = False
    ) -> None:
        """The schema gives the gap, the events' lags and the paces.

        Scoring asks for the same features again and again, so it keeps what they are computed from.
        """
        self.schema, self.sources = schema, sources
        self._programs: dict[tuple[Aggregate, ...], Program] | None = {} if is_for_scoring else None
        self._last_computed: tuple[object, np.ndarray] = None, np.empty(0)

    def compute(self, terms: Sequence[Term], rows: pa.Table) -> Iterator[np.ndarray]:
        """Each term's value for parsed rows that have the column TIME. NaN is missing."""
        size = max(_CELLS_AT_ONCE // max(len(rows), 1), 1)
        for some in batched(terms, size, strict=False):
            found: dict[Term, np.ndarray] = {
                name: self._cells(name, rows) for term in some for name in cells_in(term)
            }
            for grouping, aggregates in by_grouping(some).items():
                found |= self._aggregated(grouping, aggregates, rows)
            for term in some:
                with np.errstate(all="ignore"):
                    values = evaluate(term, found.__getitem__)
                yield values

    def clocks(self, source: SourceName) -> list[Clock]:
        """That of the source's rows, and that of its labels."""
        return [clock_of(self.schema, self.sources[source], source, of_labels=each) for each in (False, True)]

    def program(self, aggregates: Sequence[Aggregate], groups: Groups) -> Program:
        if self._programs is None:
            return self._program(aggregates, groups)
        if (key := tuple(aggregates)) not in self._programs:
            self._programs[key] = self._program(aggregates, groups)
        return self._programs[key]

    def _program(self, aggregates: Sequence[Aggregate], groups: Groups) -> Program:
        from regrow.history import kernel  # numba is slow to import

        grouping = groups.grouping
        readers = {_value_key(each): each for each in aggregates}
        values = np.empty((len(readers), len(groups.rows)))
        for index, each in enumerate(readers.values()):
            values[index] = self._values(each, groups)
        steps = np.zeros((len(aggregates), kernel.UNIT + 1))
        for step, each in zip(steps, aggregates, strict=True):
            of_labels, is_rating = reads_labels(each, self.schema), each.statistic == "rating"
            lag, is_strict = lag_of(self.schema, grouping.events, of_labels=of_labels)
            step[kernel.STATISTIC] = getattr(
                kernel, "MEAN" if is_rating else each.statistic.upper().replace(" ", "_")
            )
            step[kernel.VALUE], step[kernel.CLOCK] = list(readers).index(_value_key(each)), of_labels
            step[kernel.LAG], step[kernel.IS_STRICT] = lag + each.earlier, is_strict
            step[kernel.WINDOW], step[kernel.HALF_LIFE] = each.window or 0, each.half_life or 0
            step[kernel.TIMES] = 1 if is_rating else each.times or 0
            step[kernel.UNIT] = _DAY if self.schema.dated else 1
        return Program(groups, steps, values, kernel.aggregate)

    def _aggregated(
        self, grouping: Grouping, aggregates: list[Aggregate], rows: pa.Table
    ) -> dict[Term, np.ndarray]:
        source, times = self.sources[grouping.events], rows[TIME].to_numpy()
        groups = source.groups(grouping)
        codes = [
            keys.codes(rows[name]) for keys, name in zip(source.keys(grouping), grouping.by, strict=True)
        ]
        entities = groups.entities_of(codes, times)
        groups, order = (
            groups.narrowed(entities) if self._programs is None else groups,
            stable_order(entities),
        )
        queries = np.column_stack(
            [entities, *(clock.times(times) for clock in self.clocks(grouping.events))]
        )[order]
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        longest, found = int(np.diff(groups.starts)[entities].max(initial=0)), dict[Term, np.ndarray]()
        for some in _fitting_in_memory(aggregates, len(groups.rows), longest):
            program = self.program(some, groups)
            program.run(queries, program.room_for(longest), out := np.empty((len(some), len(queries))))
            found |= zip(some, (values[places] for values in out), strict=True)
        return found

    def _values(self, aggregate: Aggregate, groups: Groups) -> np.ndarray | float:
        """What it aggregates, for the rows of `groups`."""
        grouping, value = aggregate.grouping, aggregate.value
        source = self.sources[grouping.events]
        if value is None:
            return 1.0
        if aggregate.statistic == "rating":
            assert groups.is_other is not None
            ratings = _ratings(aggregate, source, self._numbers(aggregate, slice(None)))
            return ratings[groups.rows, groups.is_other.view(np.int8)]
        if aggregate.statistic != "distinct":
            values = self._numbers(aggregate, groups.rows)
            return (
                np.where(groups.is_other, -values, values)
                if grouping.opposed and groups.is_other is not None
                else values
            )
        if grouping.events and value == self.schema.events[grouping.events].time:
            return np.where(np.diff(groups.times, prepend=np.nan) == 0, 1, np.inf)
        assert isinstance(value, str)
        return _rows_since_same(source.codes_of(value)[groups.rows])

    def _numbers(self, aggregate: Aggregate, rows: np.ndarray | slice) -> np.ndarray:
        value, source = aggregate.value, aggregate.grouping.events
        assert value is not None
        if aggregate.equals is not None:
            return self._is_equal(aggregate, rows)
        of, values = self._last_computed  # several groupings in turn may ask for one computed value
        if of != (source, value):
            [values] = self.compute([value], self.sources[source].table)
            values = np.where(np.isfinite(values), values, np.nan)
            self._last_computed = (source, value), values
        return values[rows]

    def _cells(self, name: str, rows: pa.Table) -> np.ndarray:
        is_label = name == self.schema.target.name and LABEL in rows.column_names
        return widen(rows[LABEL if is_label else name]).to_numpy()

    def _is_equal(self, aggregate: Aggregate, rows: np.ndarray | slice) -> np.ndarray:
        source, name = self.sources[aggregate.grouping.events], str(aggregate.value)
        if reads_labels(aggregate, self.schema):
            [wanted], labels = (
                class_indices(self.schema.target.classes, [aggregate.equals]),
                source.table[LABEL].to_numpy()[rows],
            )
            return np.where(np.isnan(labels), np.nan, labels == wanted)
        [keys], codes = source.keys(Grouping(by=(name,))), source.codes_of(name)[rows]
        return np.where(codes < 0, np.nan, np.isin(codes, keys.spellings_of(str(aggregate.equals))))


def by_grouping(terms: Iterable[Term]) -> dict[Grouping, list[Aggregate]]:
    found: dict[Grouping, list[Aggregate]] = {}
    for each in dict.fromkeys(each for term in terms for each in aggregates_in(term)):
        found.setdefault(each.grouping, []).append(each)
    return found


def evaluate(term: Term, value_of: Callable[[str | Aggregate], Any]) -> Any:
    """For arrays, or for numpy's own floats, with numpy's warnings off."""
    if not isinstance(term, Arithmetic):
        return value_of(term)
    result = OPERATORS[term.operator](evaluate(term.left, value_of), evaluate(term.right, value_of))
    return result + 0 * result  # NaN where it is infinite


def _value_key(each: Aggregate) -> object:
    kind = each.statistic if each.statistic in ("distinct", "rating") else None
    return each.value, each.equals, kind, each.times if kind == "rating" else None


def _fitting_in_memory(aggregates: list[Aggregate], rows: int, longest: int) -> Iterator[list[Aggregate]]:
    """Sets of aggregates whose values and running figures are few enough."""
    keys = list(dict.fromkeys(map(_value_key, aggregates)))
    for some in batched(keys, max(_CELLS_AT_ONCE // max(rows, 1), 1), strict=False):
        sharing = [each for each in aggregates if _value_key(each) in some]
        yield from map(list, batched(sharing, max(_CELLS_AT_ONCE // (3 * longest + 3), 1), strict=False))


def _rows_since_same(codes: np.ndarray) -> np.ndarray:
    """How many rows back each row's code last was: infinite if it is new, and NaN if it is missing."""
    order = stable_order(codes + 1)
    distances = np.full(len(codes), np.inf)
    is_same = codes[order[1:]] == codes[order[:-1]]
    distances[order[1:][is_same]] = np.diff(order)[is_same]
    distances[codes < 0] = np.nan
    return distances


def _ratings(aggregate: Aggregate, source: Source, values: np.ndarray) -> np.ndarray:
    """For each row of the source, its two entities' ratings after it."""
    from regrow.history.kernel import rate

    grouping = aggregate.grouping
    sides = np.column_stack(source.codes(grouping))
    rows = source.by_time[((sides >= 0).all(axis=1) & ~np.isnan(values + source.times))[source.by_time]]
    state, rated = np.zeros((len(source.keys(grouping)[0]) + 1, 4)), np.empty((len(rows), 2))
    outcomes, sign = np.column_stack([source.times[rows], values[rows]]), -1.0 if grouping.opposed else 1.0
    rate(outcomes, sides[rows], float(aggregate.times or np.inf), sign, state, rated)
    ratings = np.full((len(values), 2), np.nan)
    ratings[rows] = rated
    return ratings
