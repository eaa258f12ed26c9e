"""regrow monitor and regrow backtest."""

from typing import TYPE_CHECKING, Any

import click

from regrow.cli.command import Answer, command
from regrow.cli.parameters import budget_option, output_option, threads_option
from regrow.cli.terminal import columns, facts, shown_path
from regrow.clock import show_span, show_time
from regrow.figures import count, figure, shown_score
from regrow.storage.project import Project

if TYPE_CHECKING:
    from regrow.evaluate.verdicts import Score
    from regrow.monitor.backtest import Backtest
    from regrow.monitor.findings import Age, Findings, LiveAccuracy, RowsDrift

_MAX_LISTED = 20


@command()
def monitor(project: Project) -> Answer:
    """Look for drift, falling live accuracy, and stale data or models."""
    from regrow.pipeline.monitor.champion import monitor as monitor_champion

    findings = monitor_champion(project)
    return Answer(findings, _finding_lines(findings))


def _finding_lines(found: Findings) -> list[str]:
    summary = {
        "champion": f"{found.version}, {_format_age(found.model_age)}",
        "newest batch": found.data_age and _format_age(found.data_age),
        **{f"{rows.source} rows": _drift_summary(rows) for rows in found.drift},
        "live accuracy": found.live and _accuracy_summary(found.live),
    }
    drifts = [
        (rows.source, f"{drift.distance:.2f}", drift.sentence)
        for rows in found.drift
        for drift in rows.drifted[:_MAX_LISTED]
    ]
    return [
        *([f"Alert: {alert}" for alert in found.alerts] or ["No alerts."]),
        *facts(summary),
        *(["", *columns([("rows", "distance", "drift"), *drifts], "  ")] if drifts else []),
        *(["", *columns(segments, "  ")] if (segments := found.segment_table()) else []),
        *(f"Note: {note}" for note in found.notes),
    ]


def _format_age(age: Age) -> str:
    return f"{show_span(age.seconds)} old" + (f" (stale after {show_span(age.limit)})" if age.limit else "")


def _drift_summary(rows: RowsDrift) -> str:
    moved = sum(drift.drifted for drift in rows.columns)
    scores = "" if rows.scores is None else ", scores " + ("drifted" if rows.scores.drifted else "steady")
    return f"{moved:,} of {count(len(rows.columns), 'column')} drifted{scores}, in {count(rows.rows, 'row')}"


def _accuracy_summary(live: LiveAccuracy) -> str:
    scorers = live.version if len(live.versions) == 1 else f"{live.versions[0]} to {live.versions[-1]}"
    holdout = f"; {live.version}'s holdout {_format_score(live.holdout)}" if live.holdout else ""
    if live.holdout and (outlook := live.outlook):
        holdout = f"; {live.version} was expected to score {figure(outlook.low)} to {figure(outlook.high)}"
    holdout += f"; a constant guess {shown_score(live.constant)}"
    return (
        f"{live.metric} {_format_score(live.score)} on {count(live.rows, 'row')} scored by {scorers}{holdout}"
    )


@command("regrow backtest --every 1w,4w --budget 120")
@click.option(
    "--every",
    metavar="LENGTH,...",
    multiple=True,
    help="How often to retrain [default: from the data's span].",
)
@click.option(
    "--start", metavar="DATE", help="When the first model goes live [default: after 30% of the rows]."
)
@budget_option("For all models together [default: 60].")
@threads_option
@output_option("Where the chart goes [default: .regrow/reports/backtest.html].", "PAGE")
def backtest(project: Project, every: tuple[str, ...], **options: Any) -> Answer:
    """Replay history: what would retraining weekly, monthly or never have scored?"""
    from regrow.pipeline.backtest import backtest as run_backtest

    lengths = [length.strip() for given in every for length in given.split(",")]
    result = run_backtest(project, lengths, **options)
    return Answer(result, _backtest_lines(result))


def _backtest_lines(result: Backtest) -> list[str]:
    start, end = (show_time(moment, dated=result.dated) for moment in (result.start, result.end))
    *retrained, never = result.schedules
    rows = [
        ("retrain", "retrains", result.metric, "gain over never"),
        *((row.title, row.retrains, _format_score(row.score), _format_score(row.gain)) for row in retrained),
        (never.title, 0, _format_score(never.score), None),
    ]
    return [
        f"Replayed {count(result.rows, 'row')} from {start} to {end}.",
        *columns(rows, "  "),
        result.conclusion,
        *(f"Note: {note}" for note in result.notes),
        f"Chart: {shown_path(result.report)}",
    ]


def _format_score(score: Score) -> str:
    return shown_score(score.value, (score.low, score.high))
