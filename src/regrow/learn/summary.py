"""What learning found, as it is saved with a version and shown in its report."""

from typing import Any

from msgspec import Struct


class CutOff(Struct, frozen=True):
    """One point of the selection sweep."""

    columns: int
    loss: float


class Selection(Struct, frozen=True):
    kept: tuple[str, ...]
    dropped: dict[str, str]
    """Column -> why, such as "constant"."""
    sweep: tuple[CutOff, ...] = ()
    null_gains: dict[str, tuple[float, ...]] = {}
    """With selection = "null": each column's gain on shuffled targets, beside `actual_gains`."""
    actual_gains: dict[str, float] = {}


class Importance(Struct, frozen=True):
    column: str
    gain: float
    """The share of the model's total gain. A learned feature's gain is divided among its columns."""
    split: float
    """The share of the model's splits."""
    permutation: float | None = None
    """The rise in loss on the holdout when the column is shuffled; only for the leading columns."""


class Member(Struct, frozen=True):
    """One of the configurations whose trees make up the model."""

    params: dict[str, Any]
    rounds: int
    weight: float


class LearnSummary(Struct, frozen=True, kw_only=True):
    """Losses are as in `Trial.loss`: lower is better."""

    metric: str
    params: dict[str, Any]
    """Those of the member with the most weight."""
    members: tuple[Member, ...]
    rounds: int
    trees: int
    nodes: int
    rows: int
    """How many rows the model learned from."""
    threshold: float
    loss_by_stage: dict[str, float]
    """Cross-validated on the last sample, in order: start, screened, link, features, tuned, selected, blended."""
    loss_by_round: tuple[tuple[int, float], ...]
    importances: tuple[Importance, ...]
    """Largest gain first."""
    selection: Selection
    learned_features: tuple[str, ...]
    linear_coefficients: dict[str, float]
    """The linear baseline's largest, for standardised inputs."""
    seconds_by_stage: dict[str, float]
    notes: tuple[str, ...]
