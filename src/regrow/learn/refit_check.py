"""Whether a refit, which no unseen rows are left to judge, may stand in for the judged model."""

import numpy as np

from regrow.tables.kinds import Task


def refit_holds(
    task: Task, judged: np.ndarray, refitted: np.ndarray, target: np.ndarray | None = None
) -> bool:
    """Whether the refitted model's predictions stay close to those of the model that was judged.

    On the holdout, pass its `target`: the refit has learned those rows, so a move towards it is no fault.
    """
    if judged.shape != refitted.shape or not np.isfinite(refitted).all():
        return False
    if task == "ranking":  # only the order counts
        return bool(np.ptp(judged) and np.ptp(refitted) and np.corrcoef(judged, refitted)[0, 1] > 0.6)
    move = refitted - judged
    allowed = 0.5**2 * np.mean((judged - judged.mean(axis=0)) ** 2)
    if target is not None:
        actual = target[:, None] == np.arange(judged.shape[1]) if judged.ndim == 2 else target
        error = actual - judged
        if np.mean((actual - refitted) ** 2) > 1.25 * np.mean(error**2):
            return False
        if error.any():
            move = move - error * np.clip(np.sum(move * error) / np.sum(error**2), 0, 1)
        allowed = max(allowed, 0.5**2 * np.mean(error**2))
    return bool(np.mean(move**2) <= allowed)
