"""How a classifier did on its holdout."""

import numpy as np
from markupsafe import Markup

from regrow.evaluate.formulas import Ranked
from regrow.report.html.blocks import DOUBLE, WIDTH, card, table
from regrow.report.html.markup import tag
from regrow.report.stats.outcomes import Outcomes, bands_by
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import TALL, heatmap
from regrow.report.svg.plot import Plot
from regrow.report.wording import shown

_CURVE_POINTS, _MOST_CLASSES = 200, 30
_SURE = 0.7


def binary_cards(outcomes: Outcomes) -> list[Markup]:
    confusion = _confusion(outcomes)
    calibration = _calibration(outcomes.predictions, outcomes.target, f"“{outcomes.classes[1]}”")
    if not outcomes.confusion.sum(axis=1).all():
        return [confusion, calibration]
    positive, negative = Ranked(outcomes.target, outcomes.predictions)(np.ones(len(outcomes.target)))
    found, alarms = positive.cumsum(), negative.cumsum()
    recall, fallout, precision = found / found[-1], alarms / alarms[-1], found / (found + alarms)
    kept = np.unique(np.searchsorted(recall + fallout, np.linspace(0, 2, _CURVE_POINTS)))
    (rejected, false_alarms), (missed, hits) = outcomes.confusion
    here, name = [hits / (hits + missed)], f"threshold {shown(outcomes.threshold, digits=2)}"

    roc = Plot(Axis(0, 1, "false positive rate", "share"), Axis(0, 1, "recall", "share"), height=TALL)
    xs, ys = np.r_[0, fallout[kept]], np.r_[0, recall[kept]]
    roc.band(xs, 0 * ys, ys, opacity=0.08).line([0, 1], [0, 1], "muted", "chance", dashed=True).line(xs, ys)
    roc.dots([false_alarms / (false_alarms + rejected)], here, "orange", name, radius=4.5)
    chance = shown(precision[-1], digits=3)
    trade = Plot(Axis(0, 1, "recall", "share"), Axis(0, 1, "precision", "share"), height=TALL)
    trade.rule(y=precision[-1], name="chance").line(recall[kept], precision[kept])
    trade.dots(here, [hits / (hits + false_alarms) if hits else None], "orange", name, radius=4.5)
    return [
        card("ROC curve", roc.svg("ROC curve"), f"AUC {shown(outcomes.score('auc'))}; chance gives 0.5."),
        card(
            "Precision and recall",
            trade.svg("Precision against recall"),
            f"Average precision {shown(outcomes.score('average_precision'))}; chance gives {chance}.",
        ),
        calibration,
        confusion,
    ]


def multiclass_cards(outcomes: Outcomes) -> list[Markup]:
    confusion, names = outcomes.confusion, outcomes.classes
    actual, called, hits = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    mistakes = confusion - np.diag(hits)
    rows = [
        (
            names[label],
            f"{actual[label]:,}",
            shown(hits[label] / actual[label], "share"),
            shown(hits[label] / called[label] if called[label] else None, "share"),
            names[mistakes[label].argmax()] if mistakes[label].any() else "",
        )
        for label in sorted(np.flatnonzero(actual), key=lambda label: hits[label] / actual[label])
    ]
    by_class = table(["class", "rows", "recall", "precision", "taken for"], rows, numbers=(1, 2, 3), most=14)
    right = outcomes.predictions.argmax(axis=1) == outcomes.target
    return [
        _confusion(outcomes),
        card("By class, the hardest first", by_class),
        _calibration(outcomes.predictions.max(axis=1), right, "the class it picks"),
    ]


def _confusion(outcomes: Outcomes) -> Markup:
    whole = outcomes.confusion
    kept = np.sort(np.argsort(-whole.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    counts, names = whole[np.ix_(kept, kept)], [outcomes.classes[label] for label in kept]
    shares = counts / np.maximum(whole.sum(axis=1)[kept, None], 1) * (2 * np.eye(len(kept)) - 1)
    large = len(kept) > 8
    chart = heatmap(
        Axis.of(names, "predicted"),
        Axis.of(names, "actual"),
        np.sign(shares) * np.sqrt(np.abs(shares)) if large else shares,
        lambda row, column: f"{counts[row, column]:,}",
        "Confusion matrix",
        DOUBLE if large else WIDTH,
    )
    caption = "Rows; the colour is their share of the actual class."
    if len(kept) < len(whole):
        caption += f" The {len(kept)} commonest classes."
    return card(
        "Confusion matrix", tag("div.scroll", chart) if large else chart, caption, size="double" * large
    )


def _calibration(probabilities: np.ndarray, happened: np.ndarray, what: str) -> Markup:
    bands = bands_by(probabilities, 10)
    if len(bands) > 1 and probabilities[bands[1]].min() > _SURE:  # The first band would hide all the doubt.
        bands = [bands[0][part] for part in bands_by(probabilities[bands[0]], 5)] + bands[1:]
    said, seen = ([values[rows].mean() for rows in bands] for values in (probabilities, happened))
    top = min(max(*said, *seen) * 1.1, 1) or 1
    plot = Plot(
        Axis(0, top, "predicted probability", "share"),
        Axis(0, top, "how often it was so", "share"),
        height=TALL,
    )
    tips = [f"said {shown(x, 'share')}, saw {shown(y, 'share')}" for x, y in zip(said, seen, strict=True)]
    plot.line([0, top], [0, top], "muted", dashed=True).line(said, seen).dots(said, seen, tips=tips)
    return card(
        "Calibration",
        plot.svg("Calibration"),
        f"For {what}. True probabilities lie on the dashed line.",
    )
