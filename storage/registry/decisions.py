"""Decisions made by hand. Each is logged, in the same atomic step that carries it out."""

from typing import Literal

from regrow.errors import RegrowError
from regrow.storage.project import Project
from regrow.storage.registry.state import Decision, LostRegistryError, editing_registry, version_numbers
from regrow.system.files import remove


def promote(project: Project, version: str, reason: str) -> Decision:
    """If the registry is lost, this rebuilds it."""
    try:
        return _promote(project, version, reason)
    except LostRegistryError:
        if not version_numbers(project):
            raise
    from regrow.storage.registry.recovery import rebuild_registry

    with project.lock("registry"):
        return rebuild_registry(project, version, reason)


def _promote(project: Project, version: str, reason: str) -> Decision:
    with editing_registry(project) as registry:
        version = registry.entry(version).version
        if version == registry.champion:
            raise RegrowError(f"{version} is already the champion.")
        _require_whole(project, version)
        # Approving what the gate passed sets no new mark, or small losses could add up one approval at a time.
        registry.crown(
            version, outright=not registry.entry(version).waiting or registry.entry(version).outright
        )
        return registry.log("promoted", version, reason, "hand")


def roll_back(project: Project, reason: str) -> Decision:
    with editing_registry(project) as registry:
        dropped, target = registry.entry().version, registry.rollback_target
        if target is None:
            raise RegrowError(
                f"{dropped} has no earlier champion to return to. `regrow promote` takes any version."
            )
        _require_whole(project, target)
        registry.champion = registry.anchor = registry.earlier_champions.pop()
        registry.rolled_back.append(dropped)
        return registry.log("rolled back", dropped, reason, "hand")


def set_pinned(project: Project, pinned: bool, reason: str) -> Decision:
    with editing_registry(project) as registry:
        registry.pinned = pinned
        return registry.log("pinned" if pinned else "unpinned", registry.entry().version, reason, "hand")


def prune(project: Project, keep: int, reason: str, by: Literal["hand", "retention"] = "hand") -> list[str]:
    """Remove all but the newest `keep` versions and those that a rollback or the gate still needs."""
    with editing_registry(project) as registry:
        there = [entry for entry in registry.versions if not entry.pruned]
        waiting = [entry.version for entry in there if entry.waiting][-1:]
        needed = {
            registry.champion,
            registry.rollback_target,
            registry.anchor,
            *registry.rolled_back,
            *waiting,
        }
        old = [entry for entry in there[: max(len(there) - keep, 0)] if entry.version not in needed]
        for entry in old:
            entry.pruned = True
            registry.log("pruned", entry.version, reason, by)
        gone = [entry.version for entry in registry.versions if entry.pruned]
        registry.earlier_champions = [
            version for version in registry.earlier_champions if version not in gone
        ]
    for version in gone:  # only now, so that a kill leaves spare folders and never a version without one
        for path in (
            project.versions / version,
            project.library_path(version),
            *project.reports.glob(f"{version}.*"),
        ):
            remove(path)
    return [entry.version for entry in old]


def _require_whole(project: Project, version: str) -> None:
    from regrow.score.bundle import Bundle

    Bundle(project.versions / version)
