"""Which columns matter and how: importances, SHAP values and feature selection."""

from collections.abc import Mapping
from functools import partial
from itertools import islice

import numpy as np
from markupsafe import Markup

from regrow.figures import count
from regrow.report.html.blocks import DOUBLE, SMALL, card, grid, names_of, responsive, table, titled
from regrow.report.html.markup import joined, tag
from regrow.report.stats.fact_types import Effect, Explanation
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import bars, bin_chart, curves
from regrow.report.svg.plot import LOW_TO_HIGH, Plot
from regrow.report.wording import shown
from regrow.score.bundle import Bundle
from regrow.score.documents import Evaluation
from regrow.score.links import Curve, link_of
from regrow.score.text import numbers
from regrow.score.training_summary import Selection
from regrow.spec.left_out import by_reason, left_out
from regrow.tables.schema.schema import Schema

_TOP, _NULLS = 12, 30
_UNITS = {"binary": "log-odds", "multiclass": "raw score", "regression": "raw score", "ranking": "score"}
_EFFECTS = 8


def shares_by_column(bundle: Bundle) -> tuple[dict[str, float], dict[str, float]]:
    """Each column's share of the gain and of the splits, largest first. An adopted model's are read from its text."""
    if bundle.evaluation:
        found = bundle.evaluation.learning.importances
        gains, splits = (
            {importance.column: importance.gain for importance in found},
            {importance.column: importance.split for importance in found},
        )
        return _shares(gains), _shares(splits)
    model, encoder = bundle.parsed_model, bundle.metadata.preprocessing.encoder
    features = np.concatenate([numbers(tree["split_feature"]) for tree in model.trees])

    def shares_of(amounts: np.ndarray | None) -> dict[str, float]:
        by_column = encoder.by_input(np.bincount(features, amounts, model.features))
        return _shares(dict(zip(encoder.inputs, by_column, strict=True)))

    split_gains = np.concatenate([numbers(tree["split_gain"], float) for tree in model.trees])
    return shares_of(split_gains), shares_of(None)


def shap_shares(explanation: Explanation) -> dict[str, float]:
    return _shares({effect.column: effect.size for effect in explanation.effects})


def features_section(
    bundle: Bundle, explanation: Explanation | None, studied: Selection | None, loss: str
) -> Markup:
    """`studied` is a selection by null importances that was run after training."""
    gains, splits = shares_by_column(bundle)
    evaluation = bundle.evaluation
    summary = evaluation.learning if evaluation else None
    rises = {
        importance.column: importance.permutation
        for importance in (summary.importances if summary else ())
        if importance.permutation is not None
    }
    rises = dict(sorted(rises.items(), key=lambda item: -item[1]))
    selection = studied or (summary.selection if summary else None)
    unit = _unit(bundle)

    def ranked(shares: Mapping[str, float], description: str) -> Markup:
        chart = partial(bars, _top(shares), description, "share")
        return chart() if rises else responsive(lambda width: chart(width=width))

    return joined(
        grid(
            explanation and shap_summary(explanation, unit),
            evaluation and _used_columns(bundle.metadata.schema, evaluation),
        ),
        grid(
            card(
                "Gain",
                ranked(gains, "Gain by column"),
                "Each column's share of the loss that the splits removed.",
            ),
            card(
                "Splits",
                ranked(splits, "Splits by column"),
                "Each column's share of the splits.",
            ),
            bool(rises)
            and card(
                "Permutation",
                bars(_top(rises), "Permutation importance"),
                f"The rise in {loss} on the holdout when the column is shuffled.",
            ),
        ),
        selection and grid(_null_importances(selection), _sweep(selection, loss)),
        explanation and effect_charts(explanation, unit),
    )


def _used_columns(schema: Schema, evaluation: Evaluation) -> Markup:
    selection, learned = evaluation.learning.selection, evaluation.learning.learned_features
    kept, dropped = len(selection.kept), left_out(schema, selection.dropped, evaluation.unlisted)
    reasons = by_reason(dropped)
    return card(
        f"The model uses {kept:,} of {count(kept + len(dropped), 'column')}",
        joined(
            table(["left out", "why"], ((names_of(names), why) for why, names in reasons.items()), most=5)
            if dropped
            else tag("p.note", "None was left out."),
            table(["generated features"], ([name] for name in learned), most=4 if dropped else 7)
            if learned
            else tag("p.note", "No features were generated."),
        ),
        "A generated feature's importance is shared among its columns." * bool(learned),
    )


def _shares(amounts: Mapping[str, float]) -> dict[str, float]:
    total = sum(amounts.values()) or 1
    return {name: amounts[name] / total for name in sorted(amounts, key=lambda name: -amounts[name])}


def _top(values: Mapping[str, float]) -> dict[str, float]:
    return dict(islice(values.items(), _TOP))


def _null_importances(selection: Selection) -> Markup | None:
    actual = selection.actual_gains
    names = sorted(selection.null_gains, key=lambda name: -actual[name])[:_NULLS]
    gains = [gain for name in names for gain in (actual[name], *selection.null_gains[name]) if gain > 0]
    if not gains:
        return None

    def chart(width: int) -> Markup:
        plot = Plot(
            Axis.over(gains, "gain", log=True), Axis.of(names), width=width, height=max(16 * len(names), 120)
        )
        for row, name in enumerate(names):
            shuffled = selection.null_gains[name]
            plot.dots(shuffled, [row] * len(shuffled), "muted", "shuffled target", radius=2)
            tone, label = (
                ("main", "real") if actual[name] > max(shuffled) else ("orange", "real, within chance")
            )
            plot.dots([actual[name]], [row], tone, label, tips=[shown(actual[name])], radius=4)
        return plot.svg("Null importances")

    caption = "A column that gains as much on a shuffled target is noise, or is weak beside the others."
    some = f" The first {len(names)} of {len(actual):,} are shown." * (len(names) < len(actual))
    return card("Null importances", responsive(chart), caption + some)


def _sweep(selection: Selection, loss: str) -> Markup | None:
    if len(selection.sweep) < 2:
        return None
    sizes, losses = [point.columns for point in selection.sweep], [point.loss for point in selection.sweep]

    def chart(width: int) -> Markup:
        plot = curves(
            Axis.over(sizes, "columns kept", "count"), sizes, {"": losses}, loss, width=width, height=220
        )
        return plot.rule(x=len(selection.kept), name="the fewest that do as well").svg(
            "Loss by number of columns"
        )

    return card(
        "Feature selection", responsive(chart), "Cross-validated, keeping the most important columns."
    )


def _unit(bundle: Bundle) -> str:
    """What SHAP values add up to."""
    if bundle.metadata.preprocessing.transform or link_of(bundle.parsed_model).curve is Curve.EXPONENTIAL:
        return "log of the target"
    return _UNITS[bundle.metadata.schema.target.task]


def shap_summary(explanation: Explanation, unit: str) -> Markup:
    """A beeswarm in bins, so that the report holds no single row."""
    effects = [effect for effect in explanation.effects if effect.counts]
    sample = count(explanation.rows, "sampled row")
    if not effects:
        sizes = {effect.column: effect.size for effect in explanation.effects[:_TOP]}
        return card(
            "SHAP summary",
            responsive(lambda width: bars(sizes, "Mean SHAP value", width=width), DOUBLE),
            f"Each column's mean absolute SHAP value ({unit}), over the classes and {sample}.",
            size="double",
        )
    caption = f"How far each column moved the prediction in {sample}. A taller bar holds more of them."
    chart = responsive(lambda width: _swarm(effects, explanation.reach, unit, width), DOUBLE)
    return card("SHAP summary", chart, caption, size="double")


def _swarm(effects: list[Effect], reach: float, unit: str, width: int) -> Markup:
    edges = np.linspace(-reach, reach, len(effects[0].counts) + 1)
    used = np.flatnonzero(np.any([effect.counts for effect in effects], axis=0))
    x = Axis.over([edges[used[0]], edges[used[-1] + 1]], f"effect on the {unit}", zero=True)
    plot = Plot(
        x, Axis.of([effect.column for effect in effects]), width=width, height=max(22 * len(effects), 120)
    )
    plot.rule(x=0).legend(dict(zip(("low value", "middle", "high value"), LOW_TO_HIGH, strict=True)))
    plot.legend({"category or missing": "muted"})
    gap = (edges[1] - edges[0]) / 12
    for row, effect in enumerate(effects):
        for index in np.flatnonzero(effect.counts):
            level = effect.levels[index]
            tone = "muted" if level is None else LOW_TO_HIGH[(level > 0.38) + (level > 0.62)]
            half = 0.05 + 0.39 * (effect.counts[index] / max(effect.counts)) ** 0.6
            plot.box((edges[index] + gap, edges[index + 1] - gap), (row - half, row + half), tone)
    return plot.svg("SHAP summary")


def effect_charts(explanation: Explanation, unit: str) -> Markup:
    cards = (
        card(
            effect.column,
            bin_chart(effect.bins, effect.kind, f"SHAP by {effect.column}", mark=0, width=SMALL),
        )
        for effect in explanation.effects[:_EFFECTS]
        if len(effect.bins) > 1 and effect.size
    )
    return titled(
        "How each column moves the prediction",
        f"The mean SHAP value ({unit}) by the column's own value. Above 0, it raises the prediction.",
        grid(cards, small=True),
    )
