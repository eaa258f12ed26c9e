"""The rows themselves: the target, each column, and how they go together."""

import math
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from regrow.checks.figures import count
from regrow.report.axes import Axis, Unit, shown
from regrow.report.bands import band_chart, unit_of
from regrow.report.blocks import card, fitting, grid, swatches, table, titled
from regrow.report.charts import DOUBLE, SMALL, bars, histogram
from regrow.report.fact_types import ColumnFacts, DataFacts, Kind, Relation
from regrow.report.markup import joined, shortened, tag
from regrow.report.pairs import correlations, pair_plot
from regrow.report.plot import TONES, WIDTH, Plot
from regrow.tables.kinds import Task

_CLASSES_AS_BARS, _MOST_CLASSES = 10, 30


def data_lead(facts: DataFacts) -> str:
    sample = f" The charts use a sample of {facts.sampled:,}." * (facts.sampled < facts.rows)
    rows = count(facts.rows, "labelled row" if facts.target else "row")
    return f"{rows} and {count(len(facts.columns), 'column')}.{sample}"


def data_charts(facts: DataFacts, task: Task | None, most: int = 8) -> Markup:
    """`task` is None for a table with no target. `most` is how many columns get charts of their own."""
    columns = {column.name: column for column in facts.columns}
    several, classes = task == "multiclass", facts.shown_classes
    quantity = (
        f"share of “{classes[-1]}”"
        if task == "binary"
        else "share of each class"
        if several
        else "mean target"
    )
    commonest = f" The {len(classes)} commonest are shown." * (
        len(classes) < sum(map(bool, facts.classes.values()))
    )
    unit: Unit = "share" if task in ("binary", "multiclass") else "number"
    key = swatches(dict(zip(classes, TONES, strict=False))) if several else None

    def by_value(one: Relation) -> Markup:
        kind, mark = columns[one.column].kind, None if several else _mean(one)
        return card(
            one.column,
            band_chart(one.bands, kind, f"Target by {one.column}", width=SMALL, unit=unit, mark=mark),
        )

    def by_time(width: int) -> Markup:
        kind: Kind = "datetime" if facts.dated else "number"
        return band_chart(
            facts.over_time,
            kind,
            "Target over time",
            width=width,
            height=160,
            unit=unit,
            series=classes * several,
        )

    timed = len(facts.over_time) > 2
    related = [one for one in facts.relations if len(one.bands) > 1][:most]
    violins = [
        one for one in facts.relations if any(map(any, one.by_class)) and columns[one.column].distinct > 2
    ]
    reading = commonest if several else " Around it is its 95% interval; the grey line is the overall figure."
    return joined(
        grid(
            _target(facts),
            timed and card(f"The {quantity} over time", fitting(by_time, DOUBLE), size="double"),
            card("Columns", _column_table(facts, most), size="whole" if timed or not task else "double"),
        ),
        titled(
            "Distributions",
            "The leading columns. Outliers count in the end bins.",
            grid(map(_distribution, facts.columns[:most]), small=True),
        ),
        titled(
            "The target by value",
            f"The {quantity} by each column's value.{reading}",
            grid(map(by_value, related), small=True),
            key,
        ),
        titled(
            "By grade" if task == "ranking" else "By class",
            f"Where each one's rows lie: a violin is thicker where it has more.{commonest}",
            grid((_violins(one, columns[one.column], classes) for one in violins[:4]), small=True),
        ),
        titled(
            "Columns together",
            "The leading numeric columns.",
            grid(correlations(facts), pair_plot(facts, columns, task, key)),
        ),
    )


def _mean(relation: Relation) -> float:
    return float(
        np.average([band.means[0] for band in relation.bands], weights=[band.rows for band in relation.bands])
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
    caption = (
        f"The rarest has {count(min(facts.classes.values()), 'row')}."
        + f" The {len(kept)} commonest of {len(facts.classes):,} are shown."
        * (len(kept) < len(facts.classes))
    )
    return card(
        title,
        bars(
            shares,
            "Rows by class",
            "share",
            row=34 if len(shares) <= 5 else 22 if len(shares) <= _CLASSES_AS_BARS else 15,
        ),
        caption,
    )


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
    return card(
        column.name,
        bars(
            column.top,
            f"Categories of {column.name}",
            "share",
            width=SMALL,
            row=min(130 // len(column.top), 28),
        ),
    )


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
        ["column", "type", "missing", "distinct", "1% · median · 99%, or commonest", "shape"],
        rows,
        numbers=(2, 3),
        most=most,
    )


def _spark(shares: Sequence[float]) -> Markup | None:
    if not shares:
        return None
    path = "".join(
        f"M{place} 20v{-math.ceil(20 * share / max(shares))}h.8V20"
        for place, share in enumerate(shares)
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
