"""Numeric columns two at a time."""

from collections.abc import Callable, Mapping
from itertools import combinations

import numpy as np
from markupsafe import Markup

from regrow.report.blocks import metadata, swatches
from regrow.report.markup import joined, shortened, tag
from regrow.report.stats.fact_types import ColumnFacts, DataFacts, Pair
from regrow.report.svg.axes import Axis, Unit, shown
from regrow.report.svg.bands import unit_of
from regrow.report.svg.charts import heatmap
from regrow.report.svg.plot import LOW_TO_HIGH, TONES, Plot
from regrow.tables.kinds import Task


def correlations(facts: DataFacts) -> Markup | None:
    if not facts.correlations:
        return None
    strengths, names = np.array(facts.correlations), Axis.of(facts.correlated)
    chart = heatmap(
        names, names, strengths, lambda row, column: _brief(strengths[row, column]), "Correlations"
    )
    first, second = max(combinations(range(len(strengths)), 2), key=lambda cell: abs(strengths[cell]))
    both = " and ".join(shortened(facts.correlated[place], 140) for place in (first, second))
    closest = f"{both} ({shown(strengths[first, second], digits=2)})"
    return metadata(
        "Rank correlation",
        chart,
        f"Green rise together; orange, one falls as the other rises. The closest are {closest}.",
    )


def _brief(correlation: float) -> str:
    return f"{correlation:z.2f}".replace("0.", ".").replace("1.00", "1").replace("-", "−")


def pair_plot(
    facts: DataFacts, columns: Mapping[str, ColumnFacts], task: Task | None, key: Markup | None
) -> Markup | None:
    pairs = [pair for pair in facts.pairs if any(pair.rows)]
    if not pairs:
        return None
    means = [mean for pair in pairs for mean, rows in zip(pair.means, pair.rows, strict=True) if rows]
    cuts = np.quantile(means, [1 / 3, 2 / 3])
    caption = "A larger dot holds more rows."
    if task == "multiclass":
        caption += " Its colour is the class that holds half of them or more."
    elif task:
        unit: Unit = "share" if task == "binary" else "number"
        what = f"“{facts.shown_classes[-1]}”" if task == "binary" else "mean target"
        low, high = (shown(cut, unit, 3) for cut in cuts)
        key = swatches(
            dict(zip((f"{what} up to {low}", "between", f"over {high}"), LOW_TO_HIGH, strict=True))
        )

    def tone(mean: float) -> str:
        if task == "multiclass":
            return TONES[int(mean)] if mean >= 0 else "muted"
        return LOW_TO_HIGH[np.searchsorted(cuts, mean)] if task else "main"

    panels = [_pair(pair, columns[pair.x], columns[pair.y], tone) for pair in pairs]
    return metadata("Pair plot", joined(key, tag("div.panels", panels)), caption, size="double")


def _pair(pair: Pair, across: ColumnFacts, up: ColumnFacts, tone: Callable[[float], str]) -> Markup:
    x, y = (
        Axis(one.histogram.low, one.histogram.high, one.name, unit_of(one.kind))
        for one in (across, up)
        if one.histogram
    )
    plot, rows = Plot(x, y, width=236, height=125), np.reshape(pair.rows, (-1, pair.across))
    ys, xs = (
        np.linspace(axis.low, axis.high, 2 * cells + 1)[1::2]
        for axis, cells in zip((y, x), rows.shape, strict=True)
    )
    largest = min(70 / len(rows), 9)
    for row, column in np.argwhere(rows):
        radius = 1 + largest * (rows[row, column] / rows.max()) ** 0.5
        plot.dots([xs[column]], [ys[row]], tone(pair.means[row * pair.across + column]), radius=radius)
    return plot.svg(f"{pair.y} against {pair.x}")
