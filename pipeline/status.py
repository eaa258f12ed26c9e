"""A project's state. It is read from small files, so it is quick and works during a retrain."""

from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from regrow.clock import now
from regrow.errors import RegrowError
from regrow.evaluate.verdicts import Score
from regrow.storage.locks import is_locked
from regrow.storage.project import Project
from regrow.storage.records import read_alerts, read_store_summary, require_store_unless_new
from regrow.storage.registry.state import Decision, Entry, read_registry

if TYPE_CHECKING:
    from regrow.spec.settings import Spec


class Status(Struct, frozen=True, kw_only=True):
    project: str
    champion: str | None
    metric: str | None
    score: float | None
    interval: tuple[float | None, float | None]
    period: str | None
    age_seconds: float | None
    pinned: bool
    rollback_target: str | None
    waiting: str | None
    """A version that passed the gate and waits for approval."""
    retraining: bool
    rows: int
    labelled: int
    quarantined: int
    batches: int
    last_stored: datetime | None
    sources: list[str]
    schedule: dict[str, str]
    """Cron lines, by flow."""
    time_zone: str | None
    versions: list[Entry]
    decisions: list[Decision]
    alerts: list[str]


def read_status(project: Project) -> Status:
    project.require_spec()
    registry = read_registry(project)
    champion = registry.entry() if registry.champion else None
    score = (champion and champion.score) or Score(None)
    alerts = [
        alert.message for each in (project, *project.stored_events()) for alert in read_alerts(each).values()
    ]
    spec, store = None, read_store_summary(project)
    try:
        spec = project.spec
        require_store_unless_new(project)
        if not store.state and project.store_path.exists():
            from regrow.storage.store.typed_rows import count_again

            store = count_again(project)
    except (RegrowError, OSError) as error:
        if not any(str(error) in alert for alert in alerts):  # a failed run may have raised the same alert
            alerts.append(str(error))
    return Status(
        project=str(project.folder),
        champion=registry.champion,
        metric=champion.metric if champion else None,
        score=score.value,
        interval=champion.interval if champion else (None, None),
        period=champion.outlook.period if champion and champion.outlook else None,
        age_seconds=(now() - champion.created).total_seconds() if champion else None,
        pinned=registry.pinned,
        rollback_target=registry.rollback_target,
        waiting=registry.waiting,
        retraining=is_locked(project.lock_path("retrain")),
        rows=store.rows,
        labelled=store.labelled,
        quarantined=store.quarantined,
        batches=store.batches,
        last_stored=store.last_stored,
        sources=source_names(spec) if spec else [],
        schedule=spec.schedule.cron_lines() if spec else {},
        time_zone=spec.schedule.time_zone if spec else None,
        versions=registry.kept_versions,
        decisions=registry.decisions,
        alerts=alerts,
    )


def source_names(spec: Spec) -> list[str]:
    """Where a retrain looks for new rows."""
    events = [table.source for table in spec.events.values() if table.source]
    return [*spec.sources, *(f"database {name}" for name in spec.own_databases), *events]
