"""What a look at a live model finds."""

from typing import Literal

from msgspec import Struct

from regrow.checks.drift import Drift
from regrow.evaluate.verdicts import Score

Source = Literal["ingested", "scored"]


class RowsDrift(Struct, frozen=True):
    """The latest rows from one source, against those that the champion learned from."""

    source: Source
    rows: int
    """How many were compared; of a large file, a sample."""
    columns: tuple[Drift, ...]
    """The drifted and the furthest first."""
    scores: Drift | None

    @property
    def drifted(self) -> list[Drift]:
        return [drift for drift in (self.scores, *self.columns) if drift and drift.drifted]


class LiveAccuracy(Struct, frozen=True, kw_only=True):
    """The latest logged scores whose labels have settled."""

    version: str
    """The version that gave most of them."""
    versions: tuple[str, ...]
    metric: str
    rows: int
    score: Score
    holdout: Score | None
    worse: bool


class Age(Struct, frozen=True):
    seconds: float
    limit: float | None

    @property
    def stale(self) -> bool:
        return self.limit is not None and self.seconds > self.limit


class Findings(Struct, frozen=True, kw_only=True):
    version: str
    alerts: tuple[str, ...]
    new_alerts: tuple[str, ...]
    """Those that were not standing before."""
    drifted: bool
    drift: tuple[RowsDrift, ...]
    live: LiveAccuracy | None
    data_age: Age | None
    model_age: Age
    notes: tuple[str, ...]
    """What could not be looked at, and why."""
