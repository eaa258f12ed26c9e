"""Trials on a cluster. Each worker runs one at a time, and this process cuts them at the deadline."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent import futures
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from regrow.cluster.worker_folds import Answer, WorkerFolds, pack
from regrow.cluster.worker_pool import POLL_SECONDS, WorkerPool, in_background
from regrow.learn.boosting import Model
from regrow.learn.search.loop import Result, Runner, TrialRequest
from regrow.learn.validation.cross_validation import CrossValidation, CVResult

log = logging.getLogger(__name__)

Fetch = Callable[[], Answer | None]
"""Waits for a trial; None if it was cancelled, or its worker was lost."""
Attend = Callable[[str, Fetch], Answer | None]
"""Calls the fetch of a trial on the worker named, in a thread of its own. It may record it, as a Prefect task does."""

_MAX_LOST_WORKERS = 2
"""A trial that has lost this many workers may be what kills them."""
_NO_WORKER = "The cluster had no worker for part of the search, so those trials ran on this machine."


class _Sent(NamedTuple):
    request: TrialRequest
    task: Future
    answer: futures.Future[Answer | None]


class ClusterRunner(Runner):
    """Each trial is pinned to a checked worker. If that worker is lost, this class moves the trial, as Dask cannot."""

    def __init__(self, client: Client, pool: WorkerPool, attend: Attend) -> None:
        super().__init__()
        self._client, self._pool, self._attend = client, pool, attend
        self._cv: CrossValidation | None = None
        self._rows: Future | None = None
        self._worker_folds: dict[str, Future] = {}
        self._sent: dict[str, _Sent] = {}
        self._lost_workers = Counter[TrialRequest]()

    @property
    def slots(self) -> int:
        return max(len(self._pool.workers), 1)

    def start(self, cv: CrossValidation, request: TrialRequest) -> None:
        if cv is not self._cv:
            self.release()
            self._cv = cv
        self._waiting.append(request)
        self._dispatch(cv)

    def collect(self, cv: CrossValidation, deadline: float) -> list[tuple[TrialRequest, Result]]:
        self._dispatch(cv)
        if not self._sent:
            if not self.notes:
                log.warning(_NO_WORKER)
                self.notes.append(_NO_WORKER)
            return super().collect(cv, deadline)
        seconds = min(max(deadline - cv.problem.budget.spent, 0), POLL_SECONDS)
        futures.wait([sent.answer for sent in self._sent.values()], seconds, futures.FIRST_COMPLETED)
        ended, present = list[tuple[TrialRequest, Result]](), self._pool.workers
        for worker, sent in list(self._sent.items()):
            if sent.answer.done() and (answer := sent.answer.result()):
                ended.append((self._sent.pop(worker).request, _result(cv, answer)))
            elif sent.answer.done() or worker not in present:
                ended += self._on_lost_worker(worker)
        if cv.problem.budget.spent >= deadline:
            ended += [(request, "cut") for request in (*self._waiting, *map(self._cancel, list(self._sent)))]
            self._waiting = []
        return ended

    def release(self) -> None:
        for worker in list(self._sent):
            self._cancel(worker)
        for held in filter(None, (*self._worker_folds.values(), self._rows)):
            held.release()
        self._cv, self._rows, self._worker_folds, self._waiting = None, None, {}, []

    def _dispatch(self, cv: CrossValidation) -> None:
        for worker in self._pool.workers:
            if self._waiting and worker not in self._sent:
                request = self._waiting.pop(0)
                task = self._submit("trial", worker, WorkerFolds.run, self._folds_on(cv, worker), request)
                answer = in_background(partial(self._attend, worker, partial(_fetch, task)))
                self._sent[worker] = _Sent(request, task, answer)

    def _folds_on(self, cv: CrossValidation, worker: str) -> Future:
        if self._rows is None or self._rows.cancelled():
            # Scattered rows would be lost with their workers. The scheduler keeps a task's arguments.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._rows = self._submit("rows", None, bytes, pack(cv))
        if worker not in self._worker_folds:
            self._worker_folds[worker] = self._submit("folds", worker, WorkerFolds, self._rows)
        return self._worker_folds[worker]

    def _submit(self, name: str, worker: str | None, *call: Any) -> Future:
        return self._client.submit(*call, key=f"regrow-{name}-{uuid4().hex}", workers=worker)

    def _cancel(self, worker: str) -> TrialRequest:
        sent = self._sent.pop(worker)
        sent.task.release()
        return sent.request

    def _on_lost_worker(self, worker: str) -> list[tuple[TrialRequest, Result]]:
        """The lost worker's trial waits for another worker, or is cut."""
        log.warning("Lost the Dask worker at %s during a trial", worker)
        request = self._cancel(worker)
        self._worker_folds.pop(worker).release()
        self._lost_workers[request] += 1
        if self._lost_workers[request] >= _MAX_LOST_WORKERS:
            return [(request, "cut")]
        self._waiting.append(request)
        return []


def _fetch(task: Future) -> Answer | None:
    try:
        return task.result()
    except futures.CancelledError, KilledWorker, OSError:
        return None


def _result(cv: CrossValidation, answer: Answer) -> Result:
    result, texts = answer
    if not isinstance(result, CVResult):
        return result
    params = cv.problem.params(result.searched)
    return replace(result, boosters=[Model(cv.problem, params, model_str=text) for text in texts])
