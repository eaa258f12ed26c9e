"""The rows themselves: the target, each column, and how they are related."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

import numpy as np
from markupsafe import Markup

from regrow.figures import count
from regrow.report.html.blocks import DOUBLE, SMALL, WIDTH, card, grid, legend, responsive, table, titled
from regrow.report.html.markup import joined, shortened, tag
from regrow.report.stats.fact_types import ColumnFacts, DataFacts, Kind, Pair, Relation
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import bars, bin_chart, heatmap, histogram, unit_of
from regrow.report.svg.plot import LOW_TO_HIGH, TONES, Plot
from regrow.report.wording import Unit, shown
from regrow.tables.kinds import Task

_MOST_CLASSES = 30


def data_lead(facts: DataFacts) -> str:
    sample = f" The charts use a sample of {facts.sampled:,}." * (facts.sampled < facts.rows)
    rows = count(facts.rows, "labelled row" if facts.target else "row")
    return f"{rows} and {count(len(facts.columns), 'column')}.{sample}"


def data_charts(facts: DataFacts, task: Task | None, most: int = 8) -> Markup:
    """`task` is None for a table with no target. `most` is how many columns get charts of their own."""
    columns = {column.name: column for column in facts.columns}
    key = legend(dict(zip(facts.shown_classes, TONES, strict=False))) if task == "multiclass" else None
    over_time = _over_time(facts, task)
    return joined(
        grid(
            _target(facts),
            over_time,
            card("Columns", _column_table(facts, most), size="whole" if over_time or not task else "double"),
        ),
        titled(
            "Distributions",
            "The first columns of the table above. Outliers count in the end bins.",
            grid(map(_distribution, facts.columns[:most]), small=True),
        ),
        _by_value(facts, columns, task, key, most),
        _by_class(facts, columns, task),
        titled(
            "Pairs of columns",
            "The first numeric columns of the same table.",
            grid(correlations(facts), pair_plot(facts, columns, task, key)),
        ),
    )


def _quantity(facts: DataFacts, task: Task | None) -> tuple[str, Unit]:
    """What the means of a bin stand for."""
    if task == "binary":
        return f"share of “{facts.shown_classes[-1]}”", "share"
    return ("share of each class", "share") if task == "multiclass" else ("mean target", "number")


def _classes_shown(facts: DataFacts) -> str:
    """A sentence to append, if some classes are left out."""
    drawn, present = len(facts.shown_classes), sum(map(bool, facts.classes.values()))
    return f" The {drawn} most common are shown." if drawn < present else ""


def _over_time(facts: DataFacts, task: Task | None) -> Markup | None:
    if len(facts.over_time) <= 2:
        return None
    quantity, unit = _quantity(facts, task)
    kind: Kind = "datetime" if facts.dated else "number"
    series = facts.shown_classes if task == "multiclass" else ()

    def chart(width: int) -> Markup:
        return bin_chart(
            facts.over_time, kind, "Target over time", width=width, height=160, unit=unit, series=series
        )

    return card(f"The {quantity} over time", responsive(chart, DOUBLE), size="double")


def _by_value(
    facts: DataFacts, columns: Mapping[str, ColumnFacts], task: Task | None, key: Markup | None, most: int
) -> Markup:
    quantity, unit = _quantity(facts, task)
    reading = " It is drawn with its 95% interval. The dashed grey line is the mean of all rows."
    if task == "multiclass":
        reading = _classes_shown(facts)
    cards = []
    for relation in [relation for relation in facts.relations if len(relation.bins) > 1][:most]:
        name, mark = relation.column, None if task == "multiclass" else _mean(relation)
        chart = bin_chart(
            relation.bins, columns[name].kind, f"Target by {name}", width=SMALL, unit=unit, mark=mark
        )
        cards.append(card(name, chart))
    lead = f"The {quantity} by each column's value.{reading}"
    return titled("The target by value", lead, grid(cards, small=True), key)


def _by_class(facts: DataFacts, columns: Mapping[str, ColumnFacts], task: Task | None) -> Markup:
    spread = [
        relation
        for relation in facts.relations
        if any(map(any, relation.by_class)) and columns[relation.column].distinct > 2
    ]
    return titled(
        "By grade" if task == "ranking" else "By class",
        f"The distribution of each column. A violin is thicker where there are more rows.{_classes_shown(facts)}",
        grid(
            (_violins(relation, columns[relation.column], facts.shown_classes) for relation in spread[:4]),
            small=True,
        ),
    )


def _mean(relation: Relation) -> float:
    return float(
        np.average([bin.means[0] for bin in relation.bins], weights=[bin.rows for bin in relation.bins])
    )


def _target(facts: DataFacts) -> Markup | None:
    if facts.target is None:
        return None
    title = f"The target, {facts.target.name}"
    if not facts.classes:
        return card(
            title,
            _histogram(facts.target, WIDTH, 220),
            f"The median is {shown(facts.target.quantiles[1], 'count')}.",
        )
    kept = set(sorted(facts.classes, key=lambda name: -facts.classes[name])[:_MOST_CLASSES])
    shares = {name: rows / facts.rows for name, rows in facts.classes.items() if name in kept}
    caption = f"The rarest has {count(min(facts.classes.values()), 'row')}."
    if len(kept) < len(facts.classes):
        caption += f" The {len(kept)} most common of {len(facts.classes):,} are shown."
    row = 34 if len(shares) <= 5 else 22 if len(shares) <= 10 else 15
    return card(title, bars(shares, "Rows by class", "share", row=row), caption)


def _histogram(column: ColumnFacts, width: int, height: int) -> Markup:
    assert column.histogram
    plot = histogram(
        column.histogram.edges, column.histogram.shares, unit=unit_of(column.kind), width=width, height=height
    )
    return plot.svg(f"Histogram of {column.name}")


def _distribution(column: ColumnFacts) -> Markup | None:
    if column.histogram:
        return card(column.name, _histogram(column, SMALL, 110))
    if not column.top:
        return None
    row = min(130 // len(column.top), 28)
    return card(column.name, bars(column.top, f"Categories of {column.name}", "share", width=SMALL, row=row))


def _column_table(facts: DataFacts, most: int) -> Markup:
    def values(column: ColumnFacts) -> str:
        if not column.quantiles:
            return ", ".join(shortened(name, 110) for name in list(column.top)[:3])
        return " · ".join(shown(value, unit_of(column.kind)) for value in column.quantiles)

    rows = (
        (
            column.name,
            column.kind,
            tag(
                "span.warn" if column.missing > 0.2 else "span",
                shown(column.missing, "share") if column.missing else "none",
            ),
            f"{column.distinct:,}",
            tag("span.note", values(column)),
            _spark(column.histogram.shares if column.histogram else list(column.top.values())),
        )
        for column in facts.columns
    )
    return table(
        ["column", "type", "missing", "distinct", "1% · median · 99%, or most common", "shape"],
        rows,
        numbers=(2, 3),
        most=most,
    )


def _spark(shares: Sequence[float]) -> Markup | None:
    if not shares:
        return None
    path = "".join(
        f"M{index} 20v{-math.ceil(20 * share / max(shares))}h.8V20"
        for index, share in enumerate(shares)
        if share
    )
    size = f"0 0 {max(len(shares), 8)} 20"
    return tag(
        "svg.chart.spark",
        tag("path.muted", d=path),
        viewBox=size,
        preserveAspectRatio="none",
        aria_hidden="true",
    )


def _violins(relation: Relation, column: ColumnFacts, classes: Sequence[str]) -> Markup:
    assert column.histogram
    edges = np.array(column.histogram.edges)
    plot = Plot(
        Axis(edges[0], edges[-1], unit=unit_of(column.kind)), Axis.of(classes), width=SMALL, height=110
    )
    middles = np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]]
    for row, (shares, tone) in enumerate(
        zip(relation.by_class, ("muted", "main") if len(classes) == 2 else TONES, strict=False)
    ):
        if any(shares):
            smooth = np.convolve(np.pad(shares, 2, "edge"), [1, 2, 1], "valid")
            half = 0.44 * smooth / smooth.max()
            plot.band(middles, row - half, row + half, tone, opacity=0.75)
    return card(column.name, plot.svg(f"{column.name} by class"))


def correlations(facts: DataFacts) -> Markup | None:
    if not facts.correlations:
        return None
    strengths, names = np.array(facts.correlations), Axis.of(facts.correlated)
    chart = heatmap(
        names, names, strengths, lambda row, column: _brief(strengths[row, column]), "Correlations"
    )
    first, second = max(combinations(range(len(strengths)), 2), key=lambda cell: abs(strengths[cell]))
    both = " and ".join(shortened(facts.correlated[index], 140) for index in (first, second))
    strongest = f"{both} ({shown(strengths[first, second], digits=2)})"
    return card(
        "Rank correlation",
        chart,
        f"Green is positive and orange is negative. The strongest is between {strongest}.",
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
        key = legend(dict(zip((f"{what} up to {low}", "between", f"over {high}"), LOW_TO_HIGH, strict=True)))

    def tone(mean: float) -> str:
        if task == "multiclass":
            return TONES[int(mean)] if mean >= 0 else "muted"
        return LOW_TO_HIGH[np.searchsorted(cuts, mean)] if task else "main"

    panels = [_pair(pair, columns[pair.x], columns[pair.y], tone) for pair in pairs]
    return card("Pair plot", joined(key, tag("div.panels", panels)), caption, size="double")


def _pair(pair: Pair, across: ColumnFacts, up: ColumnFacts, tone: Callable[[float], str]) -> Markup:
    x, y = (
        Axis(facts.histogram.low, facts.histogram.high, facts.name, unit_of(facts.kind))
        for facts in (across, up)
        if facts.histogram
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
