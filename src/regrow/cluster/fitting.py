"""The final fits on a cluster: each worker holds a share of the rows, and lightgbm.dask grows the trees."""

import logging
import math
from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import lightgbm as lgb
import numpy as np
from dask import delayed
from distributed import Client, KilledWorker

from regrow.cluster.background import in_background, watched
from regrow.cluster.lockstep import ClusterGrowth, Follower, free_stuck
from regrow.cluster.worker_pool import WorkerPool
from regrow.datasets.dataset import Dataset
from regrow.learn.features.encoding import Plan
from regrow.learn.final.fitting import Fitted, MemberPlan, fit, fit_on
from regrow.learn.lgbm.binning import lay_out
from regrow.learn.lgbm.boosting import Model, gradients, running_params
from regrow.learn.lgbm.parameters import Params
from regrow.learn.problem import Problem

log = logging.getLogger(__name__)

_LEAST_UNITS = 50
"""Rows, or queries, for each worker."""
_CHUNK_CELLS = 4_000_000
_GRACE_SECONDS = 15
_NETWORK_MINUTES = 2
_UNTIL_STOPPED = 2**31 - 1
_SECOND_TRY_SHARE = 0.5
_FREEING_SECONDS = 3


class ClusterFit:
    """A `Fit`. Workers that learn together fail together, so after a fault this process takes over."""

    def __init__(self, client: Client, roster: WorkerPool) -> None:
        self._client, self._roster, self._given_up = client, roster, False

    def __call__(
        self,
        problem: Problem,
        plan: Plan,
        dataset: Dataset,
        courses: Sequence[MemberPlan],
        deadline: float,
        shift: np.ndarray | float,
    ) -> Fitted:
        budget, units = problem.budget, _units(dataset, problem.settings.seed)
        workers, seconds = self._roster.workers[: (units.max() + 1) // _LEAST_UNITS], deadline - budget.spent

        def require_health() -> None:
            for worker in set(workers) - set(self._roster.workers):
                raise ConnectionError(f"the worker at {worker} was lost")
            if budget.spent > deadline + _GRACE_SECONDS:
                raise TimeoutError(
                    "the workers did not answer in time; can they reach each other on any port?"
                )

        if not self._given_up and len(workers) < 2:
            self._give_up(problem, f"it takes two workers, and {_LEAST_UNITS} rows or queries for each")
        if not self._given_up:
            try:
                ground = _ClusterGround(self._client, workers, require_health, problem, plan, dataset, units)
                return fit_on(ground, problem, dataset, courses, deadline, shift)
            except (futures.CancelledError, KilledWorker):
                self._give_up(problem, "a worker was lost")
            except (OSError, lgb.basic.LightGBMError) as fault:
                self._give_up(problem, str(fault).strip())
            futures.wait([in_background(partial(free_stuck, self._client, workers))], _FREEING_SECONDS)
            deadline = max(deadline, budget.spent + _SECOND_TRY_SHARE * seconds)
        return fit(problem, plan, dataset, courses, deadline, shift)

    def _give_up(self, problem: Problem, reason: str) -> None:
        self._given_up = True
        problem.notes.append(f"A final fit ran on this machine rather than on the cluster ({reason}).")
        log.warning("%s", problem.notes[-1])


def _units(dataset: Dataset, seed: int) -> np.ndarray:
    """A random number for each row, counted from 0, and shared within a query."""
    units = np.arange(len(dataset))
    if dataset.task == "ranking":
        units = np.unique(np.asarray(dataset.groups), return_inverse=True)[1]
    return np.random.default_rng(seed).permutation(units.max() + 1)[units]


class _ClusterGround:
    """The rows are shuffled, because each worker finds the bins of some features from its own share alone."""

    def __init__(
        self,
        client: Client,
        workers: list[str],
        require_health: Callable[[], None],
        problem: Problem,
        plan: Plan,
        dataset: Dataset,
        units: np.ndarray,
    ) -> None:
        self._client, self._workers, self._require_health = client, workers, require_health
        if dataset.task == "ranking":  # Queries are laid out in the order of their numbers.
            self._laid = laid = lay_out(problem, plan, replace(dataset, groups=units))
        else:
            self._laid = laid = lay_out(problem, plan, dataset.take(units))
        self._problem, self.encoder = problem, laid.matrix.encoder
        sizes = np.ones(len(dataset), np.intp) if laid.sizes is None else laid.sizes
        chunks = len(workers) * math.ceil(len(dataset) * len(plan) / len(workers) / _CHUNK_CELLS)
        unit_edges = np.linspace(0, len(sizes), min(chunks, len(sizes)) + 1).astype(np.intp)
        self._edges = np.r_[0, sizes.cumsum()][unit_edges]
        self._arrays: dict[str, Any] = {
            name: self._spread(values, unit_edges if name == "group" else self._edges)
            for name, values in (
                ("X", laid.matrix),
                ("y", laid.labels),
                ("sample_weight", None if laid.trial_weights else laid.weights),
                ("init_score", laid.starts),
                ("group", laid.sizes),
            )
            if values is not None
        }

    def plant(self, params: Params) -> ClusterGrowth:
        problem, laid, arrays = self._problem, self._laid, self._arrays
        if laid.trial_weights:
            weights = laid.trial_weights(params)
            arrays = arrays | {"sample_weight": self._spread(weights, self._edges)}
        running = laid.params | running_params(problem, params, *arrays["X"].shape) | laid.constraints
        running = {name: running[name] for name in running if name not in ("num_threads", "num_iterations")}
        if problem.objective:
            running["objective"] = partial(gradients, problem.objective)
        # The classifier would number the classes on each worker apart, and a worker may lack a rare one.
        kind = lgb.DaskLGBMRanker if problem.task == "ranking" else lgb.DaskLGBMRegressor
        estimator = kind(
            client=self._client, n_estimators=_UNTIL_STOPPED, time_out=_NETWORK_MINUTES, **running
        )
        follower = Follower(problem.schedules)

        def train() -> Model:
            with self._client.as_current():
                estimator.fit(**arrays, **laid.column_options, callbacks=[follower])
            return Model(problem, params, model_str=estimator.booster_.model_to_string())

        return ClusterGrowth(self._client, follower, train, self._require_health)

    def _spread(self, values: np.ndarray | lgb.Sequence, edges: np.ndarray) -> da.Array:
        """Deals the chunks to the workers in turn. Only one is in memory here at a time."""
        chunks = []
        for place in range(len(edges) - 1):
            chunk = np.asarray(values[edges[place] : edges[place + 1]])
            worker = self._workers[place % len(self._workers)]
            send = partial(self._client.scatter, chunk, workers=[worker], direct=False, hash=False)
            chunks.append(
                da.from_delayed(delayed(watched(send, self._require_health)), chunk.shape, chunk.dtype)
            )
        return da.concatenate(chunks)
