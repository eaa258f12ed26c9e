"""How much memory there is to work in."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from regrow.errors import DataError

GIB = 1 << 30
ROW_BYTES = 220
"""What a row takes at the peak of an ingest or a retrain, beside its cells: ids, hashes, labels and positions."""

_BESIDE_THE_ROWS = 3 * GIB // 4
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # control groups, versions 2 and 1


@cache
def total_memory() -> int:
    """The machine's, or less where a container or a service has a limit."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with suppress(OSError):
        sizes += group_limits(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
    return min(sizes)


def group_limits(memberships: str, root: Path) -> list[int]:
    """The limits of a process's control groups, and of those above them."""
    limits = []
    for _, controller, name in (line.split(":", 2) for line in memberships.splitlines()):
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents) if controller in _LIMIT_FILES else ():
            with suppress(OSError, ValueError):  # "max" means none
                limits.append(int((root / controller / folder / _LIMIT_FILES[controller]).read_text()))
    return limits


def require_room(size: int, what: str, fix: str) -> None:
    """A refusal now is better than a kill by the system later."""
    needed = size + _BESIDE_THE_ROWS
    if needed > total_memory():
        raise DataError(
            f"{what} would need {needed / GIB:.1f} GiB of memory or more, "
            f"and there are {total_memory() / GIB:.1f}. {fix}"
        )
