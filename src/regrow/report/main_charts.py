"""The few charts that say most about a version."""

from markupsafe import Markup

from regrow.report.frame import standalone
from regrow.report.sections.training import loss_by_trial
from regrow.report.svg.charts import bars, intervals
from regrow.report.svg.plot import WIDTH
from regrow.report.wording import metric_title, rival_name
from regrow.score.bundle import Bundle
from regrow.score.documents import Evaluation


def main_charts(bundle: Bundle) -> dict[str, str]:
    """Titles and SVG documents. An adopted version has none."""
    if (evaluation := bundle.evaluation) is None:
        return {}
    gains = {one.column: one.gain for one in evaluation.learning.importances[:10]}
    charts = {
        "Score beside the baselines": scores(evaluation, bundle.version),
        "Share of the gain, by column": bars(gains, "Share of the gain", "share"),
        "Loss by trial": loss_by_trial(evaluation, bundle.trials),
    }
    return {title: standalone(chart) for title, chart in charts.items() if chart}


def scores(evaluation: Evaluation, version: str, width: int = WIDTH) -> Markup:
    rivals = {rival_name(name): score for name, score in reversed(evaluation.baselines.items())}
    title = metric_title(evaluation.metric, evaluation.higher_is_better)
    return intervals({version: evaluation.score, **rivals}, title, main=version, width=width)
