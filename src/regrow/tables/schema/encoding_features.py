"""The kinds of feature in the matrix. Each is computed by the same rule for a table and for one row."""

import math
import operator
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


class Plain(Struct, frozen=True, tag="plain"):
    """An input column as a number: itself, its category code or a part of its date."""

    column: str
    reading: Literal["number", "category", "time", "month", "day", "weekday", "hour"]
    levels: int = NATIVE_LEVELS
    """A category's codes from this one on count as missing."""

    @property
    def parts(self) -> tuple[Plain, ...]:
        return (self,)

    @property
    def name(self) -> str:
        whole = self.reading in ("number", "category", "time")
        return self.column if whole else f"{self.reading} of {self.column}"

    def of_columns(self, values: np.ndarray) -> np.ndarray:
        return np.where(values < self.levels, values, np.nan) if self.reading == "category" else values

    def of_row(self, value: float) -> float:
        return math.nan if self.reading == "category" and value >= self.levels else value


class Combination(Struct, frozen=True, tag="combination"):
    """Arithmetic on two columns; missing where the result is not finite."""

    parts: tuple[Plain, Plain]
    operator: Operator

    @property
    def name(self) -> str:
        return f" {self.operator} ".join(part.name for part in self.parts)

    def of_columns(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = OPERATORS[self.operator](left, right)
        return np.where(np.isfinite(result), result, np.nan)

    def of_row(self, left: float, right: float) -> float:
        result = math.nan if self.operator == "/" and right == 0 else OPERATORS[self.operator](left, right)
        return result if math.isfinite(result) else math.nan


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


Feature = Plain | Combination | TargetEncoding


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
