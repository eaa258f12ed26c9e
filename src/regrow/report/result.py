"""How the judged model did on its holdout."""

import numpy as np
from markupsafe import Markup

from regrow.checks.figures import count
from regrow.learn.measures import Ranked
from regrow.learn.verdicts import Score
from regrow.report.axes import Axis, shown
from regrow.report.blocks import card, grid, table
from regrow.report.charts import DOUBLE, bars, curves, heatmap, histogram, intervals
from regrow.report.fact_types import RankingFacts
from regrow.report.markup import joined, tag
from regrow.report.outcomes import Outcomes
from regrow.report.plot import WIDTH, Plot
from regrow.report.training import loss_title
from regrow.score.documents import Evaluation

_STAGES = {
    "start": "first configuration",
    "screened": "noise dropped",
    "features": "features learned",
    "selected": "columns selected",
}
_CURVE_POINTS, _MOST_CLASSES, _COEFFICIENTS = 200, 30, 9
_TALL = 200


def result_section(
    evaluation: Evaluation, outcomes: Outcomes, ranking: RankingFacts | None, *, weighted: bool
) -> Markup:
    rows, used = evaluation.holdout_rows, len(outcomes.target)
    lead = [
        f"On {f'a sample of {used:,} of ' * (used < rows)}the {count(rows, 'row')} that it had not seen.",
        "Here every row counts the same; the scores use the weights." * weighted,
        f"It then learned from all {evaluation.final_rows:,} rows."
        * (evaluation.final_rows > evaluation.learning_rows),
    ]
    if outcomes.task == "ranking":
        cards = _ranking(ranking) if ranking else []
    else:
        cards = {"binary": _binary, "multiclass": _multiclass, "regression": _regression}[outcomes.task](
            outcomes
        )
    stages = {
        _STAGES.get(name, name): Score(loss) for name, loss in evaluation.learning.loss_by_stage.items()
    }
    coefficients = dict(list(evaluation.learning.linear_coefficients.items())[:_COEFFICIENTS])
    return joined(
        tag("p.lead", " ".join(filter(None, lead))),
        grid(
            cards,
            bool(stages)
            and card(
                "Gain from each stage",
                intervals(stages, f"{loss_title(evaluation)} (lower is better)", main=list(stages)[-1]),
                "Cross-validated on the learning rows, so not comparable with the scores on unseen rows.",
            ),
            bool(coefficients)
            and card(
                "The linear baseline",
                bars(coefficients, "The linear baseline's coefficients"),
                "Its largest coefficients; numbers are standardised.",
            ),
        ),
    )


def _binary(outcomes: Outcomes) -> list[Markup]:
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

    roc = Plot(Axis(0, 1, "false positive rate", "share"), Axis(0, 1, "recall", "share"), height=_TALL)
    xs, ys = np.r_[0, fallout[kept]], np.r_[0, recall[kept]]
    roc.band(xs, 0 * ys, ys, opacity=0.08).line([0, 1], [0, 1], "muted", "chance", dashed=True).line(xs, ys)
    roc.dots([false_alarms / (false_alarms + rejected)], here, "orange", name, radius=4.5)
    trade = Plot(Axis(0, 1, "recall", "share"), Axis(0, 1, "precision", "share"), height=_TALL)
    trade.rule(y=precision[-1], name="chance").line(recall[kept], precision[kept])
    trade.dots(here, [hits / (hits + false_alarms) if hits else None], "orange", name, radius=4.5)
    return [
        card("ROC curve", roc.svg("ROC curve"), f"AUC {shown(outcomes.score('auc'))}; chance gives 0.5."),
        card(
            "Precision and recall",
            trade.svg("Precision against recall"),
            f"Average precision {shown(outcomes.score('average_precision'))}; chance gives {shown(precision[-1], digits=3)}.",
        ),
        calibration,
        confusion,
    ]


def _multiclass(outcomes: Outcomes) -> list[Markup]:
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
    by_class = table(["class", "rows", "recall", "precision", "taken for"], rows, numbers=(1, 2, 3), most=6)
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
    caption = (
        "Rows; the colour is their share of the actual class."
        + f" The {len(kept)} commonest classes." * (len(kept) < len(whole))
    )
    return card(
        "Confusion matrix", tag("div.scroll", chart) if large else chart, caption, size="double.tall" * large
    )


def _tenths(predictions: np.ndarray, most: int) -> list[np.ndarray]:
    """Positions in bands of about equal size, by prediction. Equal predictions stay together."""
    levels = np.linspace(0, 1, min(max(len(predictions) // 20, 1), most) + 1)[1:-1]
    bands = np.searchsorted(np.quantile(predictions, levels), predictions)
    return [np.flatnonzero(bands == band) for band in np.unique(bands)]


def _calibration(probabilities: np.ndarray, happened: np.ndarray, what: str) -> Markup:
    bands = _tenths(probabilities, 10)
    said, seen = ([values[rows].mean() for rows in bands] for values in (probabilities, happened))
    top = min(max(*said, *seen) * 1.1, 1) or 1
    plot = Plot(
        Axis(0, top, "predicted probability", "share"),
        Axis(0, top, "how often it was so", "share"),
        height=_TALL,
    )
    tips = [f"said {shown(x, 'share')}, saw {shown(y, 'share')}" for x, y in zip(said, seen, strict=True)]
    plot.line([0, top], [0, top], "muted", dashed=True).line(said, seen).dots(said, seen, tips=tips)
    return card(
        "Calibration",
        plot.svg("Calibration"),
        f"For {what}. On the dashed line, probabilities mean what they say.",
    )


def _regression(outcomes: Outcomes) -> list[Markup]:
    actual, predicted = outcomes.target, outcomes.predictions
    residuals, bands = actual - predicted, _tenths(predicted, 20)
    middles = [np.median(predicted[rows]) for rows in bands]

    def spread(values: np.ndarray, title: str) -> Plot:
        levels = np.array([np.quantile(values[rows], [0.05, 0.25, 0.5, 0.75, 0.95]) for rows in bands]).T
        plot = Plot(Axis.over(middles, "predicted"), Axis.over(levels, title), height=_TALL)
        plot.band(middles, levels[0], levels[4]).band(middles, levels[1], levels[3], opacity=0.25)
        return plot.line(middles, levels[2]).dots(middles, levels[2], radius=2.5)

    ends = [middles[0], middles[-1]]
    fit = spread(actual, "actual").line(ends, ends, "ink", "perfect", dashed=True)
    reach = float(np.quantile(np.abs(residuals), 0.99)) or 1
    counts, edges = np.histogram(np.clip(residuals, -reach, reach), 31, (-reach, reach))
    errors = histogram(
        edges.tolist(), (counts / len(actual)).tolist(), "actual − predicted", height=_TALL + 17
    )
    others = ", ".join(
        f"{name} {shown(outcomes.score(metric), 'count')}"
        for name, metric in (("R²", "r2"), ("MAE", "mae"), ("RMSE", "rmse"))
    )
    shading = "The median, with the middle 50% and 90% of rows shaded."
    return [
        card("Predicted against actual", fit.svg("Predicted against actual"), shading),
        card(
            "Residuals by prediction",
            spread(residuals, "actual − predicted").rule(y=0, tone="ink").svg("Residuals"),
            shading,
        ),
        card("Residuals", errors.rule(x=0, tone="ink").svg("Histogram of residuals"), f"{others}."),
    ]


def _ranking(facts: RankingFacts) -> list[Markup]:
    places = range(1, len(facts.ndcg[0]) + 1)
    ndcg = dict(zip(("this model", "a random order"), facts.ndcg, strict=True))
    grades = dict(zip(("this model", "the best order"), facts.grades, strict=True))
    over = f"The mean of {count(facts.queries, 'query', 'queries')}."
    return [
        card(
            "NDCG by depth",
            curves(Axis.over(places, "depth", "count"), places, ndcg, "NDCG").svg("NDCG by depth"),
            over,
        ),
        card(
            "Relevance by position",
            curves(Axis.over(places, "position", "count"), places, grades, "grade").svg("Grade by position"),
            over,
        ),
    ]
