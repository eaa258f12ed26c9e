"""What runs on a worker during the search."""

import hashlib
import math
import pickle
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from distributed import get_worker
from lightgbm import Booster

from regrow.learn.lgbm.matrix import columns_of
from regrow.learn.problem import Budget
from regrow.learn.search.loop import Result, TrialRequest
from regrow.learn.validation.cross_validation import CrossValidation, CVResult

Answer = tuple[Result, list[str]]
"""A trial's result without its boosters, and their model texts if it may be the best."""


def _source_digest() -> str:
    """Different installs from git can have the same version number."""
    root, packages = Path(__file__).parents[1], ("cluster", "datasets", "evaluate", "learn", "tables")
    sources = [file.read_text("utf-8") for name in packages for file in (root / name).rglob("*.py")]
    return hashlib.sha256("".join(sorted(sources)).encode()).hexdigest()[:8]


BUILD = (
    f"regrow {version('regrow')} ({_source_digest()}), LightGBM {version('lightgbm')} "
    f"and Python {sys.version_info.major}.{sys.version_info.minor}"
)
"""What every process of a run must have in common."""


def is_cancelled() -> bool:
    """Whether this thread's Dask task was cancelled. Dask cannot stop a task that has begun."""
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"


def pack(cv: CrossValidation) -> bytes:
    """The folds' rows, with only the columns in use."""
    # Copied, since a slice is pickled with all of the table that it was cut from, the holdout included.
    columns = cv.dataset.columns.select(columns_of(cv.features)).take(np.arange(len(cv.dataset)))
    dataset = replace(cv.dataset, columns=columns, ids=None, scratch=None)
    return cloudpickle.dumps((cv.problem, cv.features, dataset, cv.splits, cv.fold_seconds))


class WorkerFolds:
    """One worker's copy of the folds, which it bins once for all its trials."""

    def __init__(self, packed: bytes) -> None:
        problem, *folds = pickle.loads(packed)
        problem = replace(problem, budget=Budget(get_worker().state.nthreads))
        self._packed, self._cv = packed, CrossValidation(problem, *folds)
        self._in_use = threading.Lock()  # A cancelled trial may still be in its last round.

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker that is retired, or short of memory."""
        return type(self), (self._packed,)

    def __sizeof__(self) -> int:
        return len(self._packed)

    def run(self, request: TrialRequest) -> Answer:
        """Clocks differ between hosts, so it gets no deadline. Its clock jumps to infinity when it is cancelled."""
        # A failed distributed fit leaves this thread tied to the lost workers. Any booster can free it.
        with suppress(AttributeError):  # In case a later LightGBM needs a booster with its attributes.
            Booster.__new__(Booster).free_network()
        budget = Budget(
            self._cv.problem.threads, clock=lambda: math.inf if is_cancelled() else time.perf_counter()
        )
        with self._in_use, budget.stage("trial"):
            cv = self._cv.reusing_bins(replace(self._cv.problem, budget=budget), self._cv.splits)
            result = "cut" if is_cancelled() else request.run(cv, sys.float_info.max)
        if not isinstance(result, CVResult):
            return result, []
        wanted = result.boosters if result.loss < request.best_loss else []
        return replace(result, boosters=[]), [booster.model_to_string(result.rounds) for booster in wanted]
