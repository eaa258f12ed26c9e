"""Run as a program: generate a model's C source in a folder, and compile it there."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from regrow.errors import RegrowError, SpecError

MODEL_NAME = "model.txt"
LIBRARY_NAME = "model.so"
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


def compile_library(folder: Path, nodes: int, deadline: float, threads: int) -> None:
    """Compile the source that is in the folder, or else that of the model in it."""
    sources = sorted(folder.glob("*.c"))
    if not sources:
        from regrow.score.c.source import write_source  # slow to import, and the supervisor has no use for it

        sources = write_source((folder / MODEL_NAME).read_text(encoding="utf-8"), folder)

    def compile_file(position: int) -> str:
        level = optimisation(nodes * (1 - position / len(sources)), deadline - time.monotonic(), threads)
        target = str(sources[position].with_suffix(".o"))
        _run_compiler("-std=c99", "-fPIC", "-pipe", level, "-c", str(sources[position]), "-o", target)
        return target

    with ThreadPoolExecutor(threads) as pool:
        objects = list(pool.map(compile_file, range(len(sources))))
    _run_compiler("-shared", *objects, "-lm", "-o", str(folder / LIBRARY_NAME))


def _run_compiler(*arguments: str) -> None:
    command = [*(find_compiler() or ["cc"]), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise SpecError(f"The C compiler failed: {cause[:300]!r}.")


if __name__ == "__main__":
    try:
        compile_library(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
    except RegrowError as error:
        sys.exit(str(error))
