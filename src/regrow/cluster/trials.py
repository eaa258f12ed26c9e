"""The search's trials on a cluster: one at a time on each worker, until this process's clock cuts them."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from regrow.cluster.background import POLL_SECONDS, in_background
from regrow.cluster.worker_folds import Answer, WorkerFolds, pack
from regrow.cluster.worker_pool import WorkerPool
from regrow.learn.lgbm.boosting import Model
from regrow.learn.search.cross_validation import CrossValidation, Outcome
from regrow.learn.search.runners import Order, Result

log = logging.getLogger(__name__)

Fetch = Callable[[], Answer | None]
"""Waits for a trial; None if it was cancelled, or its worker was lost."""
Attend = Callable[[str, Fetch], Answer | None]
"""Calls the fetch of a trial on the worker named, in a thread of its own. It may keep a record of it."""

_MOST_LOSSES = 2
"""A trial that has outlived this many workers may be what kills them."""
_ALONE = "The cluster had no worker for part of the search, so those trials ran on this machine."


@dataclass(frozen=True)
class _Sent:
    order: Order
    task: Future
    answer: futures.Future[Answer | None]


class ClusterRunner:
    """Each trial is pinned to a worker that the roster has checked, so moving it after a loss is done here too."""

    def __init__(self, client: Client, roster: WorkerPool, attend: Attend) -> None:
        self._client, self._roster, self._attend = client, roster, attend
        self._cv: CrossValidation | None = None
        self._rows: Future | None = None
        self._stations: dict[str, Future] = {}
        self._waiting: list[Order] = []
        self._sent: dict[str, _Sent] = {}
        self._losses = Counter[Order]()

    @property
    def slots(self) -> int:
        return max(len(self._roster.workers), 1)

    def start(self, cv: CrossValidation, order: Order) -> None:
        if cv is not self._cv:
            self.release()
            self._cv = cv
        self._waiting.append(order)
        self._hand_out(cv)

    def collect(self, deadline: float) -> list[tuple[Order, Result]]:
        cv = self._cv
        assert cv
        self._hand_out(cv)
        if not self._sent:
            if _ALONE not in cv.problem.notes:
                log.warning(_ALONE)
                cv.problem.notes.append(_ALONE)
            order = self._waiting.pop(0)
            return [(order, order.run(cv, deadline))]
        seconds = min(max(deadline - cv.problem.budget.spent, 0), POLL_SECONDS)
        futures.wait([sent.answer for sent in self._sent.values()], seconds, futures.FIRST_COMPLETED)
        ended, present = list[tuple[Order, Result]](), self._roster.workers
        for worker, sent in list(self._sent.items()):
            if sent.answer.done() and (answer := sent.answer.result()):
                ended.append((self._sent.pop(worker).order, _result(cv, answer)))
            elif sent.answer.done() or worker not in present:
                ended += self._lose(worker)
        if cv.problem.budget.spent >= deadline:
            ended += [(order, "cut") for order in (*self._waiting, *map(self._recall, list(self._sent)))]
            self._waiting = []
        return ended

    def release(self) -> None:
        for worker in list(self._sent):
            self._recall(worker)
        for held in filter(None, (*self._stations.values(), self._rows)):
            held.release()
        self._cv, self._rows, self._stations, self._waiting = None, None, {}, []

    def _hand_out(self, cv: CrossValidation) -> None:
        for worker in self._roster.workers:
            if self._waiting and worker not in self._sent:
                order = self._waiting.pop(0)
                task = self._submit("trial", worker, WorkerFolds.run, self._station(cv, worker), order)
                answer = in_background(partial(self._attend, worker, partial(_fetch, task)))
                self._sent[worker] = _Sent(order, task, answer)

    def _station(self, cv: CrossValidation, worker: str) -> Future:
        if self._rows is None or self._rows.cancelled():
            # Scattered rows would die with their workers. A task's stay with the scheduler while we do.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._rows = self._submit("rows", None, bytes, pack(cv))
        if worker not in self._stations:
            self._stations[worker] = self._submit("folds", worker, WorkerFolds, self._rows)
        return self._stations[worker]

    def _submit(self, name: str, worker: str | None, *call: Any) -> Future:
        return self._client.submit(*call, key=f"regrow-{name}-{uuid4().hex}", workers=worker)

    def _recall(self, worker: str) -> Order:
        sent = self._sent.pop(worker)
        sent.task.release()
        return sent.order

    def _lose(self, worker: str) -> list[tuple[Order, Result]]:
        """Its trial waits for another worker, or else ends here."""
        log.warning("Lost the Dask worker at %s during a trial", worker)
        order = self._recall(worker)
        self._stations.pop(worker).release()
        self._losses[order] += 1
        if self._losses[order] >= _MOST_LOSSES:
            return [(order, "cut")]
        self._waiting.append(order)
        return []


def _fetch(task: Future) -> Answer | None:
    try:
        return task.result()
    except (futures.CancelledError, KilledWorker, OSError):
        return None


def _result(cv: CrossValidation, answer: Answer) -> Result:
    result, texts = answer
    if not isinstance(result, Outcome):
        return result
    params = cv.problem.params(result.searched)
    return replace(result, boosters=[Model(cv.problem, params, model_str=text) for text in texts])
