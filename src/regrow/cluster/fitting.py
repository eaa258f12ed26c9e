"""The final fits on a cluster: each worker holds a share of the rows, and lightgbm.dask grows the trees."""

import logging
import math
from collections.abc import Sequence
from concurrent import futures
from dataclasses import replace
from functools import partial
from itertools import cycle, pairwise
from typing import Any

import dask.array as da
import lightgbm as lgb
import numpy as np
from dask import delayed
from distributed import Client, KilledWorker

from regrow.cluster.lockstep import ClusterBooster, WorkerCallback, restart_stuck
from regrow.cluster.worker_pool import Check, WorkerPool, in_background, watched
from regrow.datasets.dataset import Dataset
from regrow.learn.boosting import Model, TrainingData, gradients, lightgbm_params
from regrow.learn.final.fitting import Fitted, MemberPlan, fit, fit_with
from regrow.learn.lgbm.matrix import Features
from regrow.learn.lgbm.parameters import Params
from regrow.learn.problem import Problem

log = logging.getLogger(__name__)

_MIN_UNITS = 50
"""Rows, or queries, for each worker."""
_CHUNK_CELLS = 4_000_000
_GRACE_SECONDS = 15
_NETWORK_MINUTES = 2
_UNTIL_STOPPED = 2**31 - 1
_SECOND_TRY_SHARE = 0.5
_FREEING_SECONDS = 3


class ClusterFit:
    """A `Fit`. If one worker fails, the whole fit fails, and from then on this process does the fits."""

    def __init__(self, client: Client, pool: WorkerPool) -> None:
        self._client, self._pool, self._failed = client, pool, False

    def __call__(
        self,
        problem: Problem,
        features: Features,
        dataset: Dataset,
        members: Sequence[MemberPlan],
        deadline: float,
    ) -> Fitted:
        budget, units = problem.budget, _units(dataset, problem.settings.seed)
        workers, seconds = self._pool.workers[: (units.max() + 1) // _MIN_UNITS], deadline - budget.spent

        def check_health() -> None:
            for worker in set(workers) - set(self._pool.workers):
                raise ConnectionError(f"the worker at {worker} was lost")
            if budget.spent > deadline + _GRACE_SECONDS:
                raise TimeoutError(
                    "the workers did not answer in time; can they reach each other on any port?"
                )

        if self._failed:
            return fit(problem, features, dataset, members, deadline)
        reason = f"it takes two workers, and {_MIN_UNITS} rows or queries for each"
        if len(workers) >= 2:
            try:
                # Queries are laid out in the order of their numbers.
                shuffled = dataset.take(units) if dataset.queries is None else replace(dataset, groups=units)
                data = TrainingData(problem, features, shuffled)
                rows = _ClusterRows(self._client, workers, check_health, problem, data)
                return fit_with(rows.start, data.matrix.encoder, problem, dataset, members, deadline)
            except futures.CancelledError, KilledWorker:
                reason = "a worker was lost"
            except (OSError, lgb.basic.LightGBMError) as error:
                reason = str(error).strip()
            futures.wait([in_background(partial(restart_stuck, self._client, workers))], _FREEING_SECONDS)
            deadline = max(deadline, budget.spent + _SECOND_TRY_SHARE * seconds)
        self._failed, note = True, f"A final fit ran on this machine rather than on the cluster ({reason})."
        log.warning("%s", note)
        return replace(fit(problem, features, dataset, members, deadline), notes=(note,))


def _units(dataset: Dataset, seed: int) -> np.ndarray:
    """A random number for each row, counted from 0, and shared within a query."""
    units = np.arange(len(dataset))
    if dataset.queries is not None:
        units = np.unique(dataset.queries, return_inverse=True)[1]
    return np.random.default_rng(seed).permutation(units.max() + 1)[units]


class _ClusterRows:
    """The training rows, spread over the workers.

    They are shuffled, because each worker finds the bins of some features from its own share alone.
    """

    def __init__(
        self, client: Client, workers: list[str], check_health: Check, problem: Problem, data: TrainingData
    ) -> None:
        self._client, self._workers, self._check_health = client, workers, check_health
        self._problem, self._data = problem, data
        rows, features = len(data.matrix), len(data.matrix.encoder.features)
        sizes = np.ones(rows, np.intp) if data.query_sizes is None else data.query_sizes
        chunks = len(workers) * math.ceil(rows * features / len(workers) / _CHUNK_CELLS)
        unit_edges = np.linspace(0, len(sizes), min(chunks, len(sizes)) + 1).astype(np.intp)
        self._edges = np.r_[0, sizes.cumsum()][unit_edges]
        self._arrays: dict[str, Any] = {
            name: self._spread(values, unit_edges if name == "group" else self._edges)
            for name, values in (
                ("X", data.matrix),
                ("y", data.labels),
                ("sample_weight", None if data.trial_weights else data.weights),
                ("init_score", data.init_scores),
                ("group", data.query_sizes),
            )
            if values is not None
        }

    def start(self, params: Params) -> ClusterBooster:
        problem, data, arrays = self._problem, self._data, self._arrays
        if data.trial_weights:
            arrays = arrays | {"sample_weight": self._spread(data.trial_weights(params), self._edges)}
        running: Params = (
            data.params | lightgbm_params(problem, params, *arrays["X"].shape) | data.constraints
        )
        running = {name: running[name] for name in running if name not in ("num_threads", "num_iterations")}
        if problem.custom_objective:
            running["objective"] = partial(gradients, problem.custom_objective)
        # The classifier would number the classes separately on each worker, and a worker may lack a rare one.
        kind = lgb.DaskLGBMRanker if problem.task == "ranking" else lgb.DaskLGBMRegressor
        estimator = kind(
            client=self._client, n_estimators=_UNTIL_STOPPED, time_out=_NETWORK_MINUTES, **running
        )
        callback = WorkerCallback(problem.schedules)

        def train() -> Model:
            with self._client.as_current():
                estimator.fit(**arrays, **data.options, callbacks=[callback])
            return Model(problem, params, model_str=estimator.booster_.model_to_string())

        return ClusterBooster(self._client, callback.channel, train, self._check_health)

    def _spread(self, values: np.ndarray | lgb.Sequence, edges: np.ndarray) -> da.Array:
        """Sends the chunks to the workers in turn. Only one is in memory here at a time."""
        chunks = []
        for (start, end), worker in zip(pairwise(edges), cycle(self._workers)):
            chunk = np.asarray(values[start:end])
            send = partial(self._client.scatter, chunk, workers=[worker], direct=False, hash=False)
            sent = delayed(watched(send, self._check_health))
            chunks.append(da.from_delayed(sent, chunk.shape, chunk.dtype))
        return da.concatenate(chunks)
