"""monitor and backtest."""

from typing import TYPE_CHECKING

from regrow.checks.figures import count
from regrow.cli.common import Answer, columns, command
from regrow.cli.root import cli
from regrow.cli.summary import shown_score
from regrow.clock import show_span
from regrow.storage.project import Project

if TYPE_CHECKING:
    from regrow.monitor.findings import Age, Findings, LiveAccuracy, RowsDrift

_MOST_LISTED = 20


@command(cli)
def monitor(project: Project) -> Answer:
    """Look for drift, falling live accuracy, and stale data or models."""
    from regrow.storage import monitoring

    findings = monitoring.monitor(project)
    return Answer(findings, _finding_lines(findings))


def _finding_lines(found: "Findings") -> list[str]:
    facts = {
        "champion": f"{found.version}, {_aged(found.model_age)}",
        "newest batch": found.data_age and _aged(found.data_age),
        **{f"{rows.source} rows": _drift_summary(rows) for rows in found.drift},
        "live accuracy": found.live and _accuracy_summary(found.live),
    }
    drifts = [
        (rows.source, f"{drift.distance:.2f}", drift.sentence)
        for rows in found.drift
        for drift in rows.drifted[:_MOST_LISTED]
    ]
    return [
        *([f"Alert: {alert}" for alert in found.alerts] or ["No alerts."]),
        *columns([(name, fact) for name, fact in facts.items() if fact], "  "),
        *(["", *columns([("rows", "distance", "drift"), *drifts], "  ")] if drifts else []),
        *(f"Note: {note}" for note in found.notes),
    ]


def _aged(age: "Age") -> str:
    return f"{show_span(age.seconds)} old" + (f" (stale after {show_span(age.limit)})" if age.limit else "")


def _drift_summary(rows: "RowsDrift") -> str:
    moved = sum(drift.drifted for drift in rows.columns)
    scores = "" if rows.scores is None else ", scores " + ("drifted" if rows.scores.drifted else "steady")
    return f"{moved:,} of {count(len(rows.columns), 'column')} drifted{scores}, in {count(rows.rows, 'row')}"


def _accuracy_summary(live: "LiveAccuracy") -> str:
    scorers = live.version if len(live.versions) == 1 else f"{live.versions[0]} to {live.versions[-1]}"
    ours, holdout = (
        score and shown_score(score.value, (score.low, score.high)) for score in (live.score, live.holdout)
    )
    beside = f"; {live.version}'s holdout {holdout}" if holdout else ""
    return f"{live.metric} {ours} on {count(live.rows, 'row')} scored by {scorers}{beside}"
