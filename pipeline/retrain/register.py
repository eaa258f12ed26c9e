"""Making a trained model a version, and the champion if the gate and the user's rules allow."""

import logging
from collections.abc import Mapping
from importlib.metadata import version as installed

import numpy as np
from msgspec import structs

from regrow.clock import now
from regrow.evaluate.verdicts import Verdict
from regrow.score.documents import Evaluation, Lineage
from regrow.storage.project import Project
from regrow.storage.records import set_alert
from regrow.storage.registry.state import Entry, RegistryState, editing_registry
from regrow.storage.registry.versions import add_version
from regrow.storage.store.snapshot import Snapshot

log = logging.getLogger(__name__)


def lineage_of(snapshot: Snapshot, learned: np.ndarray, rival: str | None) -> Lineage:
    times = snapshot.dataset.times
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
    with editing_registry(project) as registry:
        verdict = evaluation.verdict
        held = verdict.decision == "promoted" and _hold(project, registry, verdict, lineage.rival)
        if held:
            verdict = structs.replace(verdict, decision="undecided", reason=held)
        documents = {"lineage.json": lineage, "metrics.json": structs.replace(evaluation, verdict=verdict)}
        version = add_version(project, registry, {**files, **documents, "regrow.toml": project.spec_text})
        if verdict.decision == "promoted":
            registry.crown(version, outright=verdict.outright)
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
        registry.versions.append(entry)
        registry.log(verdict.decision, version, verdict.reason, "gate")
    set_alert(project, "labels", verdict.alert)
    return entry


def _hold(project: Project, registry: RegistryState, verdict: Verdict, rival: str | None) -> str | None:
    """Why a model that passed the gate has to wait, as one sentence."""
    if registry.champion != rival:
        why = f"{registry.champion} became the champion meanwhile"
    elif registry.pinned:
        why = f"{registry.champion} is pinned"
    elif project.spec.gate.promotion == "manual":
        why = "promotion is manual"
    else:
        return None
    return f"{verdict.reason.rstrip('.')}, but {why}, so it waits for `regrow promote {registry.next_version()}`."
