"""Manual decisions. Each one is logged in the same atomic step that carries it out."""

from contextlib import suppress

from regrow.errors import RegrowError
from regrow.storage.project import Project
from regrow.storage.records import set_alert
from regrow.storage.registry.state import (
    Decider,
    Decision,
    LostRegistryError,
    editing_registry,
)
from regrow.system.files import remove


def promote(project: Project, version: str, reason: str) -> Decision:
    """Make a version the champion. If the registry is lost, this rebuilds it."""
    try:
        with editing_registry(project) as registry:
            entry = registry.entry(version)
            if entry.version == registry.champion:
                raise RegrowError(f"{entry.version} is already the champion.")
            _require_undamaged(project, entry.version)
            code = "approved" if entry.waiting else None
            # Approving a waiting version moves the anchor only if the gate would have moved it.
            # Otherwise small losses could add up, one approval at a time.
            registry.make_champion(entry.version, outright=entry.outright or not entry.waiting)
            decision = registry.log("promoted", entry.version, reason, "hand", code)
        if entry is registry.last_trained:  # The user has accepted the rows that held it back.
            with suppress(OSError):
                set_alert(project, "labels", None)
                project.spoilt_path.unlink(missing_ok=True)
        return decision
    except LostRegistryError:
        if not project.version_numbers():
            raise
    from regrow.pipeline.versions.recovery import rebuild_registry

    with project.lock("registry"):
        return rebuild_registry(project, version, reason)


def roll_back(project: Project, reason: str) -> Decision:
    with editing_registry(project) as registry:
        champion, target = registry.entry().version, registry.rollback_target
        if target is None:
            raise RegrowError(
                f"{champion} has no earlier champion to return to. `regrow promote` takes any version."
            )
        _require_undamaged(project, target)
        registry.champion = registry.anchor = registry.earlier_champions.pop()
        registry.rolled_back.append(champion)
        return registry.log("rolled back", champion, reason, "hand")


def set_pinned(project: Project, pinned: bool, reason: str) -> Decision:
    with editing_registry(project) as registry:
        registry.pinned = pinned
        return registry.log("pinned" if pinned else "unpinned", registry.entry().version, reason, "hand")


def prune(project: Project, keep: int, reason: str, by: Decider = "hand") -> list[str]:
    """Delete all versions except the newest `keep` and those that a rollback or the gate still needs."""
    with editing_registry(project) as registry:
        needed = {registry.champion, registry.rollback_target, registry.anchor, registry.waiting}
        needed.update(registry.rolled_back)
        kept = registry.kept_versions
        old = [entry for entry in kept[: max(len(kept) - keep, 0)] if entry.version not in needed]
        for entry in old:
            entry.pruned = True
            registry.log("pruned", entry.version, reason, by)
        pruned = [entry.version for entry in registry.versions if entry.pruned]
        registry.earlier_champions = [name for name in registry.earlier_champions if name not in pruned]
    # Files go last. A kill then leaves spare folders, and never a listed version without its folder.
    for version in pruned:
        remove(project.versions / version)
        for path in (project.library_path(version), *project.reports.glob(f"{version}.*")):
            remove(path)
    return [entry.version for entry in old]


def _require_undamaged(project: Project, version: str) -> None:
    from regrow.score.bundle import Bundle

    Bundle(project.versions / version)  # opening it verifies the checksums
