"""How many threads to use when the user does not say."""

from functools import cache


@cache
def default_threads() -> int:
    """The cores this process may use, within its affinity mask and its container's CPU limit."""
    from joblib import cpu_count

    return cpu_count()
