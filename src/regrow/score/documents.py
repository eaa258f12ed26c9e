"""The JSON documents in a version's folder. docs/formats.md describes the folder."""

from datetime import datetime

from msgspec import Struct, field

from regrow.checks.results import CheckResult
from regrow.evaluate.verdicts import Score, Verdict
from regrow.score.scorer import Preprocessing
from regrow.score.training_summary import LearnSummary
from regrow.tables.schema.schema import Schema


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


class SnapshotName(Struct, frozen=True):
    """What it takes to rebuild a snapshot from the store."""

    batches: tuple[int, ...]
    releases: int
    """How many times rows had been released from quarantine."""
    label_cutoff: float | None
    spec: str
    side_parts: dict[str, int]


class Lineage(Struct, frozen=True, kw_only=True):
    snapshot: SnapshotName | None = None
    fingerprint: str | None = None
    first_time: float | None = None
    last_time: float | None = None
    """The time of its latest training row."""
    adopted_from: str | None = None
    rival: str | None = field(default=None, name="rival")
    """The champion when it was trained."""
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
    learning_rows: int = field(name="learning_rows")
    final_rows: int
    """More than the training rows if the saved model was refitted with the holdout."""
    learning: LearnSummary
    worries: tuple[str, ...] = field(default=(), name="worries")
    notes: tuple[str, ...] = ()
    ingested: tuple[str, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    unlisted: tuple[str, ...] = ()
    """Stored columns that the spec does not list."""
