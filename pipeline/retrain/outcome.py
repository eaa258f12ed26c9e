"""What a retrain answers, and how to tell without Prefect that there is nothing to do."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from regrow.errors import RegrowError
from regrow.evaluate.verdicts import Score, SegmentScore
from regrow.figures import count, figure, percent, shown_score
from regrow.notebook import facts_table
from regrow.pipeline import result_tables
from regrow.pipeline.ingest.intake import Intake
from regrow.pipeline.ingest.new_rows import Receipt
from regrow.pipeline.status import source_names
from regrow.report.standing import score_warnings
from regrow.report.wording import reference_name
from regrow.spec.left_out import in_a_line, left_out
from regrow.storage.project import Project
from regrow.storage.registry.state import read_registry
from regrow.storage.registry.versions import load_model, open_version
from regrow.storage.store.database import ROW_BITS
from regrow.storage.store.snapshot import Snapshot, take_snapshot
from regrow.storage.store.typed_rows import opened_typed

if TYPE_CHECKING:
    import pandas as pd

    from regrow.pipeline.retrain.results import Registered
    from regrow.score.model import Model

_TOP_FEATURES = 5


class Run(Struct, frozen=True, kw_only=True):
    """A skipped run describes the champion."""

    version: str | None
    decision: Literal["promoted", "rejected", "undecided", "skipped"]
    reason: str
    code: str | None = None
    """The reason, for programs. docs/gate.md lists the codes."""
    metric: str | None
    score: float | None
    interval: tuple[float | None, float | None]
    """The range for the next period or, if there is no `period`, the 95% interval of the score."""
    period: str | None = None
    report: str | None
    champion: str | None
    project: str
    target: str
    positive: bool | int | float | str | None = None
    holdout: str | None = None
    baselines: dict[str, float | None] = {}
    threshold: float | None = None
    flagged: int | None = None
    """How many of the `holdout_rows` are at or above the threshold."""
    holdout_rows: int | None = None
    segments: tuple[SegmentScore, ...] = ()
    top_features: dict[str, float] = {}
    """Each one's share of the model's gain."""
    left_out: dict[str, str] = {}
    """Why the model does not learn from each of these columns."""
    library: str | None = None
    ingested: tuple[Receipt, ...] = ()
    worries: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def model(self) -> Model:
        """This run's version, promoted or not."""
        return load_model(Project(self.project), self.version)

    @property
    def trials(self) -> pd.DataFrame:
        return result_tables.trials(Project(self.project), self.version).to_pandas()

    @property
    def importances(self) -> pd.DataFrame:
        return result_tables.importances(Project(self.project), self.version).to_pandas()

    @property
    def out_of_fold(self) -> pd.DataFrame:
        return result_tables.out_of_fold(Project(self.project), self.version).to_pandas()

    def facts(self) -> dict[str, str | None]:
        """What a summary of the run shows."""
        positive = "" if self.positive is None else f", positive class {self.positive!r}"
        baselines = [f"{reference_name(name)} {shown_score(score)}" for name, score in self.baselines.items()]
        shares = ", ".join(f"{name} {share:.0%}" for name, share in self.top_features.items())
        rows = f" on {self.holdout}" if self.holdout else ""
        return {
            "target": self.target + positive,
            self.metric or "score": shown_score(self.score, self.interval, self.period) + rows,
            "threshold": self._flags(),
            "baselines": ", ".join(baselines),
            "top features": shares and f"{shares}, by gain",
            "left out": in_a_line(self.left_out),
            "champion": self.champion or f"none yet; `regrow promote {self.version}` takes this one anyway",
        }

    def _flags(self) -> str | None:
        if self.threshold is None or self.flagged is None or not self.holdout_rows:
            return None
        share = percent(self.flagged / self.holdout_rows)
        return f"{figure(self.threshold, 2)}, which flags {self.flagged:,} of the holdout rows ({share})"

    def __repr__(self) -> str:
        return f"<regrow run: {self.version} {self.decision}. {self.reason}>"

    def _repr_html_(self) -> str:
        remarks = {"check": " ".join(self.worries), "notes": " ".join(self.notes), "report": self.report}
        return facts_table(f"{self.version} {self.decision}", {"why": self.reason, **self.facts(), **remarks})


def describe(project: Project, version: str | None, **details: object) -> Run:
    """A run's answer, from what the registry says about a version; `details` add to that or replace it."""
    registry, target = read_registry(project), project.schema.target
    entry = registry.entry(version) if version else None
    score = (entry and entry.score) or Score(None)
    paths = {"report": project.report_path, "library": project.library_path}
    known = {
        "version": version,
        "decision": entry and entry.decision,
        "reason": entry and entry.reason,
        "code": entry and entry.code,
        "metric": entry.metric if entry else project.spec.metric,
        "score": score.value,
        "interval": entry.interval if entry else (None, None),
        "period": entry and entry.outlook and entry.outlook.period,
        "champion": registry.champion,
        "project": str(project.folder),
        "target": target.name,
        "left_out": _left_out(project, version) if version else {},
        "positive": target.classes[-1] if target.task == "binary" else None,
        **{
            name: str(path(version)) if version and path(version).exists() else None
            for name, path in paths.items()
        },
    }
    return Run(**known | details)  # type: ignore[arg-type]


def finished_run(project: Project, registered: Registered, ingested: tuple[Receipt, ...]) -> Run:
    evaluation = registered.evaluation
    top = evaluation.learning.importances[:_TOP_FEATURES]
    return describe(
        project,
        registered.version,
        holdout=f"{evaluation.holdout_rows:,} holdout rows, {evaluation.holdout}",
        baselines={name: score.value for name, score in evaluation.baselines.items()},
        threshold=None if evaluation.flagged is None else evaluation.learning.threshold,
        flagged=evaluation.flagged,
        holdout_rows=evaluation.holdout_rows,
        segments=evaluation.verdict.segments,
        top_features={importance.column: importance.gain for importance in top if importance.gain},
        ingested=ingested,
        worries=tuple(
            filter(None, [evaluation.verdict.alert, *registered.warnings, *score_warnings(evaluation)])
        ),
        notes=registered.notes,
    )


def _left_out(project: Project, version: str) -> dict[str, str]:
    with suppress(RegrowError):  # whatever needs a damaged version says so
        bundle = open_version(project, version)
        if evaluation := bundle.evaluation:
            return left_out(
                bundle.metadata.schema, evaluation.learning.selection.dropped, evaluation.unlisted
            )
    return {}


def skipped_run(project: Project, snapshot: Snapshot, ingested: tuple[Receipt, ...] = ()) -> Run | None:
    """The answer if the last retrain had these very rows and this spec."""
    registry = read_registry(project)
    last = registry.last_trained
    if last is None or (last.fingerprint, last.spec) != (snapshot.fingerprint, snapshot.name.spec):
        return None
    unlabelled, sources = sum(receipt.unlabelled for receipt in ingested), source_names(project.spec)
    details = [
        f"looked in {', '.join(sources)}" if sources else "" if ingested else "regrow.toml has no sources",
        unlabelled and f"{count(unlabelled, 'new row has', 'new rows have')} no label yet",
        snapshot.immature and f"{count(snapshot.immature, 'row waits', 'rows wait')} for label_delay",
    ]
    why = "; ".join(str(detail) for detail in details if detail)
    reason = f"Nothing is new since {last.version}{why and f' ({why})'}; --force retrains anyway."
    notes = tuple(note for receipt in ingested for note in receipt.notes)
    return describe(
        project,
        registry.champion,
        decision="skipped",
        code="nothing_new",
        reason=reason,
        ingested=ingested,
        notes=notes,
    )


def skip_early(project: Project, file: Path | None) -> Run | None:
    """`skipped_run`, without the flow. If anything looks new, it gives up before work that the flow would repeat."""
    last, intake = read_registry(project).last_trained, Intake(project)
    if last is None or last.spec != project.spec.digest() or project.spec.databases or project.spec.events:
        return None
    if not all(intake.is_stored(path) for path in [*intake.waiting_files(), *([file] if file else [])]):
        return None
    with suppress(RegrowError):  # the flow reports what is wrong
        if not _has_labels_since(project, last.created):
            return skipped_run(project, take_snapshot(project))
    return None


def _has_labels_since(project: Project, moment: datetime) -> bool:
    query = f"""
        SELECT EXISTS (FROM features JOIN batches ON batch = row_id >> {ROW_BITS}
        WHERE stored_at > ? AND NOT retracted AND NOT isnan(label))
    """
    with opened_typed(project) as database:
        return database.value(query, moment)
