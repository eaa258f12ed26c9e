"""Raw scores to predictions, by the same operations as LightGBM."""

import math

import numpy as np

from regrow.score.kernel.compiled import Kernel
from regrow.score.links import Curve


@Kernel
def apply_curve(raw: np.ndarray, curve: int, slope: float, divisor: int, out: np.ndarray) -> None:
    """`out` may be `raw` itself. `curve` is the value of a `links.Curve`."""
    outputs = raw.shape[1]
    for row in range(len(raw)):
        highest = -np.inf
        for output in range(outputs):
            score = raw[row, output] / divisor
            if curve == Curve.SIGMOID.value:
                score = 1.0 / (1.0 + math.exp(-slope * score))
            elif curve == Curve.EXPONENTIAL.value:
                score = math.exp(score)
            elif curve == Curve.SOFTPLUS.value:
                score = math.log1p(math.exp(score))
            elif curve == Curve.SIGNED_SQUARE.value:
                score *= abs(score)
            out[row, output] = score
            highest = score if score > highest else highest
        if curve == Curve.SOFTMAX.value:
            total = 0.0
            for output in range(outputs):
                out[row, output] = math.exp(out[row, output] - highest)
                total += out[row, output]
            for output in range(outputs):
                out[row, output] /= total
