"""Which columns matter and how: importances, SHAP values and feature selection."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from markupsafe import Markup

from regrow.figures import count
from regrow.history.names import name_of
from regrow.report.html.blocks import card, grid, names_of, table
from regrow.report.html.markup import joined, tag
from regrow.report.stats.fact_types import Effect, Explanation, Studies, TellingWords
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import bars, bin_chart, curves, gallery
from regrow.report.svg.plot import DOUBLE, LOW_TO_HIGH, Plot
from regrow.report.wording import class_name, loss_title, shown
from regrow.score.bundle import Bundle
from regrow.score.documents import Evaluation, Selection
from regrow.score.text import Curve, link_of, numbers
from regrow.spec.left_out import by_reason, left_out
from regrow.tables.schema.schema import Schema

_TOP, _NULLS = 12, 30
_UNITS = {"binary": "log-odds", "multiclass": "raw score", "regression": "raw score", "ranking": "score"}
_EFFECTS = 8


def shares_by_column(bundle: Bundle, measure: Literal["gain", "split"]) -> dict[str, float]:
    """Each column's share of the gain or of the splits, largest first. An adopted model's are read from its text."""
    if bundle.evaluation:
        return _shares(
            {found.column: getattr(found, measure) for found in bundle.evaluation.learning.importances}
        )
    model, encoder = bundle.parsed_model, bundle.metadata.preprocessing.encoder
    features = np.concatenate([numbers(tree["split_feature"]) for tree in model.trees])
    gains = np.concatenate([numbers(tree["split_gain"], float) for tree in model.trees])
    by_feature = np.bincount(features, gains if measure == "gain" else None, model.features)
    return _shares(dict(zip(encoder.inputs, encoder.by_input(by_feature), strict=True)))


def shap_shares(explanation: Explanation) -> dict[str, float]:
    return _shares({effect.column: effect.size for effect in explanation.effects})


def features_section(bundle: Bundle, explanation: Explanation | None, studies: Studies | None) -> Markup:
    evaluation, unit = bundle.evaluation, _unit(bundle)
    permutation = selection = None
    if evaluation:
        permutation, loss = _permutation(evaluation), loss_title(evaluation)
        chosen = (studies or evaluation.learning).selection
        selection = grid(_null_importances(chosen), _sweep(chosen, loss))

    def ranked(title: str, measure: Literal["gain", "split"], whole: str) -> Markup:
        plot = bars(_top(shares_by_column(bundle, measure)), f"{title} by column", "share")
        return card(title, plot if permutation else plot.responsive(), f"Each column's share of {whole}.")

    return joined(
        grid(
            explanation and _shap_summary(explanation, unit),
            evaluation and _used_columns(bundle.metadata.schema, evaluation),
        ),
        grid(
            ranked("Gain", "gain", "the loss that the splits removed"),
            ranked("Splits", "split", "the splits"),
            permutation,
        ),
        _history(bundle),
        explanation and explanation.words and grid(*(_words(bundle, each) for each in explanation.words)),
        selection,
        explanation and _effects(explanation, unit),
    )


def _history(bundle: Bundle) -> Markup | None:
    """Their names are too long for a chart."""
    schema, level = bundle.metadata.schema, bundle.metadata.preprocessing.level
    shares = {
        name: share for name, share in shares_by_column(bundle, "gain").items() if name in schema.history
    }
    if not shares:
        return None
    rows = ((name, name_of(schema.history[name], schema), share) for name, share in shares.items())
    cells = (
        (name if name == meaning else f"{name} = {meaning}", f"{share:.1%}") for name, meaning, share in rows
    )
    relative = f" The trees predict the target's {level.in_words}." if level else ""
    caption = f"Each is computed from what was known when its row had to be scored.{relative}"
    return grid(card("History features", table(["feature", "share of the gain"], cells, most=_TOP), caption))


def _words(bundle: Bundle, words: TellingWords) -> Markup:
    scores, caption = words.scores, "How far each word raises or lowers the score of its text."
    if words.classes:
        labels = (class_name(bundle.metadata.schema.target.classes[index]) for index in words.classes)
        scores = {
            f"{word} → {label}": score for (word, score), label in zip(scores.items(), labels, strict=True)
        }
        caption = "How far each word raises its text's score for a class."
    return card(f"Telling words in {words.column}", bars(scores, f"Words in {words.column}"), caption)


def _permutation(evaluation: Evaluation) -> Markup:
    importances = evaluation.learning.importances
    rises = {found.column: found.permutation for found in importances if found.permutation is not None}
    caption = f"The rise in {loss_title(evaluation)} on the holdout when the column is shuffled."
    return card("Permutation", rises and bars(_top(rises), "Permutation importance"), caption)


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
    return dict(sorted(values.items(), key=lambda item: -item[1])[:_TOP])


def _null_importances(selection: Selection) -> Markup | None:
    actual = selection.actual_gains
    names = sorted(selection.null_gains, key=lambda name: -actual[name])[:_NULLS]
    gains = [gain for name in names for gain in (actual[name], *selection.null_gains[name]) if gain > 0]
    if not gains:
        return None
    x = Axis.over(gains, "gain", log=True)
    plot = Plot("Null importances", x, Axis.of(names), height=max(16 * len(names), 120))
    for row, name in enumerate(names):
        shuffled = selection.null_gains[name]
        plot.dots(shuffled, [row] * len(shuffled), "muted", "shuffled target", radius=2)
        tone, label = ("main", "real") if actual[name] > max(shuffled) else ("orange", "real, within chance")
        plot.dots([actual[name]], [row], tone, label, tips=[shown(actual[name])], radius=4)
    caption = "A column that gains as much on a shuffled target is noise, or is weak beside the others."
    some = f" The first {len(names)} of {len(actual):,} are shown." * (len(names) < len(actual))
    return card("Null importances", plot.responsive(), caption + some)


def _sweep(selection: Selection, loss: str) -> Markup | None:
    if len(selection.sweep) < 2:
        return None
    sizes, losses = [point.columns for point in selection.sweep], [point.loss for point in selection.sweep]
    x = Axis.over(sizes, "columns kept", "count")
    plot = curves("Loss by number of columns", x, sizes, {"": losses}, loss, height=220)
    plot.rule(x=len(selection.kept), name="the fewest that do as well")
    return card(
        "Feature selection", plot.responsive(), "Cross-validated, keeping the most important columns."
    )


def _unit(bundle: Bundle) -> str:
    """What SHAP values add up to."""
    if bundle.metadata.preprocessing.transform or link_of(bundle.parsed_model).curve is Curve.EXPONENTIAL:
        return "log of the target"
    return _UNITS[bundle.metadata.schema.target.task]


def _shap_summary(explanation: Explanation, unit: str) -> Markup:
    """A beeswarm in bins, so that the report holds no single row."""
    effects = [effect for effect in explanation.effects if effect.counts]
    sample = count(explanation.rows, "sampled row")
    if effects:
        plot = _swarm(effects, explanation.reach, unit)
        caption = f"How far each column moved the prediction in {sample}. A taller bar holds more of them."
    else:
        plot = bars({effect.column: effect.size for effect in explanation.effects[:_TOP]}, "Mean SHAP value")
        caption = f"Each column's mean absolute SHAP value ({unit}), over the classes and {sample}."
    return card("SHAP summary", plot.responsive(DOUBLE), caption, size="double")


def _swarm(effects: list[Effect], reach: float, unit: str) -> Plot:
    edges = np.linspace(-reach, reach, len(effects[0].counts) + 1)
    used = np.flatnonzero(np.any([effect.counts for effect in effects], axis=0))
    x = Axis.over([edges[used[0]], edges[used[-1] + 1]], f"effect on the {unit}", zero=True)
    y = Axis.of([effect.column for effect in effects])
    plot = Plot("SHAP summary", x, y, height=max(22 * len(effects), 120)).rule(x=0)
    plot.legend.update(zip(("low value", "middle", "high value"), LOW_TO_HIGH, strict=True))
    plot.legend["category or missing"] = "muted"
    gap = (edges[1] - edges[0]) / 12
    for row, effect in enumerate(effects):
        for index in np.flatnonzero(effect.counts):
            level = effect.levels[index]
            tone = "muted" if level is None else LOW_TO_HIGH[(level > 0.38) + (level > 0.62)]
            half = 0.05 + 0.39 * (effect.counts[index] / max(effect.counts)) ** 0.6
            plot.box((edges[index] + gap, edges[index + 1] - gap), (row - half, row + half), tone)
    return plot


def _effects(explanation: Explanation, unit: str) -> Markup:
    plots = {
        effect.column: bin_chart(effect.bins, effect.kind, f"SHAP by {effect.column}", mark=0)
        for effect in explanation.effects[:_EFFECTS]
        if len(effect.bins) > 1 and effect.size
    }
    lead = f"The mean SHAP value ({unit}) by the column's own value. Above 0, it raises the prediction."
    return gallery("How each column moves the prediction", lead, plots)
