"""What both back ends do with a caller's matrix: check it, and share its rows among threads."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from regrow.errors import DataError, SpecError
from regrow.system.threads import default_threads

_BLOCK = 512  # slices hold whole blocks of the vector kernel
_SLICE_CELLS = 1 << 21  # bounds the memory for converting a slice, and the wait after Ctrl-C
_THREAD_NANOSECONDS = 300_000  # less work than this does not pay for starting a thread


def checked_matrix(matrix: Any, features: int, threads: int | None = None) -> np.ndarray:
    """The matrix as a NumPy array of numbers with one column for each feature. Checks `threads` too."""
    if threads is not None and threads < 1:
        raise SpecError(f"threads is {threads!r}. Give 1 or more, or None for every core.")
    if hasattr(matrix, "columns"):
        matrix = _frame_values(matrix)
    try:
        matrix = np.asarray(matrix)
    except ValueError as error:
        raise DataError(f"The rows of the matrix differ in length. Each needs {features} numbers.") from error
    if matrix.ndim != 2 or matrix.shape[1] != features:
        raise DataError(f"The model reads a dense matrix of shape (rows, {features}), not {matrix.shape}.")
    if matrix.dtype.kind not in "fiub":
        raise DataError(f"The matrix holds {matrix.dtype} values. Pass numbers, with NaN for missing ones.")
    return matrix


def _frame_values(frame: Any) -> np.ndarray:
    """A category column would turn into its labels, where the model expects LightGBM's codes for them."""
    values = np.empty((len(frame), len(frame.columns)), order="F")
    for position, name in enumerate(getattr(frame, "column_names", frame.columns)):
        column = frame.iloc[:, position] if hasattr(frame, "iloc") else frame[name]
        numbers = np.asarray(column)
        if numbers.dtype.kind not in "fiub" or hasattr(getattr(column, "dtype", None), "categories"):
            raise DataError(f"Column {name!r} does not hold plain numbers. Pass categories as their codes.")
        values[:, position] = numbers
    return values


def as_float64(matrix: np.ndarray) -> np.ndarray:
    """The values as LightGBM would see them: it takes a matrix of any other type through float32."""
    if matrix.dtype == np.float64:
        return matrix if matrix.flags.aligned else matrix.copy()
    if matrix.dtype.type is np.float64:  # in the other byte order
        return matrix.astype(np.float64)
    return matrix.astype(np.float32, copy=False).astype(np.float64)


def in_slices(
    fill: Callable[[np.ndarray, np.ndarray], None],
    matrix: np.ndarray,
    out: np.ndarray,
    threads: int | None,
    row_nanoseconds: float,
) -> None:
    """Call `fill(rows, their part of out)` for every row. `row_nanoseconds` is a rough guess of its cost."""
    if len(matrix) <= _BLOCK:
        fill(as_float64(matrix), out)
        return
    blocks = -(-len(matrix) // _BLOCK)
    useful = min(blocks, int(len(matrix) * row_nanoseconds / _THREAD_NANOSECONDS))
    workers = min(useful, threads or default_threads()) if useful > 1 else 1
    rounds = -(-matrix.size // (_SLICE_CELLS * workers))
    size = _BLOCK * -(-blocks // (rounds * workers))
    starts = iter(range(0, len(matrix), size))

    def take_slices() -> None:
        try:
            for start in starts:
                fill(as_float64(matrix[start : start + size]), out[start : start + size])
        finally:
            deque(starts, maxlen=0)  # after an error or Ctrl-C, leave the other threads nothing to take

    with ThreadPoolExecutor(workers) as pool:
        others = [pool.submit(take_slices) for _ in range(workers - 1)]
        take_slices()
    for other in others:
        other.result()
