"""The gate's settings and its answer. It imports little, because the spec and the registry hold these."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field

Decision = Literal["promoted", "rejected", "undecided"]
ReasonCode = Literal[
    "first_model",
    "better",
    "as_good",
    "worse",
    "worse_in_a_segment",
    "no_better_than_constant",
    "too_few_rows",
    "not_measurable",
    "may_be_worse",
    "may_be_luck",
    "leak",
    "broken_labels",
    "no_new_rows",
    "rolled_back",
    "champion_changed",
    "pinned",
    "manual_promotion",
]


class Reason(NamedTuple):
    code: ReasonCode
    """For programs. docs/gate.md lists the codes."""
    text: str
    """For people."""


class GateSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """[gate] in regrow.toml."""

    tolerance: Annotated[float, Meta(ge=0, le=1)] = 0.02
    """How much worse a challenger may be, as a share of the champion's distance from a perfect score."""
    promotion: Literal["automatic", "manual"] = "automatic"
    min_rows: Annotated[int, Meta(ge=1)] = 20
    """The fewest holdout rows (of the rarer class; for ranking, queries) that can replace a champion."""
    check_labels: bool = True
    """Whether labels that look broken hold a challenger back."""


class Score(Struct, frozen=True):
    """A value with its 95% interval; None where the rows cannot give one."""

    value: float | None
    low: float | None = None
    high: float | None = None


class Outlook(Struct, frozen=True):
    """The range that should hold a model's score on the next period, at least 8 times in 10."""

    low: float
    high: float
    period: str
    """Its length, in words."""


class Comparison(Struct, frozen=True):
    """The challenger against one reference, on the same rows."""

    reference: str = field(name="rival")
    """A version, or "constant"."""
    reference_score: float | None = field(name="rival_score")
    challenger_score: float | None
    gain: Score
    """How much better the challenger is, in the metric's units: positive is better, whatever the metric."""


class SegmentScore(Struct, frozen=True):
    column: str
    value: str | None
    rows: int
    score: float | None
    champion_score: float | None = None


class Verdict(Struct, frozen=True):
    decision: Decision
    reason: str
    outright: bool = False
    """The challenger won beyond doubt, so later ones are also compared with it."""
    alert: str | None = None
    comparisons: tuple[Comparison, ...] = ()
    code: ReasonCode | None = None
    """None in versions that regrow 0.2.0 trained."""
    segments: tuple[SegmentScore, ...] = ()

    @property
    def champion(self) -> str | None:
        """The one that it was compared with. The last comparison is with the constant."""
        return self.comparisons[0].reference if len(self.comparisons) > 1 else None
