"""Where validation runs. Great Expectations takes seconds to import, which another process can do meanwhile."""

import gc
import importlib
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

    from regrow.checks.settings import Validation

Validator = Callable[..., "Validation"]
_MOST_BYTES = 64 << 20


def validate_here(table: pa.Table, *arguments: Any, **options: Any) -> Validation:
    from regrow.checks.validation import validate

    return validate(table, *arguments, **options)


@contextmanager
def validator_process() -> Iterator[Validator]:
    """Small tables are validated in a process that starts now. Enter this before taking a lock: it is a fork."""
    if sys.platform != "linux" or "great_expectations" in sys.modules:
        yield validate_here
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    pool.submit(_prepare)
    (worker,) = set(multiprocessing.active_children()) - others

    def validate(table: pa.Table, *arguments: Any, **options: Any) -> Validation:
        if table.get_total_buffer_size() < _MOST_BYTES:
            with suppress(BrokenExecutor):
                return pool.submit(validate_here, table, *arguments, **options).result()
        worker.kill()
        return validate_here(table, *arguments, **options)

    try:
        yield validate
    finally:
        worker.kill()


def _prepare() -> None:
    os.setsid()  # Ctrl-C is for the parent
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()
    importlib.import_module("regrow.checks.validation")
    gc.freeze()
    gc.enable()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
