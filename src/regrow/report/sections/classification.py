"""How a classifier did on its holdout."""

import numpy as np
from markupsafe import Markup

from regrow.evaluate.formulas import Ranked
from regrow.report.html.blocks import DOUBLE, WIDTH, card, table
from regrow.report.html.markup import tag
from regrow.report.stats.holdout import HoldoutPredictions, quantile_bins
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import TALL, heatmap
from regrow.report.svg.plot import Plot
from regrow.report.wording import shown

_CURVE_POINTS, _MOST_CLASSES = 200, 30
_SURE = 0.7
FEW_CLASSES = 8
"""The confusion matrix of more classes takes a double card."""


def binary_cards(holdout: HoldoutPredictions) -> list[Markup]:
    confusion = _confusion(holdout)
    calibration = _calibration(holdout.predictions, holdout.target, f"“{holdout.classes[1]}”")
    if not holdout.confusion.sum(axis=1).all():
        return [confusion, calibration]
    positive, negative = Ranked(holdout.target, holdout.predictions)(np.ones(len(holdout.target)))
    true_positives, false_positives = positive.cumsum(), negative.cumsum()
    recall, false_positive_rate, precision = (
        true_positives / true_positives[-1],
        false_positives / false_positives[-1],
        true_positives / (true_positives + false_positives),
    )
    kept = np.unique(np.searchsorted(recall + false_positive_rate, np.linspace(0, 2, _CURVE_POINTS)))
    (rejected, false_alarms), (missed, hits) = holdout.confusion
    here, name = [hits / (hits + missed)], f"threshold {shown(holdout.threshold, digits=2)}"

    roc = Plot(Axis(0, 1, "false positive rate", "share"), Axis(0, 1, "recall", "share"), height=TALL)
    xs, ys = np.r_[0, false_positive_rate[kept]], np.r_[0, recall[kept]]
    roc.band(xs, 0 * ys, ys, opacity=0.08).line([0, 1], [0, 1], "muted", "chance", dashed=True).line(xs, ys)
    roc.dots([false_alarms / (false_alarms + rejected)], here, "orange", name, radius=4.5)
    chance = shown(precision[-1], digits=3)
    precision_recall = Plot(Axis(0, 1, "recall", "share"), Axis(0, 1, "precision", "share"), height=TALL)
    precision_recall.rule(y=precision[-1], name="chance").line(recall[kept], precision[kept])
    precision_recall.dots(here, [hits / (hits + false_alarms) if hits else None], "orange", name, radius=4.5)
    return [
        card("ROC curve", roc.svg("ROC curve"), f"AUC {shown(holdout.score('auc'))}; chance gives 0.5."),
        card(
            "Precision and recall",
            precision_recall.svg("Precision against recall"),
            f"Average precision {shown(holdout.score('average_precision'))}; chance gives {chance}.",
        ),
        calibration,
        confusion,
    ]


def multiclass_cards(holdout: HoldoutPredictions) -> list[Markup]:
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
    by_class = table(
        ["class", "rows", "recall", "precision", "mistaken for"], rows, numbers=(1, 2, 3), most=14
    )
    right = holdout.predictions.argmax(axis=1) == holdout.target
    return [
        _confusion(holdout),
        card("By class, the hardest first", by_class),
        _calibration(holdout.predictions.max(axis=1), right, "the predicted class"),
    ]


def _confusion(holdout: HoldoutPredictions) -> Markup:
    whole = holdout.confusion
    kept = np.sort(np.argsort(-whole.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    counts, names = whole[np.ix_(kept, kept)], [holdout.classes[label] for label in kept]
    shares = counts / np.maximum(whole.sum(axis=1)[kept, None], 1) * (2 * np.eye(len(kept)) - 1)
    large = len(kept) > FEW_CLASSES
    chart = heatmap(
        Axis.of(names, "predicted"),
        Axis.of(names, "actual"),
        np.sign(shares) * np.sqrt(np.abs(shares)) if large else shares,
        lambda row, column: f"{counts[row, column]:,}",
        "Confusion matrix",
        DOUBLE if large else WIDTH,
    )
    caption = "Row counts. The colour shows their share of the actual class."
    if len(kept) < len(whole):
        caption += f" The {len(kept)} most common classes."
    return card(
        "Confusion matrix", tag("div.scroll", chart) if large else chart, caption, size="double" * large
    )


def _calibration(probabilities: np.ndarray, happened: np.ndarray, what: str) -> Markup:
    bins = quantile_bins(probabilities, 10)
    if len(bins) > 1 and probabilities[bins[1]].min() > _SURE:  # Or all uncertain rows would share one bin.
        bins = [bins[0][part] for part in quantile_bins(probabilities[bins[0]], 5)] + bins[1:]
    predicted, observed = ([values[rows].mean() for rows in bins] for values in (probabilities, happened))
    top = min(max(*predicted, *observed) * 1.1, 1) or 1
    plot = Plot(
        Axis(0, top, "predicted probability", "share"),
        Axis(0, top, "observed frequency", "share"),
        height=TALL,
    )
    tips = [
        f"predicted {shown(x, 'share')}, observed {shown(y, 'share')}"
        for x, y in zip(predicted, observed, strict=True)
    ]
    plot.line([0, top], [0, top], "muted", dashed=True).line(predicted, observed).dots(
        predicted, observed, tips=tips
    )
    return card(
        "Calibration",
        plot.svg("Calibration"),
        f"For {what}. Well calibrated probabilities lie on the dashed line.",
    )
