"""95% intervals for a score, and for the difference of two on the same rows, by a block bootstrap."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

from regrow.datasets.dataset import Dataset
from regrow.datasets.periods import days_of
from regrow.evaluate.metrics import Metric
from regrow.evaluate.verdicts import Comparison, Score

_FEWEST_BLOCKS, _MANY_ENTITIES = 5, 20
_STRETCHES = 12
_MOST_BLOCKS = 1000
_RESAMPLES, _FEWEST_RESAMPLES = 1000, 40
_LARGEST_PIVOT = 8
_ROW_VISITS = 20_000_000  # for one model, where every resample has to read every row


def blockings(dataset: Dataset) -> list[np.ndarray]:
    """Each way in which rows depend on each other, as a block number for every row, counted from 0."""
    ways = []
    if dataset.groups is not None:
        groups = _numbered(dataset.groups)
        if dataset.task == "ranking":
            return [groups]
        if groups.max() + 1 >= _FEWEST_BLOCKS:
            ways.append(groups)
    elif (
        dataset.entities is not None and (entities := _numbered(dataset.entities)).max() + 1 >= _MANY_ENTITIES
    ):
        ways.append(entities)
    if dataset.times is not None:
        ways.append(_periods(dataset.times))
    return ways or [_merged(np.arange(len(dataset)))]


def _periods(times: np.ndarray) -> np.ndarray:
    """Days; or, where there are too few to resample, equal stretches of time."""
    days = _numbered(days_of(times))
    if days.max() + 1 >= _FEWEST_BLOCKS:
        return days
    moments = np.unique(times, return_inverse=True)[1]
    if moments.max() + 1 < _STRETCHES:
        return _merged(np.arange(len(times)))
    return moments * _STRETCHES // (moments.max() + 1)


def _numbered(labels: np.ndarray) -> np.ndarray:
    return _merged(np.unique(labels, return_inverse=True)[1])


def _merged(blocks: np.ndarray) -> np.ndarray:
    """Independent blocks merged at random into fewer are still independent, and quicker to resample."""
    count = blocks.max() + 1
    if count <= _MOST_BLOCKS:
        return blocks
    return np.random.default_rng(0).permutation(count)[blocks] % _MOST_BLOCKS


def score_with_interval(metric: Metric, dataset: Dataset, predictions: np.ndarray) -> Score:
    if len(dataset) == 0:
        return Score(None)
    value = metric(dataset.target, predictions, dataset.weights, dataset.groups)
    losses = metric.row_losses(dataset.target, predictions)
    intervals: list[Sequence[float]] = []
    for blocks in blockings(dataset):
        intervals.append(_interval(value, _resampled(metric, dataset, predictions, blocks), blocks))
        if losses is not None and (means := _studentised(losses, dataset.row_weights, blocks)):
            intervals.append([metric.from_mean(max(mean, 0)) for mean in means])
    limits = -np.inf if metric.family == "r2" else 0, 1 if metric.higher_is_better else np.inf
    return _score(value, intervals, limits)


def compare(
    metric: Metric, dataset: Dataset, challenger: np.ndarray, references: Sequence[tuple[str, np.ndarray]]
) -> list[Comparison]:
    """The challenger against each named reference. One seed gives all of them the same resamples."""
    if len(dataset) == 0:
        return [Comparison(name, None, None, Score(None)) for name, _ in references]
    ways = blockings(dataset)
    sign = 1 if metric.higher_is_better else -1
    ours = metric(dataset.target, challenger, dataset.weights, dataset.groups)
    our_draws = [_resampled(metric, dataset, challenger, blocks) for blocks in ways]
    comparisons = []
    for name, predictions in references:
        theirs = metric(dataset.target, predictions, dataset.weights, dataset.groups)
        gain = sign * (ours - theirs)
        intervals = [
            _interval(gain, sign * (draws - _resampled(metric, dataset, predictions, blocks)), blocks)
            for blocks, draws in zip(ways, our_draws, strict=True)
        ]
        score = _score(gain, intervals, (-np.inf, np.inf))
        comparisons.append(Comparison(name, _known(theirs), _known(ours), score))
    return comparisons


def _resampled(metric: Metric, dataset: Dataset, predictions: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """The score on each of many resamples of the blocks, drawn with replacement."""
    repeats, weights = _repeats(blocks), dataset.row_weights
    losses = metric.row_losses(dataset.target, predictions)
    if losses is not None:
        with np.errstate(invalid="ignore"):  # a resample may hold only rows of no weight
            means = repeats @ np.bincount(blocks, losses * weights) / (repeats @ np.bincount(blocks, weights))
        return np.asarray(metric.from_mean(means))
    score = metric.bind(dataset.target, predictions, dataset.groups)
    resamples = max(_FEWEST_RESAMPLES, _ROW_VISITS // predictions.size)
    return np.array([score(times[blocks] * weights) for times in repeats[:resamples]])


def _repeats(blocks: np.ndarray) -> np.ndarray:
    """How often each block (column) is drawn in each resample (row)."""
    count = blocks.max() + 1
    drawn = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    drawn += count * np.arange(_RESAMPLES)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def _studentised(losses: np.ndarray, weights: np.ndarray, blocks: np.ndarray) -> tuple[float, float] | None:
    """The bootstrap-t interval of a mean loss. Percentiles alone fall short of a long tail of losses."""
    sizes, repeats = np.bincount(blocks, weights), _repeats(blocks)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = losses @ weights / sizes.sum()
        excess = np.bincount(blocks, (losses - mean) * weights)
        total = repeats @ excess
        shift = total / (repeats @ sizes)
        variance = (
            repeats @ excess**2 - 2 * shift * (repeats @ (excess * sizes)) + shift**2 * (repeats @ sizes**2)
        )
        pivots = np.quantile(total / np.sqrt(variance), [0.975, 0.025])
    # A resample that misses every rare loss has next to no spread, and a pivot without bound.
    low, high = mean - pivots.clip(-_LARGEST_PIVOT, _LARGEST_PIVOT) * np.sqrt(excess @ excess) / sizes.sum()
    return (low, high) if np.isfinite([low, high]).all() else None


def _interval(value: float, draws: np.ndarray, blocks: np.ndarray) -> tuple[float, float]:
    """Percentiles, moved out as Student's t asks: resampling a few blocks understates their spread."""
    count, usable = blocks.max() + 1, draws[np.isfinite(draws)]
    if count < 2 or len(usable) < len(draws) / 2:
        return math.nan, math.nan
    reach = stdtrit(min(count, len(usable)) - 1, 0.975) * math.sqrt(count / (count - 1))
    if len(usable) < _RESAMPLES / 2 or ndtr(-reach) * len(usable) < 5:  # too far out for percentiles
        margin = reach * usable.std(ddof=1)
        return value - margin, value + margin
    low, high = np.quantile(usable, [ndtr(-reach), ndtr(reach)])
    return min(low, value), max(high, value)


def _score(value: float, intervals: Sequence[Sequence[float]], limits: tuple[float, float]) -> Score:
    """With the widest interval that these give, within the limits."""
    return Score(*map(_known, (value, *np.clip([np.min(intervals), np.max(intervals)], *limits))))


def _known(value: float) -> float | None:
    return float(value) + 0.0 if math.isfinite(value) else None  # the sum turns -0.0 into 0.0
