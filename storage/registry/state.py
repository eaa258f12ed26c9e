"""registry.json: the champion, the versions and the log of decisions, which change in one atomic step."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from regrow.clock import now
from regrow.errors import RegrowError
from regrow.evaluate.verdicts import Outlook, Score
from regrow.formats import REGISTRY_FORMAT, require_json_format
from regrow.storage.project import Project
from regrow.storage.records import UNDECODABLE, keep_reserve, write_record

Action = Literal[
    "promoted", "rejected", "undecided", "adopted", "rolled back", "pinned", "unpinned", "pruned"
]
Decider = Literal["gate", "hand", "retention"]


class LostRegistryError(RegrowError):
    """registry.json is missing or damaged."""


class Entry(Struct):
    """What the registry knows of a version without opening its folder."""

    version: str
    created: datetime
    decision: Action
    reason: str
    metric: str | None = None
    score: Score | None = None
    fingerprint: str | None = None
    spec: str | None = None
    retracted: tuple[int, ...] = ()
    """The batches that were retracted when it was trained."""
    outright: bool = False
    waiting: bool = False
    """It passed the gate, but a pin or manual promotion kept it from going live."""
    pruned: bool = False
    code: str | None = None
    """The reason code of the gate's verdict."""
    last_batch: int = 0
    """The last batch that was stored when it was trained."""
    outlook: Outlook | None = None
    constant_score: float | None = None

    @property
    def interval(self) -> tuple[float | None, float | None]:
        """The range for the next period if there is one, or else the 95% interval of the score."""
        ends = self.outlook or self.score
        return (ends.low, ends.high) if ends else (None, None)


class Decision(Struct, frozen=True):
    at: datetime
    action: Action
    version: str
    reason: str
    by: Decider
    code: str | None = None
    """The reason, for programs. None if the action says it all, or regrow 0.2.0 logged it."""


class RegistryState(Struct):
    format: int = REGISTRY_FORMAT
    champion: str | None = None
    earlier_champions: list[str] = []
    """Oldest first; a rollback returns to the last."""
    anchor: str | None = None
    """The last version that was clearly better than its champion, or that the user chose."""
    rolled_back: list[str] = []
    """Since the last promotion. A challenger has to win on rows that these did not have."""
    pinned: bool = False
    versions: list[Entry] = []
    decisions: list[Decision] = []

    @property
    def rollback_target(self) -> str | None:
        return self.earlier_champions[-1] if self.earlier_champions else None

    @property
    def kept_versions(self) -> list[Entry]:
        return [entry for entry in self.versions if not entry.pruned]

    @property
    def waiting(self) -> str | None:
        """The latest version that passed the gate and waits for approval."""
        return next((entry.version for entry in reversed(self.kept_versions) if entry.waiting), None)

    @property
    def last_trained(self) -> Entry | None:
        return next((entry for entry in reversed(self.versions) if entry.fingerprint), None)

    def next_version(self) -> str:
        return f"v{len(self.versions) + 1}"

    def entry(self, version: str | int | None = None) -> Entry:
        """A version that is still there, named as "v3" or 3; by default the champion."""
        if version is None:
            if self.champion is None:
                hint = (
                    f" {self.versions[-1].version} was not promoted: `regrow status` says why."
                    if self.versions
                    else ""
                )
                raise RegrowError(f"There is no champion yet.{hint or ' Run `regrow train` first.'}")
            version = self.champion
        name = "v" + str(version).strip().lower().removeprefix("v")
        found = next((entry for entry in self.versions if entry.version == name), None)
        if found is None or found.pruned:
            there = ", ".join(entry.version for entry in self.kept_versions[-10:]) or "none"
            raise RegrowError(
                f"Version {version!r} {'was pruned' if found else 'does not exist'}. There are: {there}."
            )
        return found

    def make_champion(self, version: str, *, outright: bool, ends_rollback: bool = True) -> None:
        if self.champion:
            self.earlier_champions.append(self.champion)
        self.earlier_champions = [earlier for earlier in self.earlier_champions if earlier != version]
        self.champion = version
        if ends_rollback:
            self.rolled_back = []
        if outright or self.anchor is None:
            self.anchor = version
        for entry in self.versions:
            entry.waiting = False

    def log(
        self, action: Action, version: str, reason: str, by: Decider, code: str | None = None
    ) -> Decision:
        self.decisions.append(Decision(now(), action, version, reason, by, code))
        return self.decisions[-1]


def read_registry(project: Project) -> RegistryState:
    path = project.registry_path
    try:
        content = path.read_bytes()
        require_json_format(content, REGISTRY_FORMAT, path)
        return msgspec.json.decode(content, type=RegistryState)
    except FileNotFoundError:
        if project.version_numbers() and not path.exists():  # a first retrain may have written both meanwhile
            raise _lost(project, "is missing") from None
        return RegistryState()
    except UNDECODABLE:
        raise _lost(project, "is damaged") from None


def _lost(project: Project, problem: str) -> LostRegistryError:
    fix = "delete it, since it has no versions to list."
    if numbers := project.version_numbers():
        fix = (
            "name the champion with `regrow promote VERSION`, which rebuilds it from the versions. The latest "
            f"are {', '.join(f'v{number}' for number in numbers[-5:])}, and each has the gate's verdict in "
            f"its metrics.json, under {project.versions}."
        )
    return LostRegistryError(f"{project.registry_path} {problem}. Restore it from a backup, or {fix}")


@contextmanager
def editing_registry(project: Project) -> Iterator[RegistryState]:
    """Yield the registry to change. It is saved only if the block raises no error."""
    project.require_spec()
    with project.lock("registry"):
        registry = read_registry(project)
        yield registry
        save_registry(project, registry)


def save_registry(project: Project, registry: RegistryState) -> None:
    """The caller holds the registry's lock."""
    write_record(project.registry_path, registry)
    keep_reserve(project.registry_path)
