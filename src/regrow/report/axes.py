"""An axis: where a value falls on it, and which values are marked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from regrow.checks.figures import figure

Unit = Literal["number", "count", "share", "time"]
"""A count has whole ticks, a share is shown in percent, and a time is seconds since 1970."""

_DAY = 86_400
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
        """An axis with room for these values, of which None and NaN are ignored."""
        known = np.asarray(values, float).ravel()
        known = np.r_[known[np.isfinite(known)], [0.0] * zero]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        if log and low > 0:
            margin = (high / low) ** 0.05 if high > low else 2
            return cls(low / margin, high * margin, title, unit, log=True)
        if high - low <= 1e-12 * abs(high):
            margin = _DAY if unit == "time" else abs(high) / 10 or 1
        else:
            margin = (high - low) / 20
        return cls(low if zero and low == 0 else low - margin, high + margin, title, unit)

    @classmethod
    def of(cls, names: Sequence[str], title: str = "") -> Self:
        """Categories at 0, 1, 2...; as a y axis, from the top down."""
        return cls(-0.5, len(names) - 0.5, title, names=names)

    def place(self, value: float) -> float:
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
        span, scale = self.high - self.low, 1
        if self.unit == "time":
            most, scale = min(most, 3), _DAY if span > 2 * _DAY else 3600 if span > 7200 else 60
        step = scale * _round_step(span / scale / most, whole=self.unit in ("count", "time"))
        places = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(place * step, self._label(place * step, step)) for place in places]

    def _log_ticks(self, most: int) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for leads in ((1, 2, 5), (1, 3), (1,)):
            values = [lead * 10.0**power for power in powers for lead in leads]
            values = [value for value in values if self.low <= value <= self.high]
            if len(values) <= most:
                return values
        return values[:: math.ceil(len(values) / most)]

    def _label(self, value: float, step: float) -> str:
        if self.unit == "time":
            return shown(value, "time") if step >= _DAY else _moment(value)[5:]
        return _short(100 * value, 100 * step) + "%" if self.unit == "share" else _short(value, step)


def shown(value: float | None, unit: Unit = "number", digits: int = 4) -> str:
    """One value, for a label, a tooltip or a table."""
    if value is None or not math.isfinite(value):
        return "–"
    if unit == "time":
        return _moment(value)[:10]
    if unit == "share":
        return f"{figure(100 * value, 3 if abs(value) >= 0.01 else 2)}%"
    return f"{value:.0f}" if 1000 <= value < 10_000 and unit == "number" else figure(value, digits)


def _moment(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s"))[:-3].replace("T", " ")


def _round_step(least: float, *, whole: bool) -> float:
    power = 10.0 ** math.floor(math.log10(max(least, 1 if whole else 1e-300)))
    return next(lead * power for lead in (1, 2, 5, 10) if lead * power >= least * (1 - 1e-9))


def _short(value: float, step: float) -> str:
    """With as many digits as tell it from the next tick."""
    for size, suffix in _SUFFIXES:
        if size <= abs(value) < 1e15 and step >= max(size / 10, 1000):
            return f"{value / size:.6g}{suffix}"
    return f"{value:.12g}".replace("e-0", "e-").replace("e+", "e").replace("-", "−")
