"""How the model did on its holdout."""

from collections.abc import Callable

import numpy as np
from markupsafe import Markup

from regrow.evaluate.formulas import Ranked
from regrow.evaluate.verdicts import Score
from regrow.figures import count
from regrow.report.html.blocks import card, grid, table
from regrow.report.html.markup import joined, tag
from regrow.report.stats.fact_types import Floats, RankingFacts, ReportFacts
from regrow.report.stats.holdout import HoldoutPredictions, quantile_bins
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import TALL, bars, curves, heatmap, histogram, intervals
from regrow.report.svg.plot import DOUBLE, WIDTH, Plot
from regrow.report.wording import loss_title, reference_name, shown
from regrow.score.documents import Evaluation

_STAGES = {
    "start": "first trial",
    "screened": "noise dropped",
    "link": "log link",
    "features": "features generated",
    "selected": "columns selected",
}
_COEFFICIENTS, _CURVE_POINTS, _MOST_CLASSES = 9, 200, 30
_SURE = 0.7
_FEW_CLASSES = 8
"""The confusion matrix of more classes takes a double card."""


def result_section(
    evaluation: Evaluation, holdout: HoldoutPredictions, facts: ReportFacts | None, *, weighted: bool
) -> Markup:
    rows, used = evaluation.holdout_rows, len(holdout.target)
    sample = f"a sample of {used:,} of " if used < rows else ""
    lead = f"On {sample}the {count(rows, 'row')} of the holdout."
    if weighted:
        lead += " Here every row counts the same; the scores use the weights."
    if evaluation.final_rows > evaluation.training_rows:
        lead += " The model was then refitted, with these rows included."
    if holdout.task == "ranking":
        cards = _ranking(facts.ranking) if facts and facts.ranking else []
    else:
        by_task = {"binary": _binary, "multiclass": _multiclass, "regression": _regression}
        cards = by_task[holdout.task](holdout)
    shares_a_row = holdout.task == "binary" or len(holdout.classes) > _FEW_CLASSES  # a row has room left
    stages = _stage_cards(evaluation, holdout, joined if shares_a_row else Plot.responsive)
    return joined(tag("p.lead", lead), grid(cards, stages) if shares_a_row else (grid(cards), grid(stages)))


def _stage_cards(
    evaluation: Evaluation, holdout: HoldoutPredictions, draw: Callable[[Plot], Markup]
) -> Markup:
    """The baselines were scored on the holdout and the stages on validation folds, so each has a chart of its own."""
    summary, title = evaluation.learning, loss_title(evaluation)
    scores = evaluation.baselines | {"this version": evaluation.score}
    losses = {
        name: 1 - score.value if evaluation.higher_is_better else score.value
        for name, score in scores.items()
        if score.value is not None
    }
    start = losses.get("constant")
    cuts = {reference_name(name): 1 - loss / start for name, loss in losses.items()} if start else {}
    stages = {_STAGES.get(name, name): Score(loss) for name, loss in summary.loss_by_stage.items()}
    coefficients = dict(list(summary.linear_coefficients.items())[:_COEFFICIENTS])
    kind = "coefficients"
    if holdout.task == "multiclass":  # they belong to different classes, so their signs cannot be compared
        kind = "absolute coefficients"
        coefficients = {name: abs(value) for name, value in coefficients.items()}
    gains = []
    if cuts:
        gains.append(tag("p.note", f"Reduction in {title} on the holdout"))
        gains.append(draw(bars(cuts, "Gain over a constant guess", "share", row=18)))
    if stages:
        gains.append(tag("p.note", f"Cross-validated {title} after each stage"))
        gains.append(draw(intervals(stages, "", main=list(stages)[-1], row=18)))
    linear = coefficients and draw(bars(coefficients, "The linear baseline's coefficients"))
    return joined(
        card("Gain from each stage", gains),
        card("The linear baseline", linear, f"Its largest {kind}. Numeric columns are standardised."),
    )


def _regression(holdout: HoldoutPredictions) -> list[Markup]:
    actual, predicted = holdout.target, holdout.predictions
    residuals, bins = actual - predicted, quantile_bins(predicted, 20)
    middles = [np.median(predicted[rows]) for rows in bins]

    def spread(description: str, values: np.ndarray, title: str) -> Plot:
        levels = np.array([np.quantile(values[rows], [0.05, 0.25, 0.5, 0.75, 0.95]) for rows in bins]).T
        plot = Plot(description, Axis.over(middles, "predicted"), Axis.over(levels, title), height=TALL)
        plot.band(middles, levels[0], levels[4]).band(middles, levels[1], levels[3], opacity=0.25)
        return plot.line(middles, levels[2]).dots(middles, levels[2], radius=2.5)

    ends = [middles[0], middles[-1]]
    fit = spread("Predicted against actual", actual, "actual").line(ends, ends, "ink", "perfect", dashed=True)
    by_prediction = spread("Residuals", residuals, "actual − predicted").rule(y=0, tone="ink")
    reach = float(np.quantile(np.abs(residuals), 0.99)) or 1
    counts, _ = np.histogram(np.clip(residuals, -reach, reach), 31, (-reach, reach))
    x = Axis(-reach, reach, "actual − predicted")
    errors = histogram("Histogram of residuals", x, (counts / len(actual)).tolist(), TALL + 17)
    others = ", ".join(
        f"{name} {shown(holdout.score(metric), 'count')}"
        for name, metric in (("R²", "r2"), ("MAE", "mae"), ("RMSE", "rmse"))
    )
    shading = "The median, with the middle 50% and 90% of rows shaded."
    return [
        card("Predicted against actual", fit, shading),
        card("Residuals by prediction", by_prediction, shading),
        card("Residuals", errors.rule(x=0, tone="ink"), f"{others}."),
    ]


def _ranking(facts: RankingFacts) -> list[Markup]:
    depths = range(1, len(facts.ndcg[0]) + 1)

    def chart(title: str, across: str, up: str, reference: str, lines: tuple[Floats, Floats]) -> Markup:
        series = {"this model": lines[0], reference: lines[1]}
        plot = curves(title, Axis.over(depths, across, "count"), depths, series, up)
        return card(title, plot.responsive(), f"The mean of {count(facts.queries, 'query', 'queries')}.")

    return [
        chart("NDCG by depth", "depth", "NDCG", "a random order", facts.ndcg),
        chart("Relevance by position", "position", "grade", "the best order", facts.grades),
    ]


def _binary(holdout: HoldoutPredictions) -> list[Markup]:
    confusion = _confusion(holdout)
    calibration = _calibration(holdout.predictions, holdout.target, f"“{holdout.classes[1]}”")
    if not holdout.confusion.sum(axis=1).all():
        return [confusion, calibration]
    by_threshold = Ranked(holdout.target, holdout.predictions)(np.ones(len(holdout.target)))
    true_positives, false_positives = np.cumsum(by_threshold, axis=1)
    recall, false_positive_rate = true_positives / true_positives[-1], false_positives / false_positives[-1]
    precision = true_positives / (true_positives + false_positives)
    kept = np.unique(np.searchsorted(recall + false_positive_rate, np.linspace(0, 2, _CURVE_POINTS)))
    (rejected, false_alarms), (missed, hits) = holdout.confusion
    here, name = [hits / (hits + missed)], f"threshold {shown(holdout.threshold, digits=2)}"

    roc = _square("ROC curve", "false positive rate", "recall")
    xs, ys = np.r_[0, false_positive_rate[kept]], np.r_[0, recall[kept]]
    roc.band(xs, 0 * ys, ys, opacity=0.08).line([0, 1], [0, 1], "muted", "chance", dashed=True).line(xs, ys)
    roc.dots([false_alarms / (false_alarms + rejected)], here, "orange", name, radius=4.5)
    area, chance = shown(holdout.score("average_precision")), shown(precision[-1], digits=3)
    precision_recall = _square("Precision against recall", "recall", "precision")
    precision_recall.rule(y=precision[-1], name="chance").line(recall[kept], precision[kept])
    precision_recall.dots(here, [hits / (hits + false_alarms) if hits else None], "orange", name, radius=4.5)
    return [
        card("ROC curve", roc, f"AUC {shown(holdout.score('auc'))}; chance gives 0.5."),
        card("Precision and recall", precision_recall, f"Average precision {area}; chance gives {chance}."),
        calibration,
        confusion,
    ]


def _multiclass(holdout: HoldoutPredictions) -> list[Markup]:
    confusion, names = holdout.confusion, holdout.classes
    actual, predicted, hits = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    mistakes = confusion - np.diag(hits)
    rows = [
        (
            names[label],
            f"{actual[label]:,}",
            shown(hits[label] / actual[label], "share"),
            shown(hits[label] / predicted[label] if predicted[label] else None, "share"),
            names[mistakes[label].argmax()] if mistakes[label].any() else "",
        )
        for label in sorted(np.flatnonzero(actual), key=lambda label: hits[label] / actual[label])
    ]
    header = ["class", "rows", "recall", "precision", "mistaken for"]
    right = holdout.predictions.argmax(axis=1) == holdout.target
    return [
        _confusion(holdout),
        card("By class, the hardest first", table(header, rows, numbers=(1, 2, 3), most=14)),
        _calibration(holdout.predictions.max(axis=1), right, "the predicted class"),
    ]


def _confusion(holdout: HoldoutPredictions) -> Markup:
    whole = holdout.confusion
    kept = np.sort(np.argsort(-whole.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    counts, names = whole[np.ix_(kept, kept)], [holdout.classes[label] for label in kept]
    shares = counts / np.maximum(whole.sum(axis=1)[kept, None], 1) * (2 * np.eye(len(kept)) - 1)
    x, y = Axis.of(names, "predicted"), Axis.of(names, "actual")
    large, title = len(kept) > _FEW_CLASSES, "Confusion matrix"
    strengths = np.sign(shares) * np.sqrt(np.abs(shares)) if large else shares
    chart = heatmap(title, x, y, strengths, lambda cell: f"{counts[cell]:,}", DOUBLE if large else WIDTH)
    caption = "Row counts. The colour shows their share of the actual class."
    if len(kept) < len(whole):
        caption += f" The {len(kept)} most common classes."
    return card(title, tag("div.scroll", chart) if large else chart, caption, size="double" * large)


def _calibration(probabilities: np.ndarray, happened: np.ndarray, what: str) -> Markup:
    bins = quantile_bins(probabilities, 10)
    if len(bins) > 1 and probabilities[bins[1]].min() > _SURE:  # Or all uncertain rows would share one bin.
        bins = [bins[0][part] for part in quantile_bins(probabilities[bins[0]], 5)] + bins[1:]
    predicted, observed = ([values[rows].mean() for rows in bins] for values in (probabilities, happened))
    top = min(max(*predicted, *observed) * 1.1, 1) or 1
    plot = _square("Calibration", "predicted probability", "observed frequency", top)
    tips = [
        f"predicted {shown(x, 'share')}, observed {shown(y, 'share')}"
        for x, y in zip(predicted, observed, strict=True)
    ]
    plot.line([0, top], [0, top], "muted", dashed=True)
    plot.line(predicted, observed).dots(predicted, observed, tips=tips)
    return card("Calibration", plot, f"For {what}. Well calibrated probabilities lie on the dashed line.")


def _square(description: str, across: str, up: str, top: float = 1) -> Plot:
    """One share against another."""
    return Plot(description, Axis(0, top, across, "share"), Axis(0, top, up, "share"), height=TALL)
