"""Proposing history features, with lengths that suit each grouping's own pace."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from regrow.datasets.dataset import Dataset
from regrow.datasets.periods import DAY
from regrow.history.computing import History
from regrow.history.groups import Keys
from regrow.learn.history.rhythm import YEAR, Rhythm, measure_rhythm
from regrow.sampling import sample_rows
from regrow.tables.arrays import widen
from regrow.tables.kinds import Operator
from regrow.tables.schema.history_features import (
    Aggregate,
    Arithmetic,
    CalendarPart,
    Grouping,
    HistoryFeature,
)
from regrow.tables.schema.target import label_text

_SHARED, _SAME_IN_A_ROW = 0.5, 0.05
_MOST_CATEGORIES, _MOST_NUMBERS, _MOST_LEVELS, _MOST_CLASSES, _MOST_PAIRED = 6, 8, 8, 4, 4
_FEW_LEVELS, _FEWEST_TEAMS, _MANY_ENTITIES, _LONG_CODE = 30, 5, 50, 10_000
_PROBED_ROWS = 100_000
_RATING_MEMORIES, _EXTREMES_OF = (8, 20, 50), 12


class Proposer:
    def __init__(self, dataset: Dataset, ranked: Sequence[str], fixed: Iterable[str] = ()) -> None:
        """`ranked` lists the columns, the most telling first. No feature reads a row's own cell of the `fixed` ones."""
        assert dataset.history and dataset.times is not None
        self._history: History = dataset.history.history
        self._schema = schema = self._history.schema
        self._dataset, self._until = dataset, dataset.times.max()
        self._span = float(np.ptp(np.quantile(dataset.times, [0.001, 1]))) or 1
        plain = [name for name in ranked if name in schema.types and name != schema.time]
        numbers = [name for name in plain if schema.types[name] == "number" and name not in schema.entities]
        kinds = {name: _kind_of_number(dataset.columns[name]) for name in numbers[: 2 * _MOST_NUMBERS]}
        self._numbers = [name for name, kind in kinds.items() if kind == "amount"][:_MOST_NUMBERS]
        self._flags = [name for name in plain if schema.types[name] == "boolean" or kinds.get(name) == "flag"]
        self._categories = [
            name for name in plain if schema.types[name] == "category" or kinds.get(name) == "code"
        ]
        self._fixed = set(fixed)
        self._rhythms: dict[Grouping, Rhythm | None] = {}

    def groupings(self) -> Iterator[Grouping]:
        """The most promising first, in case time runs out. Each has rows that come back."""
        found = dict.fromkeys([*self._event_groupings(), *self._own_groupings()])
        return (grouping for grouping in found if self.rhythm(grouping))

    def features(self, grouping: Grouping) -> list[HistoryFeature]:
        rhythm = self.rhythm(grouping)
        assert rhythm
        if grouping.events:
            return list(self._of_events(grouping, rhythm))
        features = list(self._of_labels(grouping, rhythm)) if self._schema.has_gap else []
        if grouping.other:
            mirrored = structs.replace(grouping, by=(grouping.other,), other=grouping.by[0])
            others = [structs.replace(each, grouping=mirrored) for each in features]
            return [
                *features,
                *others,
                *(Arithmetic(one, "+", other) for one, other in zip(features, others, strict=True)),
            ]
        if grouping.calendar:
            return [*features]
        is_series = rhythm.is_regular and rhythm.rows_per_time * rhythm.step < 2
        is_main = is_series or (
            bool(grouping.by)
            and rhythm.rows_per_time * self._span < len(self._history.sources[None].table) / _MANY_ENTITIES
        )
        return [
            *features,
            *self._of_activity(grouping, rhythm),
            *(self._of_columns(grouping, rhythm) if is_main else ()),
        ]

    def relative_to(
        self, level: Aggregate, operator: Operator, grouping: Grouping
    ) -> Iterator[HistoryFeature]:
        """How the target has differed from its level: lately, in this season, or for other entities."""
        surprise = Arithmetic(self._schema.target.name, operator, level)
        if not grouping.events and not grouping.other and (rhythm := self.rhythm(grouping)):
            yield Aggregate(grouping, "mean", surprise, times=1)
            yield from (
                Aggregate(grouping, "mean", surprise, half_life=each) for each in rhythm.lengths[::-2]
            )

    def _event_groupings(self) -> Iterator[Grouping]:
        for name, join in self._schema.events.items():
            yield Grouping(name, join.on)
        for name, join in self._schema.events.items():
            yield from (Grouping(name, (column,)) for column in join.on)
            yield Grouping(name)

    def _own_groupings(self) -> Iterator[Grouping]:
        schema = self._schema
        if schema.within is not None:  # Such rows hold nothing that the log does not.
            return
        entities, calendars = schema.entities, self._calendars()
        singles = list(
            dict.fromkeys([*entities, *filter(None, [schema.group]), *self._categories[:_MOST_CATEGORIES]])
        )
        for one, other in combinations(singles, 2):
            if self._are_one_kind(one, other):
                yield from (Grouping(None, (one,), (), other, opposed) for opposed in (True, False))
        yield from (Grouping(by=by) for by in (entities, *((name,) for name in entities), ()))
        yield from (Grouping(by=by, calendar=parts) for parts in calendars for by in (entities, ()))
        yield from (Grouping(by=(name,)) for name in singles)
        hourly = calendars[0] if ("hour",) in calendars and not entities else ()
        yield from (
            Grouping(by=(*entities, name), calendar=hourly)
            for name in self._flags[:3]
            if name not in entities
        )
        yield from (Grouping(by=(name,), calendar=parts) for name in entities for parts in calendars)
        yield from (Grouping(by=pair) for pair in combinations(singles[:_MOST_PAIRED], 2))

    def _calendars(self) -> list[tuple[CalendarPart, ...]]:
        if not self._schema.dated:
            return []
        moments, days = self._history.sources[None].moments, self._span / DAY
        has_hours, has_days = (
            (np.median(np.diff(moments)) < limit for limit in (DAY / 2, 3 * DAY))
            if len(moments) > 1
            else (False, False)
        )
        options: dict[tuple[CalendarPart, ...], bool] = {
            ("hour",): has_hours and days > 3,
            ("weekday",): has_days and days > 21,
            ("weekday", "hour"): has_hours and days > 21,
            ("month",): days > 500,
            ("month", "day"): has_days and days > 500,
        }
        return [parts for parts, fits in options.items() if fits]

    def _are_one_kind(self, one: str, other: str) -> bool:
        """As the home and the away team are: they share their values, and not within a row."""
        table = self._history.sources[None].table
        first, second = (
            widen(table[name].take(sample_rows(len(table), _PROBED_ROWS))) for name in (one, other)
        )
        if first.type != second.type or (pc.mean(pc.equal(first, second)).as_py() or 0) > _SAME_IN_A_ROW:
            return False
        sizes = len(Keys(first)), len(Keys(second))
        return min(sizes) >= _FEWEST_TEAMS and sum(sizes) - len(Keys(first, second)) >= _SHARED * max(sizes)

    def rhythm(self, grouping: Grouping) -> Rhythm | None:
        if grouping not in self._rhythms:
            self._rhythms[grouping] = measure_rhythm(self._history, grouping, self._until)
        return self._rhythms[grouping]

    def _of_labels(self, grouping: Grouping, rhythm: Rhythm) -> Iterator[Aggregate]:
        target = self._schema.target
        classes: list[str | None] = [None]
        if target.task == "multiclass":
            common = np.argsort(-np.bincount(self._dataset.target.astype(np.intp)), kind="stable")[
                :_MOST_CLASSES
            ]
            classes = [label_text(target.classes[index]) for index in common]
        for equals in classes:
            mean = partial(Aggregate, grouping, "mean", target.name, equals)
            yield mean(times=1)
            yield from (mean(half_life=length) for length in rhythm.lengths[:: -2 if equals else 1])
            if grouping.other:
                yield from (
                    Aggregate(grouping, "rating", target.name, equals, times=times)
                    for times in _RATING_MEMORIES
                )
        if grouping.other or classes != [None]:
            return
        yield Aggregate(grouping, "mean", target.name, times=3)
        if grouping.calendar:
            return
        if rhythm.is_regular:
            yield from (
                Aggregate(grouping, "mean", target.name, times=1, earlier=back * rhythm.step)
                for back in (1, 2)
            )
            yield from (
                Aggregate(grouping, "mean", target.name, times=times) for times in self._cycles(rhythm.step)
            )
        else:
            yield from (
                Aggregate(grouping, "sum", target.name, half_life=length) for length in rhythm.lengths[1::2]
            )
        if target.task == "regression" and rhythm.may_scan(_EXTREMES_OF * rhythm.step):
            yield from (
                Aggregate(grouping, statistic, target.name, times=_EXTREMES_OF)
                for statistic in ("min", "max")
            )

    def _cycles(self, step: float) -> list[int]:
        """How many steps make a day, a week or a year. A mean over these has no season."""
        counts = [round(season / step) for season in (DAY, 7 * DAY, YEAR) if self._schema.dated]
        return [count for count in counts if 3 < count <= 200] or [8]

    def _of_activity(self, grouping: Grouping, rhythm: Rhythm) -> Iterator[HistoryFeature]:
        if grouping.by:
            yield from (Aggregate(grouping, statistic) for statistic in ("since last", "since first"))
        if not rhythm.is_regular or grouping.events:
            counts = [Aggregate(grouping, "count", half_life=length) for length in rhythm.lengths]
            yield from counts
            yield from (Arithmetic(short, "/", long) for short, long in zip(counts, counts[2:], strict=False))

    def _of_columns(self, grouping: Grouping, rhythm: Rhythm) -> Iterator[HistoryFeature]:
        """A column's recent values, and how the row's own differs from them."""
        for name in self._numbers:
            mean = partial(Aggregate, grouping, "mean", name)
            is_amount = (pc.min(self._dataset.columns[name]).as_py() or 0) > 0
            for usual in (mean(times=1), *(mean(half_life=length) for length in rhythm.lengths[::-2])):
                yield usual
                if name not in self._fixed:
                    yield Arithmetic(name, "/" if is_amount else "-", usual)

    def _of_events(self, grouping: Grouping, rhythm: Rhythm) -> Iterator[HistoryFeature]:
        assert grouping.events
        join, table = self._schema.events[grouping.events], self._history.sources[grouping.events].table
        yield from self._of_activity(grouping, rhythm)
        if not grouping.by and join.on:
            return
        windows = [*rhythm.lengths, None]
        few = windows[::-2]
        yield from (Aggregate(grouping, "count", window=window) for window in windows)
        scanned = [window for window in windows if rhythm.may_scan(window or self._span)]
        yield from (Aggregate(grouping, "distinct", join.time, window=window) for window in scanned)
        if rhythm.may_scan(self._span):
            yield (
                gap := Arithmetic(
                    Aggregate(grouping, "since first"), "/", Aggregate(grouping, "distinct", join.time)
                )
            )
            yield Arithmetic(Aggregate(grouping, "since last"), "/", gap)
        numbers = [name for name, kind in join.types.items() if kind in ("number", "boolean")][:_MOST_NUMBERS]
        amounts = [name for name in numbers if join.types[name] == "number"]
        products = [
            Arithmetic(one, "*", other) for one, other in combinations(amounts, 2) if len(amounts) <= 3
        ]
        values: list[str | Arithmetic] = [*numbers, *products]
        for value in values:
            yield Aggregate(grouping, "mean", value, times=1)
            yield from (Aggregate(grouping, "sum", value, window=window) for window in few)
            yield from (
                Aggregate(grouping, "sum", value, half_life=length) for length in rhythm.lengths[1::2]
            )
            yield from (Aggregate(grouping, "mean", value, window=window) for window in few)
            yield from (
                Aggregate(grouping, each, value, window=window)
                for each in ("min", "max")
                for window in scanned[-1:]
            )
            if isinstance(value, str) and value in self._numbers and value not in self._fixed:
                yield Arithmetic(value, "/", Aggregate(grouping, "mean", value))
        labels = [name for name, kind in join.types.items() if kind in ("category", "text")]
        for name in [*labels[:_MOST_CATEGORIES], *(name for name in join.on if name not in grouping.by)]:
            yield from (Aggregate(grouping, "distinct", name, window=window) for window in scanned[::-2])
            is_private = name in (*self._schema.key, *join.on)
            for level in (
                () if is_private else _common_levels(table[name].take(sample_rows(len(table), _PROBED_ROWS)))
            ):
                yield from (Aggregate(grouping, "mean", name, level, window=window) for window in few[:2])
                yield from (
                    Aggregate(grouping, "sum", name, level, half_life=length)
                    for length in rhythm.lengths[1::2]
                )


def _common_levels(column: pa.ChunkedArray) -> list[str]:
    """None for ids, whose values would also end up in a feature's name."""
    counted = pa.Table.from_struct_array(widen(column).cast(pa.string()).drop_null().value_counts())
    common = counted.sort_by([("counts", "descending"), ("values", "ascending")])["values"].to_pylist()
    return common[:_MOST_LEVELS] if 1 < len(counted) <= _FEW_LEVELS else []


def _kind_of_number(column: pa.ChunkedArray) -> str:
    """A code is a whole number that is far from 0, as a postcode is, or that fills its range evenly, as an id does."""
    values = widen(column).drop_null().to_numpy()
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) <= 2:
        return "flag"
    if (
        len(distinct) <= _FEW_LEVELS
        or len(distinct) == len(values)
        or (distinct % 1).any()
        or distinct[0] < 0
    ):
        return "amount"
    quarters = np.histogram(values, 4, (distinct[0], distinct[-1]))[0]
    is_even = len(distinct) > 0.8 * np.ptp(distinct) and quarters.min() > 0.6 * quarters.max()
    return "code" if distinct[0] >= _LONG_CODE or is_even else "amount"
