"""The rows themselves: the target, each column, and how they are related."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from markupsafe import Markup

from regrow.figures import count
from regrow.report.html.blocks import card, grid, legend, table, titled
from regrow.report.html.markup import joined, shortened, tag
from regrow.report.stats.fact_types import ColumnFacts, DataFacts, Kind, Pair, Relation
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import bars, bin_chart, gallery, heatmap, histogram, unit_of
from regrow.report.svg.plot import DOUBLE, LOW_TO_HIGH, TONES, Plot
from regrow.report.wording import Unit, shown
from regrow.tables.kinds import Task

_MOST_CLASSES = 30


def data_lead(facts: DataFacts) -> str:
    sample = f" The charts use a sample of {facts.sampled:,}." * (facts.sampled < facts.rows)
    rows = count(facts.rows, "labelled row" if facts.target else "row")
    return f"{rows} and {count(len(facts.columns), 'column')}.{sample}"


def data_charts(facts: DataFacts, task: Task | None, most: int = 8) -> Markup:
    """`task` is None for a table with no target. `most` is how many columns get charts of their own."""
    key = legend(dict(zip(facts.shown_classes, TONES, strict=False))) if task == "multiclass" else None
    over_time = _over_time(facts, task)
    columns = card("Columns", _column_table(facts, most), size="whole" if over_time or not task else "double")
    lead = "The first columns of the table above. Outliers count in the end bins."
    distributions = {column.name: _distribution(column) for column in facts.columns[:most]}
    pairs = grid(_correlations(facts), _pair_plot(facts, task, key))
    return joined(
        grid(_target(facts), over_time, columns),
        gallery("Distributions", lead, distributions),
        _by_value(facts, task, key, most),
        _by_class(facts, task),
        titled("Pairs of columns", "The first numeric columns of the same table.", pairs),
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
    plot = bin_chart(facts.over_time, kind, "Target over time", height=160, unit=unit, series=series)
    return card(f"The {quantity} over time", plot.responsive(DOUBLE), size="double")


def _by_value(facts: DataFacts, task: Task | None, key: Markup | None, most: int) -> Markup:
    quantity, unit = _quantity(facts, task)
    reading = " It is drawn with its 95% interval. The dashed grey line is the mean of all rows."
    if task == "multiclass":
        reading = _classes_shown(facts)
    plots = {}
    for relation in [relation for relation in facts.relations if len(relation.bins) > 1][:most]:
        name, bins = relation.column, relation.bins
        mean = float(np.average([bin.means[0] for bin in bins], weights=[bin.rows for bin in bins]))
        mark = None if task == "multiclass" else mean
        plots[name] = bin_chart(bins, facts.column(name).kind, f"Target by {name}", unit=unit, mark=mark)
    return gallery("The target by value", f"The {quantity} by each column's value.{reading}", plots, key)


def _by_class(facts: DataFacts, task: Task | None) -> Markup:
    spread = [
        relation
        for relation in facts.relations
        if any(map(any, relation.by_class)) and facts.column(relation.column).distinct > 2
    ]
    return gallery(
        "By grade" if task == "ranking" else "By class",
        f"The distribution of each column. A violin is thicker where there are more rows.{_classes_shown(facts)}",
        {relation.column: _violins(relation, facts) for relation in spread[:4]},
    )


def _target(facts: DataFacts) -> Markup | None:
    if facts.target is None:
        return None
    title = f"The target, {facts.target.name}"
    if not facts.classes:
        median = shown(facts.target.quantiles[1], "count")
        return card(title, _distribution(facts.target, 220), f"The median is {median}.")
    kept = set(sorted(facts.classes, key=lambda name: -facts.classes[name])[:_MOST_CLASSES])
    shares = {name: rows / facts.rows for name, rows in facts.classes.items() if name in kept}
    caption = f"The rarest has {count(min(facts.classes.values()), 'row')}."
    if len(kept) < len(facts.classes):
        caption += f" The {len(kept)} most common of {len(facts.classes):,} are shown."
    row = 34 if len(shares) <= 5 else 22 if len(shares) <= 10 else 15
    return card(title, bars(shares, "Rows by class", "share", row=row), caption)


def _axis(column: ColumnFacts, title: str = "") -> Axis:
    """The range of the column's histogram."""
    assert column.histogram
    return Axis(column.histogram.low, column.histogram.high, title, unit_of(column.kind))


def _distribution(column: ColumnFacts, height: int = 110) -> Plot | None:
    if column.histogram:
        return histogram(f"Histogram of {column.name}", _axis(column), column.histogram.shares, height)
    if not column.top:
        return None
    return bars(column.top, f"Categories of {column.name}", "share", row=min(130 // len(column.top), 28))


def _column_table(facts: DataFacts, most: int) -> Markup:
    rows = []
    for column in facts.columns:
        missing = shown(column.missing, "share") if column.missing else "none"
        flagged = tag("span.warn" if column.missing > 0.2 else "span", missing)
        quantiles = " · ".join(shown(value, unit_of(column.kind)) for value in column.quantiles)
        quantiles += " characters" * (column.kind == "words" and bool(quantiles))
        values = quantiles or ", ".join(shortened(name, 110) for name in list(column.top)[:3])
        shape = _spark(column.histogram.shares if column.histogram else list(column.top.values()))
        rows.append(
            (column.name, column.kind, flagged, f"{column.distinct:,}", tag("span.note", values), shape)
        )
    header = ["column", "type", "missing", "distinct", "1% · median · 99%, or most common", "shape"]
    return table(header, rows, numbers=(2, 3), most=most)


def _spark(shares: Sequence[float]) -> Markup | None:
    if not shares:
        return None
    path = "".join(
        f"M{index} 20v{-math.ceil(20 * share / max(shares))}h.8V20"
        for index, share in enumerate(shares)
        if share
    )
    size = {"viewBox": f"0 0 {max(len(shares), 8)} 20", "preserveAspectRatio": "none"}
    return tag("svg.chart.spark", tag("path.muted", d=path), **size, aria_hidden="true")


def _violins(relation: Relation, facts: DataFacts) -> Plot:
    x, classes = _axis(facts.column(relation.column)), facts.shown_classes
    plot = Plot(f"{relation.column} by class", x, Axis.of(classes), height=110)
    tones = ("muted", "main") if len(classes) == 2 else TONES
    for row, (shares, tone) in enumerate(zip(relation.by_class, tones, strict=False)):
        if any(shares):
            smooth = np.convolve(np.pad(shares, 2, "edge"), [1, 2, 1], "valid")
            half = 0.44 * smooth / smooth.max()
            plot.band([x.low, *x.middles(len(shares)), x.high], row - half, row + half, tone, opacity=0.75)
    return plot


def _correlations(facts: DataFacts) -> Markup | None:
    if not facts.correlations:
        return None
    strengths, names = np.array(facts.correlations), Axis.of(facts.correlated)
    chart = heatmap("Correlations", names, names, strengths, lambda cell: _brief(strengths[cell]))
    first, second = max(combinations(range(len(strengths)), 2), key=lambda cell: abs(strengths[cell]))
    both = " and ".join(shortened(facts.correlated[index], 140) for index in (first, second))
    strongest = f"The strongest is between {both} ({shown(strengths[first, second], digits=2)})."
    return card("Rank correlation", chart, f"Green is positive and orange is negative. {strongest}")


def _brief(correlation: float) -> str:
    return f"{correlation:z.2f}".replace("0.", ".").replace("1.00", "1").replace("-", "−")


def _pair_plot(facts: DataFacts, task: Task | None, key: Markup | None) -> Markup | None:
    pairs = [pair for pair in facts.pairs if any(pair.rows)]
    if not pairs:
        return None
    means = [mean for pair in pairs for mean, rows in zip(pair.means, pair.rows, strict=True) if rows]
    cuts = np.quantile(means, [1 / 3, 2 / 3])
    caption = "A larger dot holds more rows."
    if task == "multiclass":
        caption += " Its colour is the class that holds half of them or more."
    elif task:
        quantity, unit = _quantity(facts, task)
        what = quantity.removeprefix("share of ")
        low, high = (shown(cut, unit, 3) for cut in cuts)
        key = legend(dict(zip((f"{what} up to {low}", "between", f"over {high}"), LOW_TO_HIGH, strict=True)))

    def tone(mean: float) -> str:
        if task == "multiclass":
            return TONES[int(mean)] if mean >= 0 else "muted"
        return LOW_TO_HIGH[np.searchsorted(cuts, mean)] if task else "main"

    panels = [_pair(pair, facts, tone) for pair in pairs]
    return card("Pair plot", joined(key, tag("div.panels", panels)), caption, size="double")


def _pair(pair: Pair, facts: DataFacts, tone: Callable[[float], str]) -> Plot:
    x, y = (_axis(facts.column(name), name) for name in (pair.x, pair.y))
    plot = Plot(f"{pair.y} against {pair.x}", x, y, width=236, height=125)
    rows = np.reshape(pair.rows, (-1, pair.across))
    xs, ys = x.middles(pair.across), y.middles(len(rows))
    largest = min(70 / len(rows), 9)
    for row, column in np.argwhere(rows):
        radius = 1 + largest * (rows[row, column] / rows.max()) ** 0.5
        plot.dots([xs[column]], [ys[row]], tone(pair.means[row * pair.across + column]), radius=radius)
    return plot
