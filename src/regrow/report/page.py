"""The report of a version, and the report of a data file."""

from pathlib import Path

import msgspec
from markupsafe import Markup

from regrow.figures import count
from regrow.report.html.blocks import card, grid, sentence
from regrow.report.html.document import render_document, standalone
from regrow.report.html.markup import joined, tag
from regrow.report.sections.data import data_charts, data_lead
from regrow.report.sections.features import features_section
from regrow.report.sections.overview import overview, score_chart
from regrow.report.sections.records import checks_section, history_section, lineage_section
from regrow.report.sections.result import result_section
from regrow.report.sections.segments import segments_section
from regrow.report.sections.training import loss_by_trial, training_section
from regrow.report.standing import Standing
from regrow.report.stats.fact_types import DataFacts, ReportFacts, Studies
from regrow.report.stats.holdout import HoldoutPredictions
from regrow.report.svg.charts import bars
from regrow.report.svg.tree_graph import tree_chart
from regrow.report.tree import read_tree
from regrow.report.wording import class_name, utc_time
from regrow.score.bundle import Bundle
from regrow.tables.kinds import Task

_SPLITS_DRAWN = 9


def render_page(bundle: Bundle, status: Standing, studies: Studies | None = None) -> str:
    evaluation, schema, holdout = bundle.evaluation, bundle.metadata.schema, HoldoutPredictions.of(bundle)
    saved = bundle.files.get("report.json")
    facts = msgspec.json.decode(saved, type=ReportFacts) if saved else None
    explanation = facts.explanation if facts else None
    sections = {
        "Result": evaluation and result_section(evaluation, holdout, facts, weighted=bool(schema.weight)),
        "Segments": evaluation and segments_section(evaluation, bundle.version),
        "Features": features_section(bundle, explanation, studies),
        "Training": evaluation and training_section(evaluation, bundle.trials, studies),
        "Data": facts and [tag("p.lead", data_lead(facts.data)), data_charts(facts.data, schema.target.task)],
        "One tree": _tree_section(bundle),
        "Data checks": evaluation and checks_section(evaluation),
        "Lineage": lineage_section(bundle),
        "History": history_section(bundle.version, status),
    }
    top = overview(bundle, status, holdout, explanation)
    return render_document(f"{Path(status.project).name} {bundle.version}", _purpose(bundle), top, sections)


def render_data_page(source: str, facts: DataFacts, task: Task | None, notes: list[str]) -> str:
    remarks = card("Notes", notes and tag("ul", (tag("li", sentence(note)) for note in notes)), size="whole")
    top = tag("div.alone", grid(remarks), data_charts(facts, task, most=24))
    return render_document(source, data_lead(facts), top, {})


def _tree_section(bundle: Bundle) -> Markup:
    tree = read_tree(bundle, most_splits=_SPLITS_DRAWN)
    how = (
        "Each leaf shows how far it moves the raw score from the tree's average. "
        f"For a whole tree: `regrow report {bundle.version} --tree 1 -o tree.png`."
    )
    return grid(card(tree.description, tag("div.scroll", tree_chart(tree)), sentence(how), size="whole"))


def _purpose(bundle: Bundle) -> Markup:
    target = bundle.metadata.schema.target
    name, columns = tag("b", target.name), count(len(bundle.metadata.preprocessing.encoder.inputs), "column")
    if target.task == "binary":
        is_a_condition = target.expression and target.classes[1] is True
        what = ["Predicts whether ", name, "" if is_a_condition else f" is “{class_name(target.classes[1])}”"]
    elif target.task == "ranking":
        what = ["Ranks rows by ", name]
    else:
        what = ["Predicts ", name, f" ({len(target.classes):,} classes)" * bool(target.classes)]
    made = f"{'Trained' if bundle.evaluation else 'Adopted'} {utc_time(bundle.manifest.created)}"
    return joined(what, f", from {columns}. {made}.")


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
