"""Ridge, logistic or softmax regression on all folds at once, by conjugate gradients.

Each pass over the sparse matrix serves every fold. It stops when the rows that the folds left out gain no
more, so no penalty has to be tuned.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

_MOST_STEPS, _PATIENCE, _LEAST_GAIN = 60, 3, 0.001
_PENALTY, _PENALTY_OF_ODDS = 1.0, 0.1
_LEAST_CURVATURE, _LONGEST_STEP = 0.01, 0.7
"""Newton's step goes much too far for a rare class."""


class Solution(NamedTuple):
    weights: np.ndarray
    intercepts: np.ndarray
    """Both are of the model on all rows."""
    out_of_fold: np.ndarray


def solve(
    rows: sparse.csr_array,
    cells: sparse.csr_array,
    targets: np.ndarray,
    row_weights: np.ndarray,
    folds: np.ndarray,
    *,
    are_classes: bool,
) -> Solution:
    """The design is `rows @ cells`, so a text that repeats is held once. Arrays are (row, model, output)."""
    own, targets = (np.arange(len(folds)), folds), targets.astype(np.float32)[:, None]
    counted = (folds[:, None] != np.arange(folds.max() + 2)) * row_weights[:, None]
    counted = counted.astype(np.float32)[:, :, None]
    is_single, penalty = targets.shape[2] == 1, _PENALTY_OF_ODDS if are_classes else _PENALTY
    means = ((targets * counted).sum(0) + are_classes / 2) / (counted.sum(0) + 1)
    intercepts = np.log(means / (1 - means * is_single)) if are_classes else means
    scores = np.tile(intercepts, (len(folds), 1, 1))
    weights = direction = gradient = np.zeros((cells.shape[1], *intercepts.shape), np.float32)
    best, best_loss, patience = Solution(weights[:, -1], intercepts[-1], scores[own]), np.inf, _PATIENCE
    for _ in range(_MOST_STEPS):
        predicted = (expit(scores) if is_single else softmax(scores, 2)) if are_classes else scores
        loss = row_weights @ _losses(targets[:, 0], predicted[own], are_classes)
        if loss < best_loss * (1 - _LEAST_GAIN):
            best, best_loss, patience = Solution(weights[:, -1], intercepts[-1], scores[own]), loss, _PATIENCE
        elif not (patience := patience - 1):
            break
        residuals = (targets - predicted) * counted
        curvature = (
            np.maximum(predicted * (1 - predicted), _LEAST_CURVATURE) * counted if are_classes else counted
        )
        total = curvature.sum(0) + 1e-9
        shift = residuals.sum(0) / total
        residuals -= curvature * shift
        before, gradient = gradient, _times(cells.T, _times(rows.T, residuals)) - penalty * weights
        memory = (_dot(gradient, gradient) - _dot(gradient, before)) / (_dot(before, before) + 1e-9)
        direction = gradient + direction * np.maximum(memory, 0)
        change = _times(rows, _times(cells, direction))
        centre = (change * curvature).sum(0) / total
        change -= centre
        step = _dot(gradient, direction) / (
            _dot(change * curvature, change) + penalty * _dot(direction, direction) + 1e-9
        )
        if are_classes:
            step = np.minimum(step, _LONGEST_STEP / np.sqrt(_dot(change, change) / change[:, 0].size + 1e-9))
        weights, intercepts = weights + step * direction, intercepts + shift - step * centre
        scores += shift + step * change
    return best


def _times(matrix: sparse.sparray, values: np.ndarray) -> np.ndarray:
    return (matrix @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each model."""
    return np.einsum("ijk,ijk->j", one, other)[:, None]


def _losses(targets: np.ndarray, predicted: np.ndarray, are_classes: bool) -> np.ndarray:
    if not are_classes:
        return np.square(targets - predicted)[:, 0]
    of_others = 1 - predicted if targets.shape[1] == 1 else 1
    return -np.log(np.where(targets > 0, predicted, of_others) + 1e-9).sum(1)
