"""What the gate is told and what it answers. Free of heavy imports: the spec and the registry hold these."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Decision = Literal["promoted", "rejected", "undecided"]


class GateSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """[gate] in regrow.toml."""

    tolerance: Annotated[float, Meta(ge=0, le=1)] = 0.02
    """How much worse a challenger may be, as a share of the champion's shortfall from a perfect score."""
    promotion: Literal["automatic", "manual"] = "automatic"
    min_rows: Annotated[int, Meta(ge=1)] = 20
    """The fewest holdout rows (of the rarer class; for ranking, queries) that can unseat a champion."""
    check_labels: bool = True
    """Whether labels that look broken hold a challenger back."""


class Score(Struct, frozen=True):
    """A figure with its 95% interval; None where the rows cannot give one."""

    value: float | None
    low: float | None = None
    high: float | None = None


class Comparison(Struct, frozen=True):
    """The challenger against one rival, on the same rows."""

    rival: str
    """A version, or "constant"."""
    rival_score: float | None
    challenger_score: float | None
    gain: Score
    """How much better the challenger is, in the metric's units: positive is better, whatever the metric."""


class Verdict(Struct, frozen=True):
    decision: Decision
    reason: str
    outright: bool = False
    """The challenger won beyond doubt, so later ones must also hold up against it."""
    alert: str | None = None
    comparisons: tuple[Comparison, ...] = ()
