"""The target and the row weights as the trees learn them: free of the units that they came in.

LightGBM holds both in single precision, and its objectives and penalties take them to be of about size 1.
"""

import math
from dataclasses import dataclass

import numpy as np

_SPREAD_AT = 0.75
_JITTER = 1e-5
_WIDEST = 1e20
"""The most that a label may be, so that sums of its squares stay finite."""


@dataclass(frozen=True)
class Unit:
    """The trees learn (target - offset) / size."""

    offset: float = 0
    size: float = 1

    def of_raw(self, log_link: bool) -> tuple[float, float]:
        """The factor, and then the addend, that take the trees' raw scores to the target's."""
        return (1, math.log(self.size)) if log_link else (self.size, self.offset)


def spread(values: np.ndarray) -> float:
    """A usual distance from the median, however many values are equal to it and whatever a few outliers do."""
    distances = np.abs(values - np.median(values))
    if not len(distances := distances[distances > 0]):
        return 1
    return float(max(np.quantile(distances, _SPREAD_AT, method="lower"), distances.max() / _WIDEST))


def untied(labels: np.ndarray, seed: int) -> np.ndarray:
    """For objectives that see only the sign of an error: a score on a common value would get no gradient."""
    return labels + _JITTER * np.maximum(np.abs(labels), 1) * np.random.default_rng(seed).random(len(labels))


def tempered(weights: np.ndarray | None) -> np.ndarray | None:
    """At a mean of 1, where the penalties mean what they do without weights.

    None is above the mean times the root of their number, as in truncated importance sampling. Beside a heavier row,
    all others would be too light to split on, and its error alone would choose the model.
    """
    if weights is None or not weights.any():
        return None
    weights = weights / weights.max()
    ordered = np.sort(weights[weights > 0])
    root = math.sqrt(len(ordered))
    capped = np.arange(math.ceil(root))
    weights = np.minimum(weights, (ordered.cumsum()[-1 - capped] / (root - capped)).min())
    return weights / weights.mean()
