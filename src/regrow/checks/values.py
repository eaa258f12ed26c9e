"""A column's values as an array: the finite ones, their ranks, a sample."""

import numpy as np
import pyarrow as pa

HUGE = 1e100
"""As good as infinite: sums of squares may overflow."""


def numbers(column: pa.ChunkedArray) -> np.ndarray:
    """A number or time column as float64, NaN where missing."""
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    return column.cast(pa.float64(), safe=False).to_numpy()


def finite(values: np.ndarray) -> np.ndarray:
    return values[np.abs(values) < HUGE]


def ranks(values: np.ndarray) -> np.ndarray:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[codes]


def sample_rows(rows: int, most: int) -> np.ndarray:
    """Positions in order, the same every time. Random, as a stride could fall in step with the data."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
