"""The kinds of feature in the matrix. Each is computed by the same rule for a table and for one row."""

import math
import operator
import struct
from bisect import bisect_left
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from regrow.clock import EPOCH, epoch_micros
from regrow.tables.kinds import Operator

NATIVE_LEVELS = 1000
"""LightGBM sees only a category's most frequent levels: more make splits slow, large and overfitted."""

OPERATORS: dict[Operator, Callable[[Any, Any], Any]] = {
    "-": operator.sub,
    "/": operator.truediv,
    "+": operator.add,
    "*": operator.mul,
}
_SECONDS_A_DAY = 86_400
_CELL_BITS = 20
_MIXER, _KEY_MASK, _MISSING_BITS = 0x2C1B3C6D, 0xFFFFFFFF, 0x7FC00000
_LARGEST, _NAMED = 3e38, 4
_FLOAT, _BITS = struct.Struct("<f"), struct.Struct("<I")


class Plain(Struct, frozen=True, tag="plain"):
    """An input column as a number: itself, its category code, a part of its date or the length of its text."""

    column: str
    reading: Literal[
        "number", "category", "time", "month", "day", "weekday", "hour", "words", "length", "wording"
    ]
    """The last three are of a text. "words" and "wording" (a hash of it) are only ever parts of a feature."""
    levels: int = NATIVE_LEVELS
    """A category's codes from this one on count as missing."""

    @property
    def parts(self) -> tuple[Plain, ...]:
        return (self,)

    @property
    def name(self) -> str:
        whole = self.reading in ("number", "category", "time", "wording")
        return self.column if whole else f"{self.reading} of {self.column}"

    def of_columns(self, values: np.ndarray) -> np.ndarray:
        return np.where(values < self.levels, values, np.nan) if self.reading == "category" else values

    def of_row(self, value: float) -> float:
        return math.nan if self.reading == "category" and value >= self.levels else value


class Combination(Struct, frozen=True, tag="combination", omit_defaults=True):
    """Arithmetic on two or three columns, from left to right; missing where a step is not finite."""

    parts: tuple[Plain, ...]
    operator: Operator
    then: Operator | None = None

    @property
    def name(self) -> str:
        pair = f" {self.operator} ".join(part.name for part in self.parts[:2])
        return f"({pair}) {self.then} {self.parts[2].name}" if self.then else pair

    def of_columns(self, result: np.ndarray, *others: np.ndarray) -> np.ndarray:
        for sign, values in zip((self.operator, self.then or "+"), others, strict=False):
            with np.errstate(all="ignore"):
                result = OPERATORS[sign](result, values)
            result[np.isinf(result)] = np.nan
        return result

    def of_row(self, result: float, *others: float) -> float:
        for sign, value in zip((self.operator, self.then or "+"), others, strict=False):
            result = math.nan if sign == "/" and value == 0 else OPERATORS[sign](result, value)
            result = result if math.isfinite(result) else math.nan
        return result


class LinearScore(Struct, frozen=True, tag="linear"):
    """A score of the encoder's linear model of these parts."""

    parts: tuple[Plain, ...]
    label: int | None = None
    """For several classes, the one whose score is meant."""

    @property
    def name(self) -> str:
        return f"{'score' if self.label is None else f'class {self.label}'} by {_listed(self.parts)}"

    def of_columns(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, self.label or 0]

    def of_row(self, scores: list[float]) -> float:
        return scores[self.label or 0]


class Matches(Struct, frozen=True, tag="matches"):
    """The training rows that have exactly this row's values: how many, or how far they were from their scores."""

    parts: tuple[Plain, ...]
    statistic: Literal["count", "residual"]
    label: int | None = None
    keys: bytes = b""
    """Sorted uint32. `values` holds a float32 for each, and any other key gets 0."""
    values: bytes = b""

    @property
    def name(self) -> str:
        return f"{self.statistic} of rows with the same {_listed(self.parts)}"

    def of_columns(self, *columns: np.ndarray) -> np.ndarray:
        indexes = pc.index_in(match_keys(*columns), pa.array(np.frombuffer(self.keys, "<u4")))
        return np.append(np.frombuffer(self.values, "<f4"), 0)[indexes.fill_null(-1).to_numpy()]

    def of_row(self, *values: float) -> float:
        key, keys = 0, memoryview(self.keys).cast("I")
        for value in values:
            bits = _BITS.unpack(_FLOAT.pack(value + 0.0))[0] if abs(value) < _LARGEST else _MISSING_BITS
            key = _mixed(key, bits)
        index = bisect_left(keys, key)
        return _FLOAT.unpack_from(self.values, 4 * index)[0] if key in keys[index : index + 1] else 0.0


class TargetEncoding(Struct, frozen=True, tag="lookup"):
    """A statistic of the training rows that share this row's category, or its cell in a cross of two."""

    parts: tuple[Plain, ...]
    statistic: Literal["frequency", "target"]
    label: int | None = None
    """For several classes, the one whose rate is meant."""
    edges: tuple[tuple[float, ...], ...] = ()
    """For each part that is not a category, the edges of its bins."""
    cells: tuple[int, ...] = ()
    """Sorted; `values` holds the statistic of each, and `default` that of any other."""
    values: tuple[float, ...] = ()
    default: float = 0.0

    @property
    def name(self) -> str:
        statistic = self.statistic if self.label is None else f"class {self.label}"
        return f"{statistic} by {' and '.join(part.name for part in self.parts)}"

    def locate(self, *columns: np.ndarray) -> np.ndarray:
        """Each row's cell."""
        cells = np.zeros(len(columns[0]), np.int64)
        for part, edges, values in zip(self.parts, self.edges, columns, strict=True):
            bins = values if part.reading == "category" else np.searchsorted(edges, values)
            cells = cells << _CELL_BITS | np.where(np.isnan(values), 0, bins + 1).astype(np.int64)
        return cells

    def of_columns(self, *columns: np.ndarray) -> np.ndarray:
        indexes = pc.index_in(self.locate(*columns), pa.array(self.cells, pa.int64()))
        return np.array((*self.values, self.default))[indexes.fill_null(-1).to_numpy()]

    def of_row(self, *values: float) -> float:
        cell = 0
        for part, edges, value in zip(self.parts, self.edges, values, strict=True):
            cell <<= _CELL_BITS
            if not math.isnan(value):
                cell |= 1 + (int(value) if part.reading == "category" else bisect_left(edges, value))
        index = bisect_left(self.cells, cell)
        return self.values[index] if self.cells[index : index + 1] == (cell,) else self.default


Feature = Plain | Combination | LinearScore | Matches | TargetEncoding


def unfitted(feature: Feature) -> Feature:
    if isinstance(feature, Matches):
        return Matches(feature.parts, feature.statistic, feature.label)
    if isinstance(feature, TargetEncoding):
        return TargetEncoding(feature.parts, feature.statistic, feature.label)
    return feature


def match_keys(*columns: np.ndarray) -> np.ndarray:
    """A uint32 hash of each row's values, in single precision."""
    keys = np.zeros(len(columns[0]), np.uint32)
    for values in columns:
        is_known = np.abs(values) < _LARGEST
        bits = np.where(is_known, values + 0.0, 0).astype(np.float32).view(np.uint32)
        keys = _mixed(keys, np.where(is_known, bits, np.uint32(_MISSING_BITS)))
    return keys


def _mixed(key: Any, bits: Any) -> Any:
    key = ((key ^ bits ^ bits >> 16) + 1) * _MIXER & _KEY_MASK
    return key ^ key >> 15


def _listed(parts: tuple[Plain, ...]) -> str:
    names = [part.name for part in parts]
    return ", ".join(names) if len(names) <= _NAMED else f"{', '.join(names[:2])} and {len(names) - 2} more"


def date_parts(moments: pa.ChunkedArray, part: str) -> np.ndarray:
    if part in ("month", "day"):
        return pc.call_function(part, [moments]).cast(pa.float64()).to_numpy()
    micros = moments.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy()
    return part_of_seconds(micros / 1e6, part)


def date_part(moment: datetime, part: str) -> float:
    if part in ("month", "day"):
        return getattr(moment, part)
    return part_of_seconds(epoch_micros(moment) / 1e6, part)


def part_of_seconds(seconds: Any, part: str) -> Any:
    if part == "weekday":
        return (seconds // _SECONDS_A_DAY + EPOCH.weekday()) % 7
    return seconds % _SECONDS_A_DAY / 3600 if part == "hour" else seconds
