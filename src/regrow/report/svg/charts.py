"""The common kinds of chart: bars, intervals, curves, histograms, heatmaps and means by bin."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, pairwise
from typing import Any

import numpy as np
from markupsafe import Markup

from regrow.evaluate.verdicts import Score
from regrow.report.html.blocks import WIDTH
from regrow.report.html.markup import text_width
from regrow.report.stats.fact_types import Bin, Kind
from regrow.report.svg.axes import Axis
from regrow.report.svg.plot import TONES, Plot
from regrow.report.wording import Unit, shown

ROW = 22
"""The height of a named row."""
TALL = 200
"""The height of a chart that should be nearly square."""
_Z_95 = 1.96


def bars(
    values: Mapping[str, float],
    description: str,
    unit: Unit = "number",
    tone: str = "main",
    *,
    width: int = WIDTH,
    row: int = ROW,
) -> Markup:
    """A bar for each name, in the order given; negative ones in a second colour."""
    labels = [shown(value, unit, 3) for value in values.values()]
    low, high = min(0, *values.values()), max(0, *values.values())
    x = Axis(low, high if high > low else 1, names=[])
    plot = Plot(x, Axis.of(list(values)), width=width, height=row * len(values), right=_room_for(labels))
    for index, ((name, value), label) in enumerate(zip(values.items(), labels, strict=True)):
        plot.box(
            (0, value), (index - 0.3, index + 0.3), tone if value >= 0 else "orange", tip=f"{name}: {label}"
        )
        plot.text(max(value, 0), index, label, anchor="start", dx=5)
    return plot.svg(description)


def intervals(
    scores: Mapping[str, Score],
    title: str,
    main: str | None = None,
    mark: float | None = None,
    width: int = WIDTH,
    row: int = ROW + 2,
) -> Markup:
    """Each score as a dot on its interval, if it has one. `main` stands out; `mark` gets a dashed line."""
    ends = [mark, *(end for score in scores.values() for end in (score.value, score.low, score.high))]
    labels = [shown(score.value) for score in scores.values()]
    x = Axis.over(ends, title)
    plot = Plot(x, Axis.of(list(scores)), width=width, height=row * len(scores), right=_room_for(labels))
    if mark is not None:
        plot.rule(x=mark)
    for index, ((name, score), label) in enumerate(zip(scores.items(), labels, strict=True)):
        tone = "main" if main in (None, name) else "muted"
        plot.line([score.low, score.high], [index, index], tone)
        plot.dots([score.value], [index], tone, tips=[f"{name}: {with_interval(score)}"], radius=4.5)
        plot.text(x.high, index, label, "strong" if name == main else "", anchor="start", dx=6)
    return plot.svg("; ".join(f"{name}: {with_interval(score)}" for name, score in scores.items()))


def with_interval(score: Score) -> str:
    known = score.low is not None and score.high is not None
    return shown(score.value) + (f" ({shown(score.low)} to {shown(score.high)})" if known else "")


def curves(x: Axis, xs: Any, series: Mapping[str, Any], y_title: str, **size: Any) -> Plot:
    """A line for each series, with its points where they are few. More marks may be added."""
    plot = Plot(x, Axis.over([value for ys in series.values() for value in ys], y_title), **size)
    for (name, ys), tone in zip(series.items(), cycle(TONES)):
        plot.line(xs, ys, tone, name if len(series) > 1 else "")
        if len(xs) <= 24:
            plot.dots(xs, ys, tone, tips=[f"{name} {shown(y)}".strip() for y in ys], radius=2.5)
    return plot


def histogram(
    edges: Sequence[float], shares: Sequence[float], title: str = "", unit: Unit = "number", **size: Any
) -> Plot:
    plot = Plot(Axis(edges[0], edges[-1], title, unit), Axis.over(shares, unit="share", zero=True), **size)
    for (low, high), share in zip(pairwise(edges), shares, strict=True):
        tip, gap = f"{shown(low, unit)} to {shown(high, unit)}: {shown(share, 'share')}", (high - low) / 16
        plot.box((low + gap, high - gap), (0, share), opacity=0.8, tip=tip)
    return plot


def heatmap(
    x: Axis,
    y: Axis,
    strengths: np.ndarray,
    label: Callable[[int, int], str],
    description: str,
    width: int = WIDTH,
) -> Markup:
    """Cells by row and column, coloured by strengths from -1 to 1, and labelled where there is room."""
    rows, columns = strengths.shape
    plot = Plot(x, y, width=width, height=rows * min(max(0.72 * width / columns, 14), 64))
    texts = {cell: label(*cell) for cell, strength in np.ndenumerate(strengths) if strength or rows <= 8}
    has_room = all(text_width(text) + 2 < plot.span / columns for text in texts.values())
    for (row, column), text in texts.items():
        strength = float(strengths[row, column])
        tip = f"{(y.names or ())[row]}, {(x.names or ())[column]}: {text}"
        cell = (column - 0.48, column + 0.48), (row - 0.48, row + 0.48)
        plot.box(*cell, "main" if strength >= 0 else "orange", opacity=0.05 + 0.95 * abs(strength), tip=tip)
        if has_room:
            plot.text(column, row, text, "inverse" if abs(strength) > 0.75 else "name")
    return plot.svg(description)


def _room_for(labels: Sequence[str]) -> float:
    return max(map(text_width, labels)) + 10


def bin_chart(
    bins: Sequence[Bin],
    kind: Kind,
    description: str,
    *,
    width: int,
    height: int = 110,
    unit: Unit = "number",
    mark: float | None = None,
    series: Sequence[str] = (),
) -> Markup:
    """The means in a column's bins: a curve for ranges, or named rows for categories.

    A single mean is drawn with its 95% interval, and `mark` as a dashed line. `series` names several means.
    """
    single = len(bins[0].means) == 1
    lows, highs = ([bin.means[0] + sign * _Z_95 * bin.error * single for bin in bins] for sign in (-1, 1))
    if unit == "share":
        lows, highs = [max(low, 0) for low in lows], [min(high, 1) for high in highs]
    amounts = Axis.over([mark, *lows, *highs, *(mean for bin in bins for mean in bin.means)], unit=unit)
    tips = [f"{shown(bin.means[0], unit)} in {bin.rows:,} rows" if single else "" for bin in bins]
    tones = list(zip(TONES, zip(*(bin.means for bin in bins), strict=True), strict=False))
    values = [bin.value for bin in bins]
    if len(set(values) - {None}) < 2:
        names = [bin.category or ("(missing)" if bin.value is None else "(has a value)") for bin in bins]
        plot = Plot(amounts, Axis.of(names), width=width, height=max(height, 13 * len(bins)))
        if mark is not None:
            plot.rule(x=mark)
        for row, (bin, *ends) in enumerate(zip(bins, lows, highs, strict=True)):
            if mark is not None:
                half = min(0.3, 0.06 * len(bins))
                plot.box((mark, bin.means[0]), (row - half, row + half), opacity=0.18)
            plot.line(ends, [row, row])
        for tone, means in tones:
            plot.dots(means, range(len(bins)), tone, tips=tips, radius=3.5)
    else:
        plot = Plot(Axis.over(values, unit=unit_of(kind)), amounts, width=width, height=height)
        if mark is not None:
            plot.rule(y=mark)
        if single and values[-1] is None:
            plot.rule(y=bins[-1].means[0], tone="orange", name="where missing")
        plot.band(values, lows, highs)
        for tone, means in tones:
            plot.line(values, means, tone).dots(values, means, tone, tips=tips, radius=2.5 if single else 0)
    return plot.legend(dict(zip(series, TONES, strict=False))).svg(description)


def unit_of(kind: Kind) -> Unit:
    return "time" if kind == "datetime" else "number"
