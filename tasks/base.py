"""What every task and flow has in common."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from uuid import UUID

from prefect import get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TagsContext
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogHandler
from prefect.runtime import deployment, flow_run, task_run
from prefect.states import Running, State

from regrow.errors import TransientError
from regrow.pipeline.retention import apply_retention
from regrow.storage.project import Project
from regrow.storage.redaction import withholding_cells

SHELL_TAG = "shell-"
"""Starts the tag by which an ad-hoc run is known."""
RETRY_SECONDS = [2, 5, 15, 40]
_RECORD_SECONDS = 15
_PAUSE_REQUEST = "flow_run_suspension_request"
_task_runs: ContextVar[list[UUID]] = ContextVar("task_runs")


def step[**Parameters, Result](
    name: str, run_name: str | Callable[..., str] | None = None
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """A task that is never cached, and is retried only after an error that may be temporary."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @wraps(function)
        def noted(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
            _task_runs.get([]).append(UUID(task_run.id))
            with withholding_cells(Project(flow_run.parameters["project"])):
                return function(*arguments, **options)

        return task(
            name=name,
            task_run_name=run_name or name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=list(map(float, RETRY_SECONDS)),
            retry_condition_fn=_is_temporary,
        )(noted)

    return decorate


def _is_temporary(task: object, task_run: object, state: State) -> bool:
    return isinstance(state.data, TransientError)


@contextmanager
def recorded() -> Iterator[None]:
    """Around a flow's body: regrow's log reaches the UI, and every task is on record when the block ends."""
    logger, handler, task_runs = logging.getLogger("regrow"), APILogHandler(logging.INFO), list[UUID]()
    handler.addFilter(lambda record: not hasattr(record, "progress"))
    level, token = logger.level, _task_runs.set(task_runs)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    # Tasks inherit a run's tags, and one that has any asks the server for a concurrency slot.
    tags = {tag for tag in TagsContext.get().current_tags if not tag.startswith(SHELL_TAG)}
    try:
        with TagsContext(current_tags=tags):
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        _task_runs.reset(token)
        if task_runs:
            _wait_for_record(task_runs[-1])
        if not deployment.id:
            _undo_pause()


@contextmanager
def without_pause() -> Iterator[None]:
    """Around tasks that a resumed run would not come back to. A pause in the UI takes effect after them."""
    context = FlowRunContext.get()
    assert context
    # Prefect does not document the field. Without it, a pause comes sooner, and the version is still saved.
    request = getattr(context, _PAUSE_REQUEST, None)
    with (
        context.model_copy(update={_PAUSE_REQUEST: type(request)()}) if request is not None else nullcontext()
    ):
        yield


def _undo_pause() -> None:
    """Only a deployment's run can be paused or cancelled. The UI marks any, and Prefect then refuses its end."""
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        run = client.read_flow_run(UUID(flow_run.id))
        if run.state and not run.state.is_running() and not run.parent_task_run_id:
            client.set_flow_run_state(run.id, Running(), force=True)


def _wait_for_record(last: UUID) -> None:
    """Tasks report through a queue of events, in order, and a server that stops loses what is still in it."""
    deadline = time.monotonic() + _RECORD_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            try:
                if (state := client.read_task_run(last).state) and state.is_final():
                    return
            except ObjectNotFound:
                pass
            time.sleep(0.03)


def project_name() -> str:
    """A flow run's first name, until it knows its version. A deployment's name tells equal folder names apart."""
    return deployment.name or Path(flow_run.parameters["project"]).resolve().name


def name_flow_run(suffix: str) -> None:
    with get_client(sync_client=True) as client:
        client.update_flow_run(UUID(flow_run.id), name=f"{project_name()} {suffix}")


tidy = step("tidy up")(apply_retention)
