"""What each stage of a retrain returns to the stages after it."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, field

from regrow.checks.settings import CheckResult
from regrow.datasets.dataset import Dataset
from regrow.evaluate.verdicts import Outlook, Score, Verdict
from regrow.learn.history.chosen import Chosen
from regrow.pipeline.ingest.new_rows import Receipt
from regrow.pipeline.retrain.holdout import HoldoutPlan
from regrow.score.documents import Evaluation, Selection
from regrow.score.scorer import Scorer
from regrow.storage.registry.trial_log import SearchLog
from regrow.storage.store.snapshot import Snapshot

if TYPE_CHECKING:
    from regrow.learn.learner import Learner


class Result(Struct, frozen=True, eq=False, weakref=True, kw_only=True):
    """A Struct, because Prefect tracks one by its identity alone, where it would walk through a dataclass."""

    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Ingested(Result, frozen=True):
    receipt: Receipt
    checks: tuple[CheckResult, ...]


class Split(Result, frozen=True):
    snapshot: Snapshot
    plan: HoldoutPlan
    training: Dataset
    holdout: Dataset
    history: Chosen = field(default_factory=Chosen)


class Baselines(Result, frozen=True):
    learner: Learner
    """It keeps the budget's clock and the binned rows from one stage to the next."""
    trial_log: SearchLog
    predictions: dict[str, np.ndarray]
    """Of each baseline, for the holdout."""


class Tuned(Result, frozen=True):
    learner: Learner


class Selected(Result, frozen=True):
    learner: Learner
    selection: Selection


class Trained(Result, frozen=True):
    learner: Learner
    scorer: Scorer
    rows: np.ndarray
    """The positions in the snapshot of the rows that `scorer` was trained on."""
    predictions: np.ndarray
    """For the holdout. After a refit, they are still those of the model that was evaluated."""
    kernel_agrees: bool
    has_champions_recipe: bool = False


class Evaluated(Result, frozen=True):
    verdict: Verdict
    score: Score
    baseline_scores: dict[str, Score]
    outlook: Outlook | None
    may_use_champions_recipe: bool
    """The challenger lost, but the champion's recipe may do better on the new rows."""


class Registered(Result, frozen=True):
    version: str
    evaluation: Evaluation
    """With the final verdict: a pin, for example, holds back a model that passed the gate."""
