"""What must happen before this process forks."""

import sys

_SOFT_PAUSE = 1


def end_openmp_threads() -> None:
    """A child would wait for ever for LightGBM's idle threads, which it does not inherit. Both sides start new ones."""
    library = getattr(sys.modules.get("lightgbm.basic"), "_LIB", None)
    if pause := getattr(library, "omp_pause_resource_all", None):
        pause(_SOFT_PAUSE)
