"""A source's rows, arranged so that each entity's are together and in time order."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.arrays import widen
from regrow.tables.parse.labels import Spellings, loose_spelling
from regrow.tables.schema.encoding_features import part_of_seconds
from regrow.tables.schema.history_features import CalendarPart, Grouping

_DAY, _CALENDAR_VALUES = 86_400, 32
_CELL_MASK = 2**62 - 1


def calendar_part(times: Any, part: CalendarPart) -> Any:
    """Whole numbers from 0, for one time or an array of them."""
    if part == "hour":
        return times % _DAY // 3600
    if part == "weekday":
        return part_of_seconds(times, part)
    days = np.asarray(times // _DAY).astype(np.int64).astype("M8[D]")
    months = days.astype("M8[M]")
    return months.view(np.int64) % 12 if part == "month" else (days - months).view(np.int64)


class Keys:
    """Numbers the values of columns that hold one kind of entity. A missing or unknown value gets -1."""

    def __init__(self, *columns: pa.ChunkedArray) -> None:
        distinct = (widen(pa.chunked_array([pc.unique(column)])) for column in columns)
        chunks = [chunk for each in distinct for chunk in each.chunks]
        self._values = pc.unique(pa.chunked_array(chunks, widen(columns[0][:0]).type)).drop_null()
        self._count = len(self._values)
        self._is_text = pa.types.is_string(self._values.type)

    def __len__(self) -> int:
        return self._count

    def codes(self, column: pa.ChunkedArray) -> np.ndarray:
        if (
            pa.types.is_dictionary(column.type)
            and column.num_chunks == 1
            and len(column.chunk(0).dictionary) < len(column)
        ):
            coded = column.chunk(0)
            of_levels = np.append(self.codes(pa.chunked_array([coded.dictionary])), -1)
            return of_levels[coded.indices.fill_null(-1).to_numpy()]
        column = widen(column)
        found = pc.index_in(column, self._values)
        codes = found.fill_null(-1).to_numpy().astype(np.int64)
        if self._is_text and found.null_count > column.null_count:
            others = np.flatnonzero(codes < 0)
            texts = column.take(others).combine_chunks().dictionary_encode(null_encoding="encode")
            codes[others] = np.array(list(map(self.code, texts.dictionary.to_pylist())))[
                texts.indices.to_numpy()
            ]
        return codes

    def code(self, value: Any) -> int:
        """Text may be spelled in another way, as a category may."""
        found = None if value is None else self._find(value)
        return -1 if found is None else found

    def spellings_of(self, label: str) -> list[int]:
        """The codes of a category's value, however each export has spelled it."""
        wanted = loose_spelling(label)
        return [code for code, text in enumerate(self._values.to_pylist()) if loose_spelling(text) == wanted]

    @cached_property
    def _find(self) -> Any:
        values = self._values.to_pylist()
        if self._is_text:
            return Spellings(values).find
        return {value: index for index, value in enumerate(values)}.get


class Groups:
    """The entities are numbered from 0. The number after the last is that of an unknown one, which has no rows."""

    def __init__(
        self,
        grouping: Grouping,
        keys: Sequence[Keys],
        codes: Sequence[np.ndarray],
        times: np.ndarray,
        by_time: np.ndarray,
    ) -> None:
        """`codes` are those of the columns `by` and `other`, and `by_time` lists the source's rows in time order."""
        self.grouping, self._keys = grouping, keys
        cells, rows = self._cells(codes[: len(keys)], times)[by_time], by_time
        if grouping.other:
            cells, rows = (
                np.column_stack([cells, self._cells(codes[-1:], times)[by_time]]).ravel(),
                rows.repeat(2),
            )
        placed = np.flatnonzero(cells >= 0)
        self._known = np.sort(pc.unique(cells[placed]).to_numpy())
        entities = self._entities(cells[placed])
        self.starts = np.r_[0, np.bincount(entities, minlength=len(self._known) + 1).cumsum()]
        placed = placed[stable_order(entities)]
        self.rows = rows[placed].astype(np.int32)
        """Positions in the source."""
        self.is_other = placed % 2 == 1 if grouping.other else None
        """Whether a row is there for its entity in the column `other`."""
        self.times = times[self.rows]

    def narrowed(self, entities: np.ndarray) -> Groups:
        """With rows only for these entities, if that leaves few. They keep their numbers."""
        sizes = np.diff(self.starts)
        is_wanted = np.bincount(entities, minlength=len(sizes)) > 0
        if sizes[is_wanted].sum() > len(self.rows) / 2:
            return self
        narrow, kept = copy(self), np.flatnonzero(is_wanted.repeat(sizes))
        narrow.starts, narrow.rows, narrow.times = (
            np.r_[0, (sizes * is_wanted).cumsum()],
            self.rows[kept],
            self.times[kept],
        )
        narrow.is_other = None if self.is_other is None else self.is_other[kept]
        return narrow

    def entities_of(self, codes: Sequence[np.ndarray], times: np.ndarray) -> np.ndarray:
        return self._entities(self._cells(codes, times))

    def entity_of(self, values: Mapping[str, Any], time: float) -> int:
        """As `entities_of`, for one row."""
        cell = 0
        for name, keys in zip(self.grouping.by, self._keys, strict=True):
            if (code := keys.code(values[name])) < 0:
                return len(self._known)
            cell = cell * len(keys) + code
        for part in self.grouping.calendar:
            cell = cell * _CALENDAR_VALUES + int(calendar_part(time, part))
        return self._numbers.get(cell & _CELL_MASK, len(self._known))

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return dict(zip(self._known.tolist(), range(len(self._known)), strict=True))

    def _cells(self, codes: Sequence[np.ndarray], times: np.ndarray) -> np.ndarray:
        cells, is_missing = np.zeros(len(times), np.int64), np.isnan(times)
        for keys, own in zip(self._keys, codes, strict=True):
            cells = cells * len(keys) + own
            is_missing |= own < 0
        for part in self.grouping.calendar:
            cells = cells * _CALENDAR_VALUES + calendar_part(np.nan_to_num(times), part).astype(np.int64)
        return np.where(is_missing, -1, cells & _CELL_MASK)

    def _entities(self, cells: np.ndarray) -> np.ndarray:
        return pc.index_in(cells, pa.array(self._known)).fill_null(len(self._known)).to_numpy()


def stable_order(codes: np.ndarray) -> np.ndarray:
    """A stable argsort of numbers below 2^31. Sorting them with their positions is several times as fast."""
    packed = codes.astype(np.int64) << 32 | np.arange(len(codes))
    packed.sort()
    return packed & 0xFFFF_FFFF
