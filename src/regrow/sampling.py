"""Drawing a repeatable sample of rows."""

import numpy as np


def sample_rows(rows: int, most: int) -> np.ndarray:
    """Sorted positions, the same every time. Random, because every n-th row could match a cycle in the data."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
