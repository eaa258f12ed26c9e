"""The page of a backtest."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from markupsafe import Markup

from regrow.clock import show_time
from regrow.figures import count
from regrow.report.html.blocks import card, grid, listing, table
from regrow.report.html.document import render_document
from regrow.report.html.markup import joined, tag
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import intervals, with_interval
from regrow.report.svg.plot import TONES, Plot
from regrow.report.wording import metric_name, metric_title, shown
from regrow.spec.settings import Spec

if TYPE_CHECKING:
    from regrow.monitor.backtest import Backtest


def render_backtest(result: "Backtest", project: str, spec: Spec) -> str:
    start, end = (show_time(moment, dated=result.dated) for moment in (result.start, result.end))
    metric, title = metric_name(result.metric), metric_title(result.metric, result.higher_is_better)
    *retrained, never = result.schedules
    sign = 1 if result.higher_is_better else -1
    gains = {
        one.title: [
            None if ours is None or theirs is None else sign * (ours - theirs)
            for ours, theirs in zip(one.by_period, never.by_period, strict=True)
        ]
        for one in retrained
    }
    rows = [
        (one.title, one.retrains, with_interval(one.score), None if one is never else with_interval(one.gain))
        for one in result.schedules
    ]
    top = joined(tag("p.answer", result.conclusion), (tag("p.lead", note) for note in result.notes))
    cards = grid(
        card(
            "Score over time",
            _lines(result, {one.title: one.by_period for one in result.schedules}, title, never.title),
            "Each point scores the rows of one period, by models that had not seen them.",
            size="double",
        ),
        card(
            "Gain over never retraining",
            intervals({one.title: one.gain for one in retrained}, f"gain in {metric}", mark=0),
            "With 95% intervals. One that crosses the dashed line is within noise.",
        ),
        card(
            "Gain over time",
            _lines(
                result, gains | {never.title: [0] * len(result.periods)}, f"gain in {metric}", never.title
            ),
            "Above the line of never retraining is better.",
            size="double",
        ),
        card("What was replayed", _method(result, spec)),
        card(
            "All schedules",
            table(["Retrain", "Retrains", f"{metric} (95%)", "Gain (95%)"], rows, numbers=[1, 2, 3]),
            size="whole",
        ),
    )
    subtitle = f"{spec.target}: {count(result.rows, 'row')} from {start} to {end}"
    return render_document(f"Backtest of {project}", subtitle, top, {"Schedules compared": cards})


def _lines(
    result: "Backtest", series: Mapping[str, Sequence[float | None]], title: str, muted: str
) -> Markup:
    x = Axis.over(result.periods, unit="time" if result.dated else "number")
    plot = Plot(x, Axis.over(list(series.values()), title), width=740, height=220)
    for place, (name, values) in enumerate(series.items()):
        tone = "muted" if name == muted else TONES[place]
        tips = [
            f"{name}, from {show_time(at, dated=result.dated)}: {shown(value)}"
            for at, value in zip(result.periods, values, strict=True)
        ]
        plot.line(result.periods, values, tone, name).dots(
            result.periods, values, tone, tips=tips, radius=2.5
        )
    return plot.svg(f"{title} by period, for each schedule")


def _method(result: "Backtest", spec: Spec) -> Markup:
    return listing(
        {
            "Tuned": f"once, on the first {count(result.first_rows, 'row')}",
            "Fitted": f"{count(result.models, 'model')}, each on the labels known by then",
            "Label delay": str(spec.label_delay or "none"),
            "Window": str(spec.window or "all earlier rows"),
            "Left out": "the gate, feature selection, blending and later tuning",
        }
    )
