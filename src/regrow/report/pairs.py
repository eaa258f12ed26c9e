"""Numeric columns two at a time."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from markupsafe import Markup

from regrow.report.axes import Axis, Unit, shown
from regrow.report.bands import unit_of
from regrow.report.blocks import card, swatches
from regrow.report.charts import heatmap
from regrow.report.fact_types import ColumnFacts, DataFacts, Pair
from regrow.report.markup import joined, tag
from regrow.report.plot import TONES, Plot
from regrow.tables.kinds import Task


def correlations(facts: DataFacts) -> Markup | None:
    if not facts.correlations:
        return None
    strengths, names = np.array(facts.correlations), Axis.of(facts.correlated)
    chart = heatmap(
        names, names, strengths, lambda row, column: f"{strengths[row, column]:.2f}", "Correlations"
    )
    row, column = np.unravel_index(
        np.abs(np.triu(strengths, 1))[:, 1:].argmax(), (len(strengths), len(strengths) - 1)
    )
    closest = f"{facts.correlated[row]} and {facts.correlated[column + 1]} ({strengths[row, column + 1]:.2f})"
    return card(
        "Rank correlation",
        chart,
        f"Green rise together; orange, one falls as the other rises. The closest are {closest}.",
    )


def pair_plot(
    facts: DataFacts, columns: Mapping[str, ColumnFacts], task: Task | None, key: Markup | None
) -> Markup | None:
    pairs = [pair for pair in facts.pairs if any(pair.rows)]
    if not pairs:
        return None
    means = [mean for pair in pairs for mean, rows in zip(pair.means, pair.rows, strict=True) if rows]
    cuts = np.quantile(means, [1 / 3, 2 / 3])
    if task is None:
        colour = ""
    elif task == "multiclass":
        colour = " Its colour is the class that holds half of them or more."
    else:
        unit: Unit = "share" if task == "binary" else "number"
        what = f"“{facts.shown_classes[-1]}”" if task == "binary" else "mean target"
        low, high = (shown(cut, unit, 3) for cut in cuts)
        colour, key = (
            "",
            swatches({f"{what} up to {low}": "blue", "between": "purple", f"over {high}": "orange"}),
        )

    def tone(mean: float) -> str:
        if task == "multiclass":
            return TONES[int(mean)] if mean >= 0 else "muted"
        return ("blue", "purple", "orange")[np.searchsorted(cuts, mean)] if task else "main"

    panels = [_pair(pair, columns[pair.x], columns[pair.y], tone) for pair in pairs]
    return card(
        "Pair plot",
        joined(key, tag("div.panels", panels)),
        f"A larger dot holds more rows.{colour}",
        size="double",
    )


def _pair(pair: Pair, across: ColumnFacts, up: ColumnFacts, tone: Callable[[float], str]) -> Markup:
    x, y = (
        Axis(one.histogram.low, one.histogram.high, one.name, unit_of(one.kind))
        for one in (across, up)
        if one.histogram
    )
    plot, side, most = Plot(x, y, width=236, height=125), math.isqrt(len(pair.rows)), max(pair.rows)
    for cell in np.flatnonzero(pair.rows):
        row, column = divmod(cell, side)
        place = (
            [x.low + (column + 0.5) / side * (x.high - x.low)],
            [y.low + (row + 0.5) / side * (y.high - y.low)],
        )
        plot.dots(
            *place, tone(pair.means[cell]), radius=1 + min(70 / side, 9) * (pair.rows[cell] / most) ** 0.5
        )
    return plot.svg(f"{pair.y} against {pair.x}")
