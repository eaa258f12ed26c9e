"""Rebuilding a lost registry from the versions' folders."""

import logging
from contextlib import suppress

from regrow.clock import now
from regrow.score.bundle import Bundle, DamagedVersionError
from regrow.storage.project import Project
from regrow.storage.registry.state import Decision, Entry, RegistryState, save_registry, version_numbers

log = logging.getLogger(__name__)


def rebuild_registry(project: Project, champion: str, reason: str) -> Decision:
    """The folders know the gate's verdicts, but no decision by hand. So a person names the champion, and
    there is no earlier one to roll back to."""
    numbers = version_numbers(project)
    registry = RegistryState(
        versions=[
            _entry(project, f"v{number}")
            if number in numbers
            else Entry(f"v{number}", now(), "pruned", "Its folder is gone.", pruned=True)
            for number in range(1, max(numbers, default=0) + 1)
        ]
    )
    registry.decisions = [
        Decision(entry.created, entry.decision, entry.version, entry.reason, "gate")
        for entry in registry.versions
        if not entry.pruned
    ]
    chosen = registry.entry(champion)
    Bundle(project.versions / chosen.version)  # it must be whole
    registry.crown(chosen.version, outright=True)
    # Choosing an older version over these is a rollback, which the next retrain must not undo.
    later = registry.versions[registry.versions.index(chosen) + 1 :]
    registry.rolled_back = [entry.version for entry in later if entry.decision == "promoted"]
    decision = registry.log("promoted", chosen.version, reason or "The registry was rebuilt.", "hand")
    with suppress(FileNotFoundError):
        project.registry_path.replace(project.registry_path.with_suffix(".damaged.json"))
    save_registry(project, registry)
    log.warning("The registry is rebuilt from the versions. If the champion was pinned, pin it again.")
    return decision


def _entry(project: Project, version: str) -> Entry:
    try:
        bundle = Bundle(project.versions / version)
    except DamagedVersionError:
        return Entry(version, now(), "undecided", "Its folder is damaged.")
    evaluation, lineage, created = bundle.evaluation, bundle.lineage, bundle.manifest.created
    if evaluation is None:
        return Entry(version, created, "adopted", f"From {lineage.adopted_from}.")
    return Entry(
        version,
        created,
        evaluation.verdict.decision,
        evaluation.verdict.reason,
        metric=evaluation.metric,
        score=evaluation.score,
        fingerprint=lineage.fingerprint,
        spec=lineage.snapshot.spec if lineage.snapshot else None,
        outright=evaluation.verdict.outright,
    )
