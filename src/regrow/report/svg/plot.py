"""One chart as SVG: two axes and the marks between them. Colours come from charts.css."""

import math
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any, Self

from markupsafe import Markup

from regrow.report.html.blocks import WIDTH
from regrow.report.html.markup import shortened, tag, text_width
from regrow.report.svg.axes import Axis

TONES = ("main", "orange", "blue", "purple", "pink", "gold")
"""The colours of several series, in order. There are also "muted" and "ink"."""
LOW_TO_HIGH = ("blue", "purple", "orange")

_LARGEST = 1.15
"""How much a chart may grow to fill its card."""
_LINE, _KEY = 16, 200
_SLANT = math.sin(math.radians(50))


class Plot:
    """Marks take values in the axes' units, skip None and NaN, and are added to the legend if they have a name."""

    def __init__(
        self, x: Axis, y: Axis, *, width: int = WIDTH, height: float = 160, right: float = 14
    ) -> None:
        """`height` is that of the area between the axes; `right` is the room beside it."""
        self.x, self.y, self._width, self._height = x, y, width, height
        self._y_ticks = y.ticks(max(int(height / 34), 2))
        widest = max((text_width(label[:80]) for _, label in self._y_ticks), default=0)
        self._left = min(widest, 0.38 * width) + 9
        self.span = width - self._left - right
        self._marks: list[Markup] = []
        self._legend: dict[str, str] = {}

    def at(self, x: float, y: float) -> tuple[float, float]:
        down = self.y.position(y) if self.y.names else 1 - self.y.position(y)
        return self._left + self.span * self.x.position(x), self._height * down

    def line(self, xs: Any, ys: Any, tone: str = "main", name: str = "", *, dashed: bool = False) -> Self:
        style = "dashed" if dashed else "line"
        return self._add(tag(f"polyline.{style}.{tone}", points=self._points(xs, ys)), tone, name)

    def band(
        self, xs: Any, lows: Any, highs: Any, tone: str = "main", name: str = "", opacity: float = 0.16
    ) -> Self:
        points = self._points([*xs, *xs[::-1]], [*lows, *highs[::-1]])
        return self._add(tag(f"polygon.{tone}", points=points, fill_opacity=opacity), tone, name)

    def dots(
        self,
        xs: Any,
        ys: Any,
        tone: str = "main",
        name: str = "",
        *,
        tips: Iterable[str] | None = None,
        radius: float = 3,
    ) -> Self:
        for x, y, tip in zip(xs, ys, tips or repeat(""), strict=False):
            if _known(x, y):
                cx, cy = self.at(x, y)
                self._add(tag(f"circle.{tone}", _tip(tip), cx=cx, cy=cy, r=radius), tone, name)
        return self

    def box(
        self,
        xs: tuple[float, float],
        ys: tuple[float, float],
        tone: str = "main",
        name: str = "",
        *,
        opacity: float | None = None,
        tip: str = "",
    ) -> Self:
        (left, right), (top, bottom) = map(sorted, zip(*map(self.at, xs, ys, strict=True), strict=True))
        size = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        return self._add(tag(f"rect.{tone}", _tip(tip), **size, fill_opacity=opacity), tone, name)

    def rule(
        self, *, x: float | None = None, y: float | None = None, tone: str = "muted", name: str = ""
    ) -> Self:
        """A dashed line across the plot, at one x or one y."""
        xs = [self.x.low, self.x.high] if x is None else [x, x]
        return self.line(xs, [self.y.low, self.y.high] if y is None else [y, y], tone, name, dashed=True)

    def text(
        self, x: float, y: float, text: str, style: str = "", *, anchor: str = "middle", dx: float = 0
    ) -> Self:
        left, top = self.at(x, y)
        return self._add(tag(f"text.{style}", text, x=left + dx, y=top + 4, text_anchor=anchor))

    def legend(self, tones: Mapping[str, str]) -> Self:
        """Adds names to the legend."""
        self._legend |= tones
        return self

    def svg(self, description: str) -> Markup:
        """The description is for screen readers."""
        head, top = self._head()
        foot, depth = self._foot()
        body = tag("g", self._rows(), foot, self._marks, transform=f"translate(0 {top})")
        width, height = self._width, round(top + self._height + depth)
        size = {"viewBox": f"0 0 {width} {height}", "width": _LARGEST * width, "height": _LARGEST * height}
        return tag("svg.chart", head, body, **size, role="img", aria_label=description)

    def _add(self, mark: Markup, tone: str = "", name: str = "") -> Self:
        self._marks.append(mark)
        if name:
            self._legend[name] = tone
        return self

    def _points(self, xs: Any, ys: Any) -> str:
        points = (self.at(x, y) for x, y in zip(xs, ys, strict=True) if _known(x, y))
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)

    def _head(self) -> tuple[list[Markup], int]:
        """The y axis's title, then the legend, wrapped."""
        parts, left, line = [], 0.0, 11
        if self.y.title:
            parts.append(_label(self.y.title, self._width, "title", x=0, y=line))
            left = text_width(self.y.title) + 16
        for name, tone in self._legend.items():
            needed = min(text_width(name), _KEY) + 24
            if left and left + needed > self._width + 12:
                left, line = 0, line + _LINE
            parts += [
                tag(f"circle.{tone}", cx=left + 4, cy=line - 4, r=4),
                _label(name, _KEY, x=left + 12, y=line),
            ]
            left += needed
        return parts, line + 13 if parts else 7

    def _rows(self) -> list[Markup]:
        parts = []
        for value, label in self._y_ticks:
            y = self.at(self.x.low, value)[1]
            if not self.y.names:
                parts.append(tag("path.grid", d=f"M{self._left:.1f} {y:.1f}h{self.span:.1f}"))
            style = "name" if self.y.names else ""
            parts.append(_label(label, self._left - 8, style, x=self._left - 7, y=y + 4, text_anchor="end"))
        return parts

    def _foot(self) -> tuple[list[Markup], float]:
        """The x axis, and how deep it is. Names that do not fit side by side are slanted."""
        ticks = self.x.ticks(max(int(self.span / 48), 2))
        widest = max((text_width(label[:80]) for _, label in ticks), default=0)
        slanted = bool(self.x.names) and widest > self.span / len(ticks) - 1
        depth = min(widest, 80) * _SLANT + 18 if slanted else 20 if ticks else 4
        parts, below = [], self._height + 15
        for value, label in ticks:
            x = self.at(value, self.y.low)[0]
            if slanted:
                turn = f"translate({x + 4:.1f} {below - 5:.1f}) rotate(-50)"
                parts.append(_label(label, min(80, (x + 4) / 0.65), transform=turn, text_anchor="end"))
            else:
                inside = min(max(x, text_width(label) / 2), self._width - text_width(label) / 2)
                parts.append(tag("text", label, x=inside, y=below, text_anchor="middle"))
            if not self.x.names:
                parts.append(tag("path.grid", d=f"M{x:.1f} 0v{self._height:.1f}"))
        if self.x.title:
            depth += _LINE
            middle, line = self._left + self.span / 2, self._height + depth - 4
            parts.append(
                _label(self.x.title, self.span + 20, "title", x=middle, y=line, text_anchor="middle")
            )
        return parts, depth


def _label(text: str, width: float, style: str = "", **attributes: object) -> Markup:
    short = shortened(text, width)
    return tag(f"text.{style}", short, short != text and _tip(text), **attributes)


def _tip(text: str) -> Markup | None:
    return tag("title", text) if text else None


def _known(*values: float | None) -> bool:
    return all(value is not None and math.isfinite(value) for value in values)
