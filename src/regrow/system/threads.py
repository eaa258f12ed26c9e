"""How many threads to use, and what must happen to them before a fork."""

import sys
from functools import cache


@cache
def default_threads() -> int:
    """The cores this process may use, within its affinity mask and its container's CPU limit."""
    from joblib import cpu_count

    return cpu_count()


_SOFT_PAUSE = 1


def end_openmp_threads() -> None:
    """A child would wait for ever for LightGBM's idle threads, which it does not inherit. Both sides start new ones."""
    library = getattr(sys.modules.get("lightgbm.basic"), "_LIB", None)
    if pause := getattr(library, "omp_pause_resource_all", None):
        pause(_SOFT_PAUSE)
