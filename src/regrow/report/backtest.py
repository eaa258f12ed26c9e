"""The page of a backtest."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from regrow.clock import show_time
from regrow.figures import count
from regrow.monitor.backtest import Backtest
from regrow.report.html.blocks import card, grid, listing, table
from regrow.report.html.document import render_document
from regrow.report.html.markup import joined, tag
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import intervals, with_interval
from regrow.report.svg.plot import TONES, Plot
from regrow.report.wording import metric_name, metric_title, shown
from regrow.spec.settings import Spec


def render_backtest(result: Backtest, project: str, spec: Spec) -> str:
    start, end = (show_time(at, dated=result.dated) for at in (result.start, result.end))
    metric, title = metric_name(result.metric), metric_title(result.metric, result.higher_is_better)
    *retrained, never = result.schedules
    sign = 1 if result.higher_is_better else -1
    gains = {
        schedule.title: [
            None if score is None or baseline is None else sign * (score - baseline)
            for score, baseline in zip(schedule.by_period, never.by_period, strict=True)
        ]
        for schedule in retrained
    }
    rows = [
        (
            schedule.title,
            schedule.retrains,
            with_interval(schedule.score),
            None if schedule is never else with_interval(schedule.gain),
        )
        for schedule in result.schedules
    ]
    top = joined(tag("p.answer", result.conclusion), (tag("p.lead", note) for note in result.notes))
    cards = grid(
        card(
            "Score over time",
            _lines(
                result,
                {schedule.title: schedule.by_period for schedule in result.schedules},
                title,
                never.title,
            ),
            "Each point scores the rows of one period, with models that were not trained on them.",
            size="double",
        ),
        card(
            "Gain over never retraining",
            intervals({schedule.title: schedule.gain for schedule in retrained}, f"gain in {metric}", mark=0),
            "With 95% intervals. A gain whose interval crosses the dashed line may be noise.",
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


def _lines(result: Backtest, series: Mapping[str, Sequence[float | None]], title: str, muted: str) -> Markup:
    x = Axis.over(result.periods, unit="time" if result.dated else "number")
    plot = Plot(x, Axis.over(list(series.values()), title), width=740, height=220)
    for index, (name, values) in enumerate(series.items()):
        tone = "muted" if name == muted else TONES[index]
        tips = [
            f"{name}, from {show_time(at, dated=result.dated)}: {shown(value)}"
            for at, value in zip(result.periods, values, strict=True)
        ]
        plot.line(result.periods, values, tone, name).dots(
            result.periods, values, tone, tips=tips, radius=2.5
        )
    return plot.svg(f"{title} by period, for each schedule")


def _method(result: Backtest, spec: Spec) -> Markup:
    return listing(
        {
            "Tuned": f"once, on the first {count(result.first_rows, 'row')}",
            "Fitted": f"{count(result.models, 'model')}, each on the labels that were mature by then",
            "Label delay": str(spec.label_delay or "none"),
            "Window": str(spec.window or "all earlier rows"),
            "Left out": "the gate, feature selection, blending and later tuning",
        }
    )
