"""The target and the row weights as LightGBM gets them, scaled so that their units do not matter.

LightGBM holds both in single precision, and its objectives and penalties assume values of about 1.
"""

import math
from dataclasses import dataclass

import numpy as np

_SPREAD_AT = 0.75
_JITTER = 1e-5
_MAX_LABEL = 1e20
"""The largest scaled label, so that sums of its squares stay finite."""


@dataclass(frozen=True)
class Unit:
    """The trees learn (target - offset) / size."""

    offset: float = 0
    size: float = 1
    spread: float = 1

    def of_raw(self, log_link: bool) -> tuple[float, float]:
        """The factor and the addend that convert the trees' raw scores to the target's unit."""
        return (1, math.log(self.size)) if log_link else (self.size, self.offset)


def spread(values: np.ndarray) -> float:
    """A typical distance from the median. It is robust to outliers, and to many values that equal the median."""
    distances = np.abs(values - np.median(values))
    if not len(distances := distances[distances > 0]):
        return 1
    return float(max(np.quantile(distances, _SPREAD_AT, method="lower"), distances.max() / _MAX_LABEL))


def jittered(labels: np.ndarray, seed: int) -> np.ndarray:
    """For objectives that use only the sign of an error. A score equal to a common label would get no gradient."""
    return labels + _JITTER * np.maximum(np.abs(labels), 1) * np.random.default_rng(seed).random(len(labels))


def capped_weights(weights: np.ndarray | None) -> np.ndarray | None:
    """Scales the weights to a mean of 1, so that the penalties have the same effect as without weights.

    They are capped at the mean times the square root of their count, as in truncated importance sampling. Next to a
    heavier row, all others would be too light to split on, and that row alone would choose the model.
    """
    if weights is None or not weights.any():
        return None
    weights = weights / weights.max()
    ordered = np.sort(weights[weights > 0])
    root = math.sqrt(len(ordered))
    capped = np.arange(math.ceil(root))
    weights = np.minimum(weights, (ordered.cumsum()[-1 - capped] / (root - capped)).min())
    return weights / weights.mean()
