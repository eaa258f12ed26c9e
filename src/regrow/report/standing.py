"""The part of a project's status that a report shows."""

from datetime import datetime

from msgspec import Struct

from regrow.evaluate.verdicts import Score


class PastVersion(Struct, frozen=True):
    version: str
    created: datetime
    decision: str
    metric: str | None = None
    score: Score | None = None


class PastDecision(Struct, frozen=True):
    at: datetime
    action: str
    version: str
    reason: str
    by: str


class Standing(Struct, frozen=True, kw_only=True):
    project: str
    champion: str | None = None
    pinned: bool = False
    waiting: str | None = None
    quarantined: int = 0
    alerts: tuple[str, ...] = ()
    versions: tuple[PastVersion, ...] = ()
    decisions: tuple[PastDecision, ...] = ()
