"""Making a trained model a version, and the champion if the gate and the user's rules allow."""

import logging
from collections.abc import Mapping
from importlib.metadata import version as installed

import numpy as np
from msgspec import structs

from regrow.clock import now
from regrow.learn.verdicts import Verdict
from regrow.score.documents import Evaluation, Lineage
from regrow.storage.ledger import Entry, Ledger, editing_ledger
from regrow.storage.project import Project
from regrow.storage.records import set_alert
from regrow.storage.registry import add_version
from regrow.storage.snapshot import Snapshot

log = logging.getLogger(__name__)


def lineage_of(snapshot: Snapshot, learned: np.ndarray, rival: str | None) -> Lineage:
    times = snapshot.examples.times
    return Lineage(
        snapshot=snapshot.name,
        fingerprint=snapshot.fingerprint,
        first_time=None if times is None else float(times[learned].min()),
        last_time=None if times is None else float(times[learned].max()),
        rival=rival,
        libraries={name: installed(name) for name in ("regrow", "lightgbm")},
    )


def register(
    project: Project,
    snapshot: Snapshot,
    lineage: Lineage,
    evaluation: Evaluation,
    files: Mapping[str, object],
) -> Entry:
    with editing_ledger(project) as ledger:
        verdict = evaluation.verdict
        held = verdict.decision == "promoted" and _hold(project, ledger, verdict, lineage.rival)
        if held:
            verdict = structs.replace(verdict, decision="undecided", reason=held)
        documents = {"lineage.json": lineage, "metrics.json": structs.replace(evaluation, verdict=verdict)}
        version = add_version(project, ledger, {**files, **documents, "regrow.toml": project.spec_text})
        if verdict.decision == "promoted":
            ledger.crown(version, outright=verdict.outright)
        entry = Entry(
            version,
            now(),
            verdict.decision,
            verdict.reason,
            metric=evaluation.metric,
            score=evaluation.score,
            fingerprint=snapshot.fingerprint,
            spec=snapshot.name.spec,
            retracted=snapshot.retracted,
            outright=verdict.outright,
            waiting=bool(held),
        )
        ledger.versions.append(entry)
        ledger.log(verdict.decision, version, verdict.reason, "gate")
    set_alert(project, "labels", verdict.alert)
    return entry


def _hold(project: Project, ledger: Ledger, verdict: Verdict, rival: str | None) -> str | None:
    """Why a model that passed the gate has to wait, as one sentence."""
    if ledger.champion != rival:
        why = f"{ledger.champion} became the champion meanwhile"
    elif ledger.pinned:
        why = f"{ledger.champion} is pinned"
    elif project.spec.gate.promotion == "manual":
        why = "promotion is manual"
    else:
        return None
    return (
        f"{verdict.reason.rstrip('.')}, but {why}, so it waits for `regrow promote {ledger.next_version()}`."
    )
