"""The page of a backtest."""

from collections.abc import Mapping

import numpy as np

from regrow.clock import show_time
from regrow.figures import count
from regrow.monitor.backtest import Backtest
from regrow.monitor.timeline import NEVER
from regrow.report.html.blocks import card, grid, listing, table
from regrow.report.html.document import render_document
from regrow.report.html.markup import joined, tag
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import intervals, with_interval
from regrow.report.svg.plot import DOUBLE, TONES, Plot
from regrow.report.wording import metric_name, metric_title, shown
from regrow.spec.settings import Spec


def render_backtest(result: Backtest, project: str, spec: Spec) -> str:
    start, end = (show_time(at, dated=result.dated) for at in (result.start, result.end))
    metric, title = metric_name(result.metric), metric_title(result.metric, result.higher_is_better)
    *retrained, never = result.schedules
    scores = {schedule.title: np.array(schedule.by_period, float) for schedule in result.schedules}
    sign = 1 if result.higher_is_better else -1
    gains = {name: sign * (values - scores[NEVER]) for name, values in scores.items()}
    gains[NEVER] = np.zeros(len(result.periods))
    rows = []
    for schedule in result.schedules:
        gain = None if schedule is never else with_interval(schedule.gain)
        rows.append((schedule.title, schedule.retrains, with_interval(schedule.score), gain))
    method = {
        "Tuned": f"once, on the first {count(result.first_rows, 'row')}",
        "Fitted": f"{count(result.models, 'model')}, each on the labels that were mature by then",
        "Label delay": str(spec.label_delay or "none"),
        "Horizon": str(spec.horizon or "none"),
        "Window": str(spec.window or "all earlier rows"),
        "Left out": "the gate, feature selection, blending and later tuning",
    }
    top = joined(tag("p.answer", result.conclusion), (tag("p.lead", note) for note in result.notes))
    cards = grid(
        card(
            "Score over time",
            _lines(result, scores, title),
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
            _lines(result, gains, f"gain in {metric}"),
            "Above the line of never retraining is better.",
            size="double",
        ),
        card("What was replayed", listing(method)),
        card(
            "All schedules",
            table(["Retrain", "Retrains", f"{metric} (95%)", "Gain (95%)"], rows, numbers=[1, 2, 3]),
            size="whole",
        ),
    )
    subtitle = f"{spec.target}: {count(result.rows, 'row')} from {start} to {end}"
    return render_document(f"Backtest of {project}", subtitle, top, {"Schedules compared": cards})


def _lines(result: Backtest, series: Mapping[str, np.ndarray], title: str) -> Plot:
    periods, y = result.periods, Axis.over(list(series.values()), title)
    x = Axis.over(periods, unit="time" if result.dated else "number")
    plot = Plot(f"{title} by period, for each schedule", x, y, DOUBLE, height=220)
    for index, (name, values) in enumerate(series.items()):
        tone = "muted" if name == NEVER else TONES[index]
        tips = [
            f"{name}, from {show_time(at, dated=result.dated)}: {shown(value)}"
            for at, value in zip(periods, values, strict=True)
        ]
        plot.line(periods, values, tone, name).dots(periods, values, tone, tips=tips, radius=2.5)
    return plot
