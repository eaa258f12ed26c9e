"""Rebuilding a lost registry from the versions' folders."""

import logging
from contextlib import suppress

from regrow.clock import now
from regrow.score.bundle import Bundle, DamagedVersionError
from regrow.storage.project import Project
from regrow.storage.registry.state import Decision, Entry, RegistryState, save_registry
from regrow.storage.registry.versions import trained_entry

log = logging.getLogger(__name__)


def rebuild_registry(project: Project, champion: str, reason: str) -> Decision:
    """The folders hold the gate's verdicts but no manual decisions, so the user names the champion."""
    numbers = range(1, max(project.version_numbers()) + 1)
    registry = RegistryState(versions=[_entry(project, f"v{number}") for number in numbers])
    registry.decisions = [
        Decision(entry.created, entry.decision, entry.version, entry.reason, "gate", entry.code)
        for entry in registry.kept_versions
    ]
    chosen = registry.entry(champion)
    Bundle(project.versions / chosen.version)  # opening it verifies the checksums
    registry.make_champion(chosen.version, outright=True)
    # Choosing an older version is a rollback of the later ones, which the next retrain must not undo.
    later = registry.versions[registry.versions.index(chosen) + 1 :]
    registry.rolled_back = [entry.version for entry in later if entry.decision == "promoted"]
    reason = reason or "The registry was rebuilt."
    decision = registry.log("promoted", chosen.version, reason, "hand", "registry_rebuilt")
    with suppress(FileNotFoundError):
        project.registry_path.replace(project.registry_path.with_suffix(".damaged.json"))
    save_registry(project, registry)
    log.warning("The registry is rebuilt from the versions. If the champion was pinned, pin it again.")
    return decision


def _entry(project: Project, version: str) -> Entry:
    if not (project.versions / version).exists():
        return Entry(version, now(), "pruned", "Its folder is gone.", pruned=True)
    try:
        bundle = Bundle(project.versions / version)
    except DamagedVersionError:
        return Entry(version, now(), "undecided", "Its folder is damaged.")
    if bundle.evaluation is None:
        return Entry(version, bundle.manifest.created, "adopted", f"From {bundle.lineage.adopted_from}.")
    return trained_entry(version, bundle.manifest.created, bundle.evaluation, bundle.lineage)
