"""How the model did on its holdout."""

from collections.abc import Callable

import numpy as np
from markupsafe import Markup

from regrow.evaluate.verdicts import Score
from regrow.figures import count
from regrow.report.html.blocks import WIDTH, card, grid, responsive
from regrow.report.html.markup import joined, tag
from regrow.report.sections.classification import FEW_CLASSES, binary_cards, multiclass_cards
from regrow.report.sections.training import loss_title
from regrow.report.stats.fact_types import RankingFacts
from regrow.report.stats.holdout import HoldoutPredictions, quantile_bins
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import TALL, bars, curves, histogram, intervals
from regrow.report.svg.plot import Plot
from regrow.report.wording import rival_name, shown
from regrow.score.documents import Evaluation

_STAGES = {
    "start": "first trial",
    "screened": "noise dropped",
    "link": "log link",
    "features": "features generated",
    "selected": "columns selected",
}
_COEFFICIENTS = 9


def result_section(
    evaluation: Evaluation, holdout: HoldoutPredictions, ranking: RankingFacts | None, *, weighted: bool
) -> Markup:
    rows, used = evaluation.holdout_rows, len(holdout.target)
    sample = f"a sample of {used:,} of " if used < rows else ""
    lead = f"On {sample}the {count(rows, 'row')} of the holdout."
    if weighted:
        lead += " Here every row counts the same; the scores use the weights."
    if evaluation.final_rows > evaluation.learning_rows:
        lead += " The model was then refitted, with these rows included."
    if holdout.task == "ranking":
        cards = _ranking(ranking) if ranking else []
    else:
        by_task = {"binary": binary_cards, "multiclass": multiclass_cards, "regression": _regression}
        cards = by_task[holdout.task](holdout)
    paragraph = tag("p.lead", lead)
    if holdout.task == "binary" or len(holdout.classes) > FEW_CLASSES:  # the second row has room left
        return joined(paragraph, grid(cards, _stage_cards(evaluation, holdout, lambda chart: chart(WIDTH))))
    return joined(paragraph, grid(cards), grid(_stage_cards(evaluation, holdout, responsive)))


def _stage_cards(
    evaluation: Evaluation, holdout: HoldoutPredictions, sized: Callable[[Callable[[int], Markup]], Markup]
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
    cuts = {rival_name(name): 1 - loss / start for name, loss in losses.items()} if start else {}
    stages = {_STAGES.get(name, name): Score(loss) for name, loss in summary.loss_by_stage.items()}
    coefficients = dict(list(summary.linear_coefficients.items())[:_COEFFICIENTS])
    kind = "coefficients"
    if holdout.task == "multiclass":  # they belong to different classes, so their signs cannot be compared
        kind, coefficients = (
            "absolute coefficients",
            {name: abs(value) for name, value in coefficients.items()},
        )
    gains = []
    if cuts:
        gains.append(tag("p.note", f"Reduction in {title} on the holdout"))
        gains.append(
            sized(lambda width: bars(cuts, "Gain over a constant guess", "share", width=width, row=18))
        )
    if stages:
        gains.append(tag("p.note", f"Cross-validated {title} after each stage"))
        gains.append(sized(lambda width: intervals(stages, "", main=list(stages)[-1], width=width, row=18)))
    return joined(
        bool(gains) and card("Gain from each stage", gains),
        bool(coefficients)
        and card(
            "The linear baseline",
            sized(lambda width: bars(coefficients, "The linear baseline's coefficients", width=width)),
            f"Its largest {kind}. Numeric columns are standardised.",
        ),
    )


def _regression(holdout: HoldoutPredictions) -> list[Markup]:
    actual, predicted = holdout.target, holdout.predictions
    residuals, bins = actual - predicted, quantile_bins(predicted, 20)
    middles = [np.median(predicted[rows]) for rows in bins]

    def spread(values: np.ndarray, title: str) -> Plot:
        levels = np.array([np.quantile(values[rows], [0.05, 0.25, 0.5, 0.75, 0.95]) for rows in bins]).T
        plot = Plot(Axis.over(middles, "predicted"), Axis.over(levels, title), height=TALL)
        plot.band(middles, levels[0], levels[4]).band(middles, levels[1], levels[3], opacity=0.25)
        return plot.line(middles, levels[2]).dots(middles, levels[2], radius=2.5)

    ends = [middles[0], middles[-1]]
    fit = spread(actual, "actual").line(ends, ends, "ink", "perfect", dashed=True)
    reach = float(np.quantile(np.abs(residuals), 0.99)) or 1
    counts, edges = np.histogram(np.clip(residuals, -reach, reach), 31, (-reach, reach))
    errors = histogram(
        edges.tolist(), (counts / len(actual)).tolist(), "actual − predicted", height=TALL + 17
    )
    others = ", ".join(
        f"{name} {shown(holdout.score(metric), 'count')}"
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
    depths = range(1, len(facts.ndcg[0]) + 1)
    ndcg = dict(zip(("this model", "a random order"), facts.ndcg, strict=True))
    grades = dict(zip(("this model", "the best order"), facts.grades, strict=True))
    over = f"The mean of {count(facts.queries, 'query', 'queries')}."

    def chart(title: str, across: str, series: dict[str, tuple[float, ...]], up: str) -> Markup:
        x = Axis.over(depths, across, "count")
        return card(
            title, responsive(lambda width: curves(x, depths, series, up, width=width).svg(title)), over
        )

    return [
        chart("NDCG by depth", "depth", ndcg, "NDCG"),
        chart("Relevance by position", "position", grades, "grade"),
    ]
