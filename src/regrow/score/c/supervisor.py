"""Run as a program: run one build in a child process, and clean up however the build ends.

A process that is killed cannot clean up, so this one, in a session of its own, does that for its parent.
The model comes on standard input. If the build fails, the reason is the last line on standard error.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from regrow.score.c import compiler
from regrow.system.files import replacing

CANCELLED = "The build was cancelled."

_POLL_SECONDS = 0.02


def supervise(path: Path, parent: int, nodes: int, deadline: float, threads: int) -> str | None:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    with tempfile.TemporaryDirectory(prefix="regrow-build-") as scratch:
        library = Path(scratch, "model.so")
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", compiler.__name__, *map(str, (library, threads, nodes, deadline))],
            env=os.environ | {"TMPDIR": scratch},  # the compilers' own temporary files too
            process_group=0,
        )
        try:
            while worker.poll() is None:
                if signals or os.getppid() != parent:
                    return CANCELLED
                if time.monotonic() > deadline:
                    return f"Compiling {nodes:,} nodes did not finish within the time limit."
                time.sleep(_POLL_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()
        if worker.returncode < 0:
            return f"The build was killed by signal {-worker.returncode}; it may have run out of memory."
        if worker.returncode:
            sys.exit(1)  # the worker has said why
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as aside:
            shutil.copy(library, aside)
    return None


if __name__ == "__main__":
    target, parent, nodes, deadline, threads = sys.argv[1:]
    try:
        sys.exit(supervise(Path(target), int(parent), int(nodes), float(deadline), int(threads)))
    except OSError as error:
        sys.exit(f"Cannot write the library {target!r}: {error.strerror}.")
