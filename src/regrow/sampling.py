"""The one way to let some rows stand for all."""

import numpy as np


def sample_rows(rows: int, most: int) -> np.ndarray:
    """Positions in order, the same every time. Random, as a stride could fall in step with the data."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
