"""The main charts of a version, for Prefect's UI."""

from regrow.report.html.document import standalone
from regrow.report.sections.overview import score_chart
from regrow.report.sections.training import loss_by_trial
from regrow.report.svg.charts import bars
from regrow.score.bundle import Bundle


def main_charts(bundle: Bundle) -> dict[str, str]:
    """Titles and SVG documents. An adopted version has none."""
    if (evaluation := bundle.evaluation) is None:
        return {}
    gains = {importance.column: importance.gain for importance in evaluation.learning.importances[:10]}
    charts = {
        "Score beside the baselines": score_chart(evaluation, bundle.version),
        "Share of the gain, by column": bars(gains, "Share of the gain", "share"),
        "Loss by trial": loss_by_trial(evaluation, bundle.trials),
    }
    return {title: standalone(chart) for title, chart in charts.items() if chart}
