"""The common kinds of chart: bars, intervals, curves, histograms, heatmaps and means by bin."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, pairwise
from typing import Any

import numpy as np
from markupsafe import Markup
from msgspec.structs import astuple

from regrow.evaluate.verdicts import Score
from regrow.report.html.blocks import card, grid, titled
from regrow.report.html.markup import text_width
from regrow.report.stats.fact_types import Bin, Kind
from regrow.report.svg.axes import Axis
from regrow.report.svg.plot import SMALL, TONES, WIDTH, Plot
from regrow.report.wording import Unit, shown

TALL = 200
"""The height of a chart that should be nearly square."""
_Z_95 = 1.96

type CellLabel = Callable[[tuple[int, ...]], str]


def gallery(title: str, lead: str, plots: Mapping[str, Plot | None], key: Markup | None = None) -> Markup:
    """A part of a section, with a small card for each plot."""
    cards = (card(name, plot.resized(SMALL)) for name, plot in plots.items() if plot)
    return titled(title, lead, grid(cards, small=True), key)


def bars(
    values: Mapping[str, float], description: str, unit: Unit = "number", tone: str = "main", row: int = 22
) -> Plot:
    """A bar for each name, in the order given; negative ones in a second colour. `row` is the height of each."""
    labels = [shown(value, unit, 3) for value in values.values()]
    low, high = min(0, *values.values()), max(0, *values.values())
    x = Axis(low, high if high > low else 1, names=[])
    plot = Plot(description, x, Axis.of(values), height=row * len(values), right=_room_for(labels))
    for index, ((name, value), label) in enumerate(zip(values.items(), labels, strict=True)):
        colour = tone if value >= 0 else "orange"
        plot.box((0, value), (index - 0.3, index + 0.3), colour, tip=f"{name}: {label}")
        plot.text(max(value, 0), index, label, gap=5)
    return plot


def intervals(
    scores: Mapping[str, Score], title: str, main: str | None = None, mark: float | None = None, row: int = 24
) -> Plot:
    """Each score as a dot on its interval, if it has one. `main` stands out; `mark` gets a dashed line."""
    x = Axis.over([mark, *(end for score in scores.values() for end in astuple(score))], title)
    tips = {name: f"{name}: {with_interval(score)}" for name, score in scores.items()}
    right = _room_for([shown(score.value) for score in scores.values()])
    plot = Plot("; ".join(tips.values()), x, Axis.of(scores), height=row * len(scores), right=right)
    plot.rule(x=mark)
    for index, (name, score) in enumerate(scores.items()):
        tone = "main" if main in (None, name) else "muted"
        plot.line([score.low, score.high], [index, index], tone)
        plot.dots([score.value], [index], tone, tips=[tips[name]], radius=4.5)
        plot.text(x.high, index, shown(score.value), "strong" if name == main else "", gap=6)
    return plot


def with_interval(score: Score) -> str:
    known = score.low is not None and score.high is not None
    return shown(score.value) + (f" ({shown(score.low)} to {shown(score.high)})" if known else "")


def curves(
    description: str, x: Axis, xs: Any, series: Mapping[str, Any], y_title: str, height: int = 160
) -> Plot:
    """A line for each series, with its points where they are few. More marks may be added."""
    plot = Plot(description, x, Axis.over(list(series.values()), y_title), height=height)
    for (name, ys), tone in zip(series.items(), cycle(TONES)):
        plot.line(xs, ys, tone, name if len(series) > 1 else "")
        if len(xs) <= 24:
            plot.dots(xs, ys, tone, tips=[f"{name} {shown(y)}".strip() for y in ys], radius=2.5)
    return plot


def histogram(description: str, x: Axis, shares: Sequence[float], height: int) -> Plot:
    """Equal bins, from one end of `x` to the other."""
    plot = Plot(description, x, Axis.over(shares, unit="share", zero=True), height=height)
    for (low, high), share in zip(pairwise(x.edges(len(shares))), shares, strict=True):
        tip = f"{shown(low, x.unit)} to {shown(high, x.unit)}: {shown(share, 'share')}"
        gap = (high - low) / 16
        plot.box((low + gap, high - gap), (0, share), opacity=0.8, tip=tip)
    return plot


def heatmap(
    description: str, x: Axis, y: Axis, strengths: np.ndarray, label: CellLabel, width: int = WIDTH
) -> Plot:
    """Cells by row and column, coloured by strengths from -1 to 1, and labelled where there is room."""
    rows, columns = strengths.shape
    plot = Plot(description, x, y, width, height=rows * min(max(0.72 * width / columns, 14), 64))
    texts = {cell: label(cell) for cell, strength in np.ndenumerate(strengths) if strength or rows <= 8}
    has_room = all(text_width(text) + 2 < plot.span / columns for text in texts.values())
    for (row, column), text in texts.items():
        strength = float(strengths[row, column])
        tip = f"{(y.names or ())[row]}, {(x.names or ())[column]}: {text}"
        cell = (column - 0.48, column + 0.48), (row - 0.48, row + 0.48)
        plot.box(*cell, "main" if strength >= 0 else "orange", opacity=0.05 + 0.95 * abs(strength), tip=tip)
        if has_room:
            plot.text(column, row, text, "inverse" if abs(strength) > 0.75 else "name")
    return plot


def _room_for(labels: Sequence[str]) -> float:
    return max(map(text_width, labels)) + 10


def bin_chart(
    bins: Sequence[Bin],
    kind: Kind,
    description: str,
    *,
    height: int = 110,
    unit: Unit = "number",
    mark: float | None = None,
    series: Sequence[str] = (),
) -> Plot:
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
        plot = Plot(description, amounts, Axis.of(names), height=max(height, 13 * len(bins))).rule(x=mark)
        for row, (bin, *ends) in enumerate(zip(bins, lows, highs, strict=True)):
            if mark is not None:
                half = min(0.3, 0.06 * len(bins))
                plot.box((mark, bin.means[0]), (row - half, row + half), opacity=0.18)
            plot.line(ends, [row, row])
        for tone, means in tones:
            plot.dots(means, range(len(bins)), tone, tips=tips, radius=3.5)
    else:
        plot = Plot(
            description,
            Axis.over(values, "characters" * (kind == "words"), unit=unit_of(kind)),
            amounts,
            height=height,
        ).rule(y=mark)
        if single and values[-1] is None:
            plot.rule(y=bins[-1].means[0], tone="orange", name="where missing")
        plot.band(values, lows, highs)
        for tone, means in tones:
            plot.line(values, means, tone).dots(values, means, tone, tips=tips, radius=2.5 if single else 0)
    plot.legend.update(zip(series, TONES, strict=False))
    return plot


def unit_of(kind: Kind) -> Unit:
    return "time" if kind == "datetime" else "number"
