"""One chart as SVG: two axes and the marks between them. Colours come from charts.css."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self

from markupsafe import Markup

from regrow.report.html.markup import joined, shortened, tag, text_width
from regrow.report.svg.axes import Axis

SMALL, WIDTH, HALF, DOUBLE = 256, 360, 520, 740
"""The width of a chart in a small card, an ordinary card, half of the page and a double card."""
TONES = ("main", "orange", "blue", "purple", "pink", "gold")
"""The colours of several series, in order. There are also "muted" and "ink"."""
LOW_TO_HIGH = ("blue", "purple", "orange")

_LARGEST = 1.15
"""How much a chart may grow to fill its card."""
_LINE, _KEY = 16, 200
_SLANT = math.sin(math.radians(50))

type Mark = Callable[[Plot], object]
type Ends = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Plot:
    """Marks take values in the axes' units, skip None and NaN, and are added to the legend if they have a name.

    They are drawn only when the plot is put in a page, so one plot can be drawn at several widths.
    """

    description: str
    """For screen readers."""
    x: Axis
    y: Axis
    width: int = WIDTH
    height: float = 160
    """Of the area between the axes."""
    right: float = 14
    """The room beside that area."""
    marks: list[Mark] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)

    def resized(self, width: int) -> Self:
        return replace(self, width=width)

    def responsive(self, width: int = HALF) -> Markup:
        """A wide chart, drawn again at the usual width for a phone, where its text would shrink too far."""
        return joined(tag("div.roomy", self.resized(width)), tag("div.narrow", self.resized(WIDTH)))

    @property
    def span(self) -> float:
        return self.width - self._left - self.right

    def at(self, x: float, y: float) -> tuple[float, float]:
        down = self.y.position(y) if self.y.names else 1 - self.y.position(y)
        return self._left + self.span * self.x.position(x), self.height * down

    def line(self, xs: Any, ys: Any, tone: str = "main", name: str = "", *, dashed: bool = False) -> Self:
        style = "dashed" if dashed else "line"
        return self._add(lambda plot: tag(f"polyline.{style}.{tone}", points=plot._path(xs, ys)), tone, name)

    def band(self, xs: Any, lows: Any, highs: Any, tone: str = "main", opacity: float = 0.16) -> Self:
        xs, ys = [*xs, *xs[::-1]], [*lows, *highs[::-1]]
        return self._add(lambda plot: tag(f"polygon.{tone}", points=plot._path(xs, ys), fill_opacity=opacity))

    def dots(
        self,
        xs: Any,
        ys: Any,
        tone: str = "main",
        name: str = "",
        tips: Iterable[str] = (),
        radius: float = 3,
    ) -> Self:
        points = [(x, y, tip) for x, y, tip in zip(xs, ys, tips or repeat(""), strict=False) if _known(x, y)]

        def draw(plot: Plot) -> Iterator[Markup]:
            for x, y, tip in points:
                cx, cy = plot.at(x, y)
                yield tag(f"circle.{tone}", _tip(tip), cx=cx, cy=cy, r=radius)

        return self._add(draw, tone, name) if points else self

    def box(
        self, xs: Ends, ys: Ends, tone: str = "main", opacity: float | None = None, tip: str = ""
    ) -> Self:
        def draw(plot: Plot) -> Markup:
            (left, right), (top, bottom) = map(sorted, zip(*map(plot.at, xs, ys, strict=True), strict=True))
            size = {"x": left, "y": top, "width": right - left, "height": bottom - top}
            return tag(f"rect.{tone}", _tip(tip), **size, fill_opacity=opacity)

        return self._add(draw)

    def rule(
        self, x: float | None = None, y: float | None = None, tone: str = "muted", name: str = ""
    ) -> Self:
        """A dashed line across the plot, at one x or one y. With neither, nothing is drawn."""
        if x is None and y is None:
            return self
        xs = [self.x.low, self.x.high] if x is None else [x, x]
        return self.line(xs, [self.y.low, self.y.high] if y is None else [y, y], tone, name, dashed=True)

    def text(self, x: float, y: float, text: str, style: str = "", gap: float = 0) -> Self:
        """Centred on the point or, with a `gap`, that far to its right."""

        def draw(plot: Plot) -> Markup:
            (left, top), anchor = plot.at(x, y), "start" if gap else "middle"
            return tag(f"text.{style}", text, x=left + gap, y=top + 4, text_anchor=anchor)

        return self._add(draw)

    def __html__(self) -> Markup:
        head, top = self._head()
        foot, depth = self._foot()
        marks = (draw(self) for draw in self.marks)
        body = tag("g", self._rows(), foot, marks, transform=f"translate(0 {top})")
        width, height = self.width, round(top + self.height + depth)
        size = {"viewBox": f"0 0 {width} {height}", "width": _LARGEST * width, "height": _LARGEST * height}
        return tag("svg.chart", head, body, **size, role="img", aria_label=self.description)

    @cached_property
    def _y_ticks(self) -> list[tuple[float, str]]:
        return self.y.ticks(max(int(self.height / 34), 2))

    @cached_property
    def _left(self) -> float:
        return min(_widest(self._y_ticks), 0.38 * self.width) + 9

    def _add(self, mark: Mark, tone: str = "", name: str = "") -> Self:
        self.marks.append(mark)
        if name:
            self.legend[name] = tone
        return self

    def _path(self, xs: Any, ys: Any) -> str:
        points = (self.at(x, y) for x, y in zip(xs, ys, strict=True) if _known(x, y))
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)

    def _head(self) -> tuple[list[Markup], int]:
        """The y axis's title, then the legend, wrapped."""
        parts, left, line = [], 0.0, 11
        if self.y.title:
            parts.append(_label(self.y.title, self.width, "title", x=0, y=line))
            left = text_width(self.y.title) + 16
        for name, tone in self.legend.items():
            needed = min(text_width(name), _KEY) + 24
            if left and left + needed > self.width + 12:
                left, line = 0, line + _LINE
            parts.append(tag(f"circle.{tone}", cx=left + 4, cy=line - 4, r=4))
            parts.append(_label(name, _KEY, x=left + 12, y=line))
            left += needed
        return parts, line + 13 if parts else 7

    def _rows(self) -> Iterator[Markup]:
        for value, label in self._y_ticks:
            y = self.at(self.x.low, value)[1]
            if not self.y.names:
                yield tag("path.grid", d=f"M{self._left:.1f} {y:.1f}h{self.span:.1f}")
            style = "name" if self.y.names else ""
            yield _label(label, self._left - 8, style, x=self._left - 7, y=y + 4, text_anchor="end")

    def _foot(self) -> tuple[list[Markup], float]:
        """The x axis, and how deep it is. Names that do not fit side by side are slanted."""
        ticks = self.x.ticks(max(int(self.span / 48), 2))
        widest = _widest(ticks)
        slanted = bool(self.x.names) and widest > self.span / len(ticks) - 1
        depth = min(widest, 80) * _SLANT + 18 if slanted else 20 if ticks else 4
        parts, below = [], self.height + 15
        for value, label in ticks:
            x = self.at(value, self.y.low)[0]
            if slanted:
                turn = f"translate({x + 4:.1f} {below - 5:.1f}) rotate(-50)"
                parts.append(_label(label, min(80, (x + 4) / 0.65), transform=turn, text_anchor="end"))
            else:
                inside = min(max(x, text_width(label) / 2), self.width - text_width(label) / 2)
                parts.append(tag("text", label, x=inside, y=below, text_anchor="middle"))
            if not self.x.names:
                parts.append(tag("path.grid", d=f"M{x:.1f} 0v{self.height:.1f}"))
        if self.x.title:
            depth += _LINE
            x, y = self._left + self.span / 2, self.height + depth - 4
            parts.append(_label(self.x.title, self.span + 20, "title", x=x, y=y, text_anchor="middle"))
        return parts, depth


def _widest(ticks: list[tuple[float, str]]) -> float:
    return max((text_width(label[:80]) for _, label in ticks), default=0)


def _label(text: str, width: float, style: str = "", **attributes: object) -> Markup:
    short = shortened(text, width)
    return tag(f"text.{style}", short, short != text and _tip(text), **attributes)


def _tip(text: str) -> Markup | None:
    return tag("title", text) if text else None


def _known(*values: float | None) -> bool:
    return all(value is not None and math.isfinite(value) for value in values)
