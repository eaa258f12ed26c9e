"""How much memory there is to work in."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from regrow.errors import DataError

GIB = 1 << 30
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_BESIDE_THE_ROWS = GIB // 2


@cache
def total_memory() -> int:
    """The machine's, or the container's if that is less."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes)


def require_room(size: int, what: str, fix: str) -> None:
    """Work on rows takes about twice their size. A refusal now is better than a kill by the system later."""
    needed = 2 * size + _BESIDE_THE_ROWS
    if needed > total_memory():
        raise DataError(
            f"{what} would need {needed / GIB:.1f} GiB of memory or more, "
            f"and there are {total_memory() / GIB:.1f}. {fix}"
        )
