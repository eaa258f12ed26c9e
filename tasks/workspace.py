"""What the tasks of one retrain share. Prefect does not look inside it, so big data never passes through it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING
from uuid import UUID

import numpy as np
from msgspec import structs

from regrow.checks.results import CheckResult, Validation
from regrow.datasets.dataset import Dataset
from regrow.evaluate.verdicts import Score, Verdict
from regrow.pipeline.ingest.intake import Intake
from regrow.pipeline.retrain.holdout import HoldoutPlan
from regrow.score.documents import Evaluation
from regrow.score.scorer import Scorer
from regrow.storage.project import Project
from regrow.storage.registry.libraries import PendingLibrary
from regrow.storage.registry.trial_log import SearchLog
from regrow.storage.store.new_rows import Incoming, Receipt
from regrow.storage.store.snapshot import Snapshot

if TYPE_CHECKING:
    from regrow.learn.learner import Learner


class Workspace:
    # Each is set by the task named, and read by later ones.
    incoming: Incoming  # read
    validation: Validation  # validate
    snapshot: Snapshot  # snapshot
    rival: str | None  # split
    contest: HoldoutPlan  # split
    learning: Dataset  # split
    holdout: Dataset  # split
    search: SearchLog  # baselines
    learner: "Learner"  # baselines
    baselines: dict[str, np.ndarray]  # baselines: their predictions for the holdout
    progress: UUID  # tune: its artifact
    scorer: Scorer  # train, refit
    kernel_fault: str | None  # train, refit: how the vector kernel differs from LightGBM on `scorer`
    learned: np.ndarray  # train, refit: the rows that `scorer` learned from
    predictions: np.ndarray  # train: the judged model's, for the holdout
    score: Score  # gate
    baseline_scores: dict[str, Score]  # gate
    verdict: Verdict  # gate
    evaluation: Evaluation  # register
    version: str  # register

    def __init__(
        self, project: Project, budget: float | None, threads: int | None, cleanup: ExitStack
    ) -> None:
        self.project, self.cleanup = project, cleanup
        given = {
            name: value for name, value in (("budget", budget), ("threads", threads)) if value is not None
        }
        self.settings = structs.replace(project.learning, **given)
        self.metric = project.metric
        self.intake = Intake(project)
        self.receipts: list[Receipt] = []
        self.checks: list[CheckResult] = []
        self.worries: list[str] = []
        self.notes: list[str] = []
        self.library: PendingLibrary | None = None


@contextmanager
def retraining(folder: str, budget: float | None, threads: int | None) -> Iterator[Workspace]:
    """A workspace, for as long as this is the project's only retrain."""
    project = Project(folder)
    project.require_spec()
    with (
        project.lock("retrain", "Waiting for another retrain of this project to end"),
        project.spilling(),
        ExitStack() as cleanup,
    ):
        yield Workspace(project, budget, threads, cleanup)
