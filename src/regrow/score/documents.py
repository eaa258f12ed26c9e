"""The JSON documents in a version's folder. docs/formats.md describes the folder."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from regrow.checks.settings import CheckResult
from regrow.evaluate.verdicts import Outlook, Score, Verdict
from regrow.score.scorer import Preprocessing
from regrow.tables.schema.schema import Schema


class Trial(Struct, frozen=True):
    params: dict[str, Any]
    """The hyperparameters that this trial tried."""
    loss: float | None
    """The cross-validated metric, or 1 minus it where higher is better. None unless complete."""
    rounds: int
    seconds: float
    state: Literal["complete", "pruned", "cut"] = "complete"
    """pruned: stopped after poor first folds. cut: stopped by the deadline. Neither can be the best trial."""
    origin: str = "search"
    """Where it came from: "start", "earlier" (the last run), "grown" (again, on more rows) or the tuner."""
    rows: int = 0
    """The size of the sample that it was scored on. Only losses at the same size can be compared."""
    nodes: int = 0
    slots: int = 1
    """How many trials could run at once, and so shared its seconds."""


def best_first(trials: Iterable[Trial]) -> list[Trial]:
    """The complete trials: those on the largest sample first, then by loss."""
    complete = [trial for trial in trials if trial.state == "complete" and trial.loss is not None]
    return sorted(complete, key=lambda trial: (-trial.rows, trial.loss))


class CutOff(Struct, frozen=True):
    """The loss with a given number of columns, during feature selection."""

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
    """The share of the model's total gain. A generated feature's gain is divided among its columns."""
    split: float
    """The share of the model's splits."""
    permutation: float | None = None
    """The rise in loss on the holdout when the column is shuffled; only for the leading columns."""


class Member(Struct, frozen=True):
    """One of the hyperparameter sets whose trees are blended into the model."""

    params: dict[str, Any]
    rounds: int
    weight: float


class LearnSummary(Struct, frozen=True, kw_only=True):
    """Losses are as in `Trial.loss`: lower is better."""

    metric: str
    params: dict[str, Any]
    """The hyperparameters of the member with the most weight."""
    members: tuple[Member, ...]
    rounds: int
    trees: int
    nodes: int
    rows: int
    """The number of training rows."""
    threshold: float
    loss_by_stage: dict[str, float]
    """Cross-validated on the last sample, in order: start, screened, link, features, tuned, selected, blended."""
    loss_by_round: tuple[tuple[int, float], ...]
    importances: tuple[Importance, ...]
    """Largest gain first."""
    selection: Selection
    learned_features: tuple[str, ...]
    linear_coefficients: dict[str, float]
    """The linear baseline's largest coefficients, for standardised inputs."""
    seconds_by_stage: dict[str, float]
    notes: tuple[str, ...]


class Manifest(Struct, frozen=True):
    format: int
    version: str
    created: datetime
    checksums: dict[str, str]
    """The SHA-256 of every other file."""


class Metadata(Struct, frozen=True):
    """All that scoring needs beside the LightGBM text."""

    schema: Schema
    preprocessing: Preprocessing = field(name="recipe")
    kernel_agrees: bool = True
    """Whether the vector kernel passed its check against LightGBM. If not, LightGBM scores this model."""


class StoredEvents(Struct, frozen=True):
    """Which rows of an event table count."""

    batches: tuple[int, ...]
    releases: int


class SnapshotName(Struct, frozen=True):
    """What it takes to rebuild a snapshot from the store."""

    batches: tuple[int, ...]
    releases: int
    """How many times rows had been released from quarantine."""
    label_cutoff: float | None
    spec: str
    side_parts: dict[str, int]
    events: dict[str, StoredEvents] = {}


class Lineage(Struct, frozen=True, kw_only=True):
    snapshot: SnapshotName | None = None
    fingerprint: str | None = None
    first_time: float | None = None
    last_time: float | None = None
    """The time of its latest training row."""
    adopted_from: str | None = None
    champion: str | None = field(default=None, name="rival")
    """The champion when it was trained."""
    spoilt_batches: tuple[int, ...] = ()
    """Those of which it left out rows that looked spoilt."""
    libraries: dict[str, str] = {}


class Evaluation(Struct, frozen=True, kw_only=True):
    """How a trained version did. The scores are on the holdout, before any refit on the holdout's rows."""

    metric: str
    higher_is_better: bool
    score: Score
    baselines: dict[str, Score]
    verdict: Verdict
    holdout: str
    """Which rows were held out, in words."""
    holdout_rows: int
    training_rows: int = field(name="learning_rows")
    final_rows: int
    """More than the training rows if the saved model was refitted with the holdout."""
    learning: LearnSummary
    warnings: tuple[str, ...] = field(default=(), name="worries")
    notes: tuple[str, ...] = ()
    ingested: tuple[str, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    unlisted: tuple[str, ...] = ()
    """Stored columns that the spec does not list."""
    outlook: Outlook | None = None
    """Only where the holdout is later than the training rows."""
    flagged: int | None = None
    """For two classes, the holdout rows at or above the threshold."""
