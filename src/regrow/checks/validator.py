"""Where validation runs. Great Expectations takes seconds to import, which another process can do meanwhile."""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

    from regrow.checks.results import Validation

_MOST_BYTES = 64 << 20
_process: ContextVar["subprocess.Popen[bytes] | None"] = ContextVar("validator", default=None)


@contextmanager
def validator_beside() -> Iterator[None]:
    """For the block, small tables are validated in a process that starts now. It ends when this one does."""
    if _process.get() or "great_expectations" in sys.modules:
        yield
        return
    command = [sys.executable, "-P", "-m", __name__]
    pipes: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    process = subprocess.Popen(command, **pipes, start_new_session=True)
    token = _process.set(process)
    try:
        yield
    finally:
        _process.reset(token)
        process.kill()
        process.communicate()


def validate(table: "pa.Table", *arguments: Any, **options: Any) -> "Validation":
    """`validation.validate`. Whatever fails in the other process is done again here, where its error belongs."""
    if process := _process.get():
        assert process.stdin and process.stdout
        if table.get_total_buffer_size() < _MOST_BYTES:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump((table, arguments, options), process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
        process.kill()
    from regrow.checks import validation

    return validation.validate(table, *arguments, **options)


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not mix with the answers
    gc.disable()
    from regrow.checks import validation

    gc.freeze()
    gc.enable()
    while True:
        table, arguments, options = pickle.load(sys.stdin.buffer)
        pickle.dump(validation.validate(table, *arguments, **options), answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
