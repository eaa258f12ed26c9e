"""A column's values as an array: the finite ones, their ranks, their rounding."""

import numpy as np
import pyarrow as pa

HUGE = 1e100
"""Larger values count as infinite, because their sums of squares may overflow."""


def numbers(column: pa.ChunkedArray) -> np.ndarray:
    """A number or time column as float64, NaN where missing."""
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    return column.cast(pa.float64(), safe=False).to_numpy()


def finite(values: np.ndarray) -> np.ndarray:
    return values[np.abs(values) < HUGE]


def rounding(values: np.ndarray) -> np.ndarray:
    """How far each value may move by being kept as float32, or printed with six digits."""
    sizes = np.abs(values)
    # A sum that should be 0 keeps the rounding errors of its terms.
    leftover = 1e-12 * (np.quantile(sizes, 0.9) or 1)
    return np.maximum(np.minimum(1e-5 * sizes, 0.25), 1.2e-7 * sizes) + leftover


def is_constant(values: np.ndarray) -> bool:
    """Up to the precision of float32."""
    return bool(np.ptp(values) <= 1.2e-7 * np.abs(values).max())


def ranks(values: np.ndarray) -> np.ndarray:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[codes]
