"""An axis: where a value falls on it, and which values are marked."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from regrow.report.wording import Unit, shown

_DAY = 86_400
_TINY = 1e-290
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_799)
_CALENDAR = {"Y": "%Y", "M": "%b %Y", "D": "%b %d", "h": "%H:%M", "m": "%H:%M"}
_SUFFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    title: str = ""
    unit: Unit = "number"
    log: bool = False
    names: Sequence[str] | None = None
    """What 0, 1, 2... stand for, on an axis of categories. An empty list gives an axis with no marks."""

    @classmethod
    def over(
        cls, values: Any, title: str = "", unit: Unit = "number", *, zero: bool = False, log: bool = False
    ) -> Self:
        """An axis with room for these values. None and NaN are ignored."""
        known = np.asarray(values, float).ravel()
        known = np.r_[known[np.isfinite(known)], [0.0] * zero]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        if log and low > _TINY and not low < high < 1.01 * low:
            margin = (high / low) ** 0.05 if high > low else 2
            return cls(low / margin, high * margin, title, unit, log=True)
        if high - low <= max(1e-11 * abs(high), _TINY):
            margin = _DAY if unit == "time" else abs(high) / 10 if abs(high) > _TINY else 1
        else:
            margin = (high - low) / 20
        return cls(low if zero and low == 0 else low - margin, high + margin, title, unit)

    @classmethod
    def of(cls, names: Collection[str], title: str = "") -> Self:
        """Categories at 0, 1, 2...; as a y axis, from the top down."""
        return cls(-0.5, len(names) - 0.5, title, names=list(names))

    def edges(self, bins: int) -> list[float]:
        return [self.low + (self.high - self.low) * index / bins for index in range(bins + 1)]

    def middles(self, bins: int) -> np.ndarray:
        return np.linspace(self.low, self.high, 2 * bins + 1)[1::2]

    def position(self, value: float) -> float:
        """From 0 to 1. A value beyond an end is drawn at that end."""
        value, low, high = min(max(value, self.low), self.high), self.low, self.high
        if self.log:
            value, low, high = math.log(value), math.log(low), math.log(high)
        return (value - low) / (high - low) if high > low else 0.5

    def ticks(self, most: int) -> list[tuple[float, str]]:
        if self.names is not None:
            return list(enumerate(self.names))
        if self.log and len(powers := self._log_ticks(most)) > 1:
            return [(value, _short(value, value)) for value in powers]
        if self.high <= self.low:
            return [(self.low, shown(self.low, self.unit))]
        if self.unit == "time":
            return self._time_ticks(most)
        step = _round_step((self.high - self.low) / most, whole=self.unit == "count")
        if len(self._multiples(step)) < 2:
            step = _round_step(step / 2.5, whole=self.unit == "count")
        scale, sign = (100, "%") if self.unit == "share" else (1, "")
        return [(value, _short(scale * value, scale * step) + sign) for value in self._multiples(step)]

    def _multiples(self, step: float) -> list[float]:
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [index * step for index in range(first, last + 1)]

    def _time_ticks(self, most: int) -> list[tuple[float, str]]:
        """At the starts of years, months, days, hours or minutes: the longest unit that gives three ticks."""
        ends = np.clip([self.low, self.high], *_YEARS_1_TO_9999).astype("M8[s]")
        for unit, form in _CALENDAR.items():
            first, last = ends.astype(f"M8[{unit}]").astype(int)
            starts = np.arange(first + 1, last + 1).astype(f"M8[{unit}]").astype("M8[s]")
            if len(starts) > 2:
                starts = starts[:: math.ceil(len(starts) / max(most - 1, 2))]
                return [(float(start.astype(int)), f"{start.item():{form}}") for start in starts]
        return [(self.low, shown(self.low, "time"))]

    def _log_ticks(self, most: int) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for leads in ((1, 2, 5), (1, 3), (1,)):
            values = [lead * 10.0**power for power in powers for lead in leads]
            values = [value for value in values if self.low <= value <= self.high]
            if len(values) <= most:
                return values
        return values[:: math.ceil(len(values) / most)]


def _round_step(least: float, *, whole: bool) -> float:
    power = 10.0 ** math.floor(math.log10(max(least, 1 if whole else 1e-300)))
    return next(lead * power for lead in (1, 2, 5, 10) if lead * power >= least * (1 - 1e-9))


def _short(value: float, step: float) -> str:
    """With enough digits to differ from the next tick."""
    for size, suffix in _SUFFIXES:
        if size <= abs(value) < 1e15 and step >= max(size / 10, 1000):
            return f"{value / size:.6g}{suffix}".replace("-", "−")
    return f"{value:.14g}".replace("e-0", "e-").replace("e+", "e").replace("-", "−")
