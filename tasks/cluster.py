"""A retrain's use of a Dask cluster, through prefect-dask.

prefect-dask would run a Prefect task's engine on the worker, which then needs Prefect's API and is sent its
password. So a trial's task run stays here, beside the server, and only its body goes to the worker.
"""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from prefect_dask import PrefectDaskClient

from regrow.cluster.fitting import ClusterFit
from regrow.cluster.trials import ClusterRunner, Fetch
from regrow.cluster.worker_folds import Answer
from regrow.cluster.worker_pool import WorkerPool
from regrow.errors import RegrowError
from regrow.evaluate.metrics import CustomMetric, Metric
from regrow.figures import count
from regrow.learn.final.fitting import fit
from regrow.learn.settings import LearnSettings
from regrow.spec.settings import ClusterSettings
from regrow.tasks.base import step

log = logging.getLogger(__name__)


@step("trial", run_name="trial on {worker}")
def trial(worker: str, fetch: Fetch) -> Answer | None:
    return fetch()


@contextmanager
def connected(settings: ClusterSettings, learning: LearnSettings, metric: Metric) -> Iterator[dict[str, Any]]:
    """Gives options for the learner. When the client leaves, even by a kill, the cluster drops all that it sent."""
    try:
        # Not through DaskTaskRunner, which prefers any client that a notebook has open to the address given.
        client = PrefectDaskClient(
            settings.address, timeout=settings.wait, set_as_default=False, name="regrow"
        )
    except (OSError, TypeError) as error:  # The latter is for TLS without keys.
        raise RegrowError(
            f"The Dask scheduler at {settings.address} cannot be reached ({error}). Start it, check its address "
            "and Dask's TLS settings, or remove [cluster] from regrow.toml to learn on this machine."
        ) from error
    functions = list(filter(callable, learning.params.values()))
    functions += [metric.function] if isinstance(metric, CustomMetric) else []
    with closing(client), closing(WorkerPool(client, functions)) as pool:
        pool.open(settings.wait)
        log.info("Learning with %s at %s", count(len(pool.workers), "Dask worker"), settings.address)
        final_fit = ClusterFit(client, pool) if settings.final_fit else fit
        yield {"runner": ClusterRunner(client, pool, trial), "final_fit": final_fit}
