"""What a retrain answers, and how to tell without Prefect that there is nothing to do."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from regrow.errors import RegrowError
from regrow.learn.verdicts import Score
from regrow.storage.incoming import Receipt
from regrow.storage.intake import Intake
from regrow.storage.ledger import read_ledger
from regrow.storage.project import Project
from regrow.storage.registry import load_model
from regrow.storage.snapshot import Snapshot, take_snapshot

if TYPE_CHECKING:
    from regrow.score.model import Model


class Run(Struct, frozen=True, kw_only=True):
    """A skipped run describes the champion."""

    version: str | None
    decision: Literal["promoted", "rejected", "undecided", "skipped"]
    reason: str
    metric: str | None
    score: float | None
    interval: tuple[float | None, float | None]
    report: str | None
    champion: str | None
    project: str
    target: str
    positive: bool | int | float | str | None = None
    holdout: str | None = None
    baselines: dict[str, float | None] = {}
    top_features: dict[str, float] = {}
    """Each one's share of the model's gain."""
    library: str | None = None
    ingested: tuple[Receipt, ...] = ()
    worries: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def model(self) -> "Model":
        """This run's version, promoted or not."""
        return load_model(Project(self.project), self.version)


def describe(project: Project, version: str | None, **details: object) -> Run:
    """A run's answer, from what the registry says about a version; `details` add to that or replace it."""
    ledger, target = read_ledger(project), project.schema.target
    entry = ledger.entry(version) if version else None
    score = (entry and entry.score) or Score(None)
    paths = {"report": project.report_path, "library": project.library_path}
    known = {
        "version": version,
        "decision": entry and entry.decision,
        "reason": entry and entry.reason,
        "metric": entry.metric if entry else project.spec.metric,
        "score": score.value,
        "interval": (score.low, score.high),
        "champion": ledger.champion,
        "project": str(project.folder),
        "target": target.name,
        "positive": target.classes[-1] if target.task == "binary" else None,
        **{
            name: str(path(version)) if version and path(version).exists() else None
            for name, path in paths.items()
        },
    }
    return Run(**known | details)  # type: ignore[arg-type]


def skipped_run(project: Project, snapshot: Snapshot, ingested: tuple[Receipt, ...] = ()) -> Run | None:
    """The answer if the last retrain had these very rows and this spec."""
    ledger = read_ledger(project)
    last = ledger.last_trained
    if last is None or (last.fingerprint, last.spec) != (snapshot.fingerprint, snapshot.name.spec):
        return None
    waiting = f" ({snapshot.unsettled:,} rows wait for label_delay)" if snapshot.unsettled else ""
    reason = f"Nothing is new since {last.version}{waiting}; --force retrains anyway."
    notes = tuple(note for receipt in ingested for note in receipt.notes)
    return describe(
        project, ledger.champion, decision="skipped", reason=reason, ingested=ingested, notes=notes
    )


def skip_early(project: Project, file: Path | None) -> Run | None:
    """`skipped_run`, if no source has anything to ingest either."""
    intake = Intake(project)
    if read_ledger(project).last_trained is None:
        return None
    if not all(intake.is_stored(path) for path in [*intake.waiting_files(), *([file] if file else [])]):
        return None
    with suppress(RegrowError):  # the flow retries a database that is down, and reports what is wrong
        if not any(len(intake.read(name).news) for name in project.spec.databases):
            return skipped_run(project, take_snapshot(project))
    return None
