"""Which rows are not independent of each other, and so are resampled together."""

import numpy as np

from regrow.learn.examples import Examples

_DAY = 86_400
_EARLIEST_CLOCK_TIME = 1e8  # smaller times are a column's own numbers, such as weeks or 20240131
_FEWEST_BLOCKS = 5
_STRETCHES = 12
_MOST_BLOCKS = 1000


def blockings(examples: Examples) -> list[np.ndarray]:
    """Each way in which the rows hang together, as a block number for every row, counted from 0."""
    ways = []
    if examples.groups is not None:
        groups = _numbered(examples.groups)
        if examples.task == "ranking":
            return [groups]
        if groups.max() + 1 >= _FEWEST_BLOCKS:
            ways.append(groups)
    if examples.times is not None:
        ways.append(_periods(examples.times))
    return ways or [_merged(np.arange(len(examples)))]


def _periods(times: np.ndarray) -> np.ndarray:
    """Days; or, where there are too few to resample, equal stretches of time."""
    days = _numbered(times // _DAY if np.abs(times).max() > _EARLIEST_CLOCK_TIME else times)
    if days.max() + 1 >= _FEWEST_BLOCKS:
        return days
    moments = np.unique(times, return_inverse=True)[1]
    if moments.max() + 1 < _STRETCHES:
        return _merged(np.arange(len(times)))
    return moments * _STRETCHES // (moments.max() + 1)


def _numbered(labels: np.ndarray) -> np.ndarray:
    return _merged(np.unique(labels, return_inverse=True)[1])


def _merged(blocks: np.ndarray) -> np.ndarray:
    """Independent blocks dealt at random into fewer are still independent, and quicker to resample."""
    count = blocks.max() + 1
    if count <= _MOST_BLOCKS:
        return blocks
    return np.random.default_rng(0).permutation(count)[blocks] % _MOST_BLOCKS
