"""SHAP values: how far each column moves the prediction, and which way."""

import numpy as np
from markupsafe import Markup

from regrow.figures import count
from regrow.report.blocks import grid, metadata, responsive, titled
from regrow.report.stats.fact_types import Effect, Explanation
from regrow.report.svg.axes import Axis
from regrow.report.svg.bands import band_chart
from regrow.report.svg.charts import DOUBLE, SMALL, bars
from regrow.report.svg.plot import LOW_TO_HIGH, Plot

_EFFECTS = 8
_TOP = 12


def shap_summary(explanation: Explanation, unit: str) -> Markup:
    """A beeswarm in bins, so that it needs no single row."""
    effects = [effect for effect in explanation.effects if effect.counts]
    sample = count(explanation.rows, "sampled row")
    if not effects:
        sizes = {effect.column: effect.size for effect in explanation.effects[:_TOP]}
        return metadata(
            "SHAP summary",
            responsive(lambda width: bars(sizes, "Mean SHAP value", width=width), DOUBLE),
            f"The mean size of each column's effect on a class's {unit}, in {sample}.",
            size="double",
        )
    caption = f"How far each column moved the prediction in {sample}. A taller bar holds more of them."
    chart = responsive(lambda width: _swarm(effects, explanation.reach, unit, width), DOUBLE)
    return metadata("SHAP summary", chart, caption, size="double")


def _swarm(effects: list[Effect], reach: float, unit: str, width: int) -> Markup:
    edges = np.linspace(-reach, reach, len(effects[0].counts) + 1)
    used = np.flatnonzero(np.any([effect.counts for effect in effects], axis=0))
    x = Axis.over([edges[used[0]], edges[used[-1] + 1]], f"effect on the {unit}", zero=True)
    plot = Plot(
        x, Axis.of([effect.column for effect in effects]), width=width, height=max(22 * len(effects), 120)
    )
    plot.rule(x=0).key(dict(zip(("low value", "middle", "high value"), LOW_TO_HIGH, strict=True)))
    plot.key({"category or missing": "muted"})
    gap = (edges[1] - edges[0]) / 12
    for row, effect in enumerate(effects):
        for place in np.flatnonzero(effect.counts):
            level = effect.levels[place]
            tone = "muted" if level is None else LOW_TO_HIGH[(level > 0.38) + (level > 0.62)]
            half = 0.05 + 0.39 * (effect.counts[place] / max(effect.counts)) ** 0.6
            plot.box((edges[place] + gap, edges[place + 1] - gap), (row - half, row + half), tone)
    return plot.svg("SHAP summary")


def effect_charts(explanation: Explanation, unit: str) -> Markup:
    cards = (
        metadata(
            effect.column,
            band_chart(effect.bands, effect.kind, f"SHAP by {effect.column}", mark=0, width=SMALL),
        )
        for effect in explanation.effects[:_EFFECTS]
        if len(effect.bands) > 1 and effect.size
    )
    return titled(
        "How each column moves the prediction",
        f"The mean SHAP value ({unit}) by the column's own value. Above 0, it raises the prediction.",
        grid(cards, small=True),
    )
