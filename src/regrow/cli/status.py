"""regrow status: a project at a glance."""

from typing import TYPE_CHECKING

from regrow.cli.command import Answer, command
from regrow.cli.terminal import columns, facts, suggested
from regrow.clock import show_span
from regrow.figures import shown_score
from regrow.storage.project import Project

if TYPE_CHECKING:
    from regrow.pipeline.status import Status

_RECENT = 8
_VERSIONS = "Versions (* is the champion; each was evaluated on its own holdout)"


@command("regrow status", "regrow status --project churn --json")
def status(project: Project) -> Answer:
    """Show the champion, rows, versions, decisions and alerts."""
    from regrow.pipeline.status import read_status

    found = read_status(project)
    return Answer(found, _status_lines(project, found))


def _champion(project: Project, status: Status) -> str:
    if not status.champion:
        return "none yet" if status.retraining else f"none yet: run {suggested(project.folder, 'train')}"
    score = (
        ""
        if status.score is None
        else f", {status.metric} {shown_score(status.score, status.interval, status.period)}"
    )
    return f"{status.champion}{' (pinned)' * status.pinned}{score}, {show_span(status.age_seconds or 0)} old"


def _status_lines(project: Project, status: Status) -> list[str]:
    overview = {
        "champion": _champion(project, status),
        "waiting": status.waiting
        and f"{status.waiting} passed the gate: {suggested(project.folder, f'promote {status.waiting}')}",
        "rollback to": status.rollback_target,
        "rows": f"{status.rows:,} ({status.labelled:,} labelled), {status.quarantined:,} in quarantine",
        "batches": status.last_stored
        and f"{status.batches:,}, the last on {status.last_stored.astimezone():%Y-%m-%d %H:%M}",
        "sources": ", ".join(status.sources),
        "schedule": status.schedule
        and ", ".join(f'{flow} "{line}"' for flow, line in status.schedule.items())
        + f" ({status.time_zone}), while `regrow serve` runs",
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
            f"{decision.at.astimezone():%Y-%m-%d %H:%M}",
            decision.version,
            decision.action + " by hand" * (decision.by == "hand"),
            decision.reason,
        )
        for decision in status.decisions
        if decision.by != "retention"
    ]
    return [
        *(f"Alert: {alert}" for alert in status.alerts),
        *facts(overview, indent=""),
        *(["", _VERSIONS, *columns(versions, "  ")] if versions else []),
        *(["", "Decisions", *columns(decisions[-_RECENT:], "  ")] if decisions else []),
    ]
