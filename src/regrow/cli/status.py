"""status."""

from typing import TYPE_CHECKING

from regrow.checks.figures import shown_score
from regrow.cli.common import Answer, columns, command
from regrow.cli.root import cli
from regrow.clock import show_span
from regrow.storage.project import Project

if TYPE_CHECKING:
    from regrow.storage.status import Status

_RECENT = 8


@command(cli)
def status(project: Project) -> Answer:
    """Show the champion, rows, versions, decisions and alerts."""
    from regrow.storage.status import read_status

    found = read_status(project)
    return Answer(found, _status_lines(found))


def _status_lines(status: "Status") -> list[str]:
    champion = "none yet"
    if status.champion:
        score = (
            f", {status.metric} {shown_score(status.score, status.interval)}"
            if status.score is not None
            else ""
        )
        champion = (
            f"{status.champion}{' (pinned)' * status.pinned}{score}, {show_span(status.age_seconds or 0)} old"
        )
    facts = {
        "champion": champion,
        "waiting": status.waiting and f"{status.waiting} passed the gate: `regrow promote {status.waiting}`",
        "rollback to": status.rollback_target,
        "rows": f"{status.rows:,} ({status.labelled:,} labelled), {status.quarantined:,} in quarantine",
        "batches": status.last_stored
        and f"{status.batches:,}, the last on {status.last_stored.astimezone():%Y-%m-%d %H:%M}",
        "now": "a retrain is running" * status.retraining,
    }
    versions = [
        (
            entry.version + " *" * (entry.version == status.champion),
            entry.decision,
            entry.metric,
            entry.score and shown_score(entry.score.value),
        )
        for entry in status.versions[-_RECENT:]
    ]
    decisions = [
        (
            f"{made.at.astimezone():%Y-%m-%d %H:%M}",
            made.version,
            made.action + " by hand" * (made.by == "hand"),
            made.reason,
        )
        for made in status.decisions
        if made.by != "retention"
    ]
    return [
        *(f"Alert: {alert}" for alert in status.alerts),
        *columns((name, fact) for name, fact in facts.items() if fact),
        *(["", "Versions", *columns(versions, "  ")] if versions else []),
        *(["", "Decisions", *columns(decisions[-_RECENT:], "  ")] if decisions else []),
    ]
