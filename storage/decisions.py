"""Decisions made by hand. Each is logged, in the same atomic step that carries it out."""

from typing import Literal

from regrow.errors import RegrowError
from regrow.files import remove
from regrow.storage.ledger import Decision, LostRegistryError, editing_ledger, version_numbers
from regrow.storage.project import Project


def promote(project: Project, version: str, reason: str) -> Decision:
    """If the registry is lost, this rebuilds it."""
    try:
        return _promote(project, version, reason)
    except LostRegistryError:
        if not version_numbers(project):
            raise
    from regrow.storage.recovery import rebuild_ledger

    with project.lock("registry"):
        return rebuild_ledger(project, version, reason)


def _promote(project: Project, version: str, reason: str) -> Decision:
    with editing_ledger(project) as ledger:
        version = ledger.entry(version).version
        if version == ledger.champion:
            raise RegrowError(f"{version} is already the champion.")
        _require_whole(project, version)
        # Approving what the gate passed sets no new mark, or small losses could add up one approval at a time.
        ledger.crown(version, outright=not ledger.entry(version).waiting or ledger.entry(version).outright)
        return ledger.log("promoted", version, reason, "hand")


def roll_back(project: Project, reason: str) -> Decision:
    with editing_ledger(project) as ledger:
        dropped, target = ledger.entry().version, ledger.rollback_target
        if target is None:
            raise RegrowError(
                f"{dropped} has no earlier champion to return to. `regrow promote` takes any version."
            )
        _require_whole(project, target)
        ledger.champion = ledger.anchor = ledger.earlier_champions.pop()
        ledger.rolled_back.append(dropped)
        return ledger.log("rolled back", dropped, reason, "hand")


def set_pinned(project: Project, pinned: bool, reason: str) -> Decision:
    with editing_ledger(project) as ledger:
        ledger.pinned = pinned
        return ledger.log("pinned" if pinned else "unpinned", ledger.entry().version, reason, "hand")


def prune(project: Project, keep: int, reason: str, by: Literal["hand", "retention"] = "hand") -> list[str]:
    """Remove all but the newest `keep` versions and those that a rollback or the gate still needs."""
    with editing_ledger(project) as ledger:
        there = [entry for entry in ledger.versions if not entry.pruned]
        waiting = [entry.version for entry in there if entry.waiting][-1:]
        needed = {ledger.champion, ledger.rollback_target, ledger.anchor, *ledger.rolled_back, *waiting}
        old = [entry for entry in there[: max(len(there) - keep, 0)] if entry.version not in needed]
        for entry in old:
            entry.pruned = True
            ledger.log("pruned", entry.version, reason, by)
        gone = [entry.version for entry in ledger.versions if entry.pruned]
        ledger.earlier_champions = [version for version in ledger.earlier_champions if version not in gone]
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
