"""Building a shared library with the C compiler. As a program, it builds the model on its standard input."""

import math
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from regrow.errors import RegrowError, SpecError

NO_COMPILER = "There is no C compiler: install gcc or clang, or name one in CC."

# What gcc takes for a node at -O1, with some room. -O0 takes over half of that and scores at half the
# speed; -O2 takes far longer and scores no faster.
_NODE_SECONDS = 200e-6


def could_fit(nodes: int, seconds: float, threads: int) -> bool:
    """False only if even an unoptimised build on a fast, idle machine would run out of time."""
    return nodes * _NODE_SECONDS / 3 / threads < seconds


def optimisation(nodes_left: float, seconds_left: float, threads: int) -> str:
    """Chosen anew for each file, so that a build which falls behind catches up."""
    return "-O1" if nodes_left * _NODE_SECONDS / threads < seconds_left / 2 else "-O0"


def find_compiler() -> list[str] | None:
    for command in [os.environ["CC"]] if os.environ.get("CC") else ["cc", "gcc", "clang"]:
        words = shlex.split(command)
        if words and shutil.which(words[0]):
            return words
    return None


def compile_library(
    sources: list[Path], path: Path, threads: int, nodes: int = 0, deadline: float = math.inf
) -> None:
    """`nodes` is the model's size, and `deadline` a time on the monotonic clock."""

    def compile_file(index: int) -> str:
        level = optimisation(nodes * (1 - index / len(sources)), deadline - time.monotonic(), threads)
        target = f"{scratch}/{index}.o"
        _run_compiler("-std=c99", "-fPIC", "-pipe", level, "-c", str(sources[index]), "-o", target)
        return target

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(threads) as pool:
        _run_compiler("-shared", *pool.map(compile_file, range(len(sources))), "-lm", "-o", str(path))


def _run_compiler(*arguments: str) -> None:
    command = [*(find_compiler() or ["cc"]), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise SpecError(f"The C compiler failed: {cause[:300]!r}.")


if __name__ == "__main__":
    from regrow.score.c.source import write_source  # slow to import, and the supervisor has no use for it

    library, (threads, nodes, deadline) = Path(sys.argv[1]), sys.argv[2:]
    try:
        sources = write_source(sys.stdin.buffer.read().decode(), library.parent)
        compile_library(sources, library, int(threads), int(nodes), float(deadline))
    except RegrowError as error:
        sys.exit(str(error))
