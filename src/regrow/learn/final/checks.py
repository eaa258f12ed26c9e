"""Checks on a trained model: against LightGBM, its cross-validation, and the model that was evaluated."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrow.datasets.splits import sample
from regrow.learn.validation.cross_validation import CrossValidation, CVResult
from regrow.learn.validation.loss import ValidationLoss
from regrow.sampling import sample_rows
from regrow.score.parity import disagreement
from regrow.score.scorer import LightGBMScorer, Scorer
from regrow.tables.kinds import Task

_PARITY_ROWS, _LOSS_ROWS = 2000, 1000
_OF_LOSS, _OF_CONSTANT, _ERRORS = 0.1, 0.01, 3


def trial_rows(scorer: Scorer, columns: pa.Table) -> np.ndarray:
    """Encoded real rows, on which to compare a back end with LightGBM."""
    return scorer.preprocessing.encoder.encode(columns.take(sample_rows(len(columns), _PARITY_ROWS)))


def verified(scorer: Scorer, columns: pa.Table) -> tuple[Scorer, str | None]:
    """The same scorer. If the vector kernel disagrees with LightGBM: a scorer that calls LightGBM, and a warning."""
    warning = disagreement(scorer.forest, scorer.model_text, trial_rows(scorer, columns))
    return LightGBMScorer(scorer.model_text, scorer.preprocessing) if warning else scorer, warning


def is_worse_than_cv(scorer: Scorer, cv: CrossValidation, result: CVResult) -> bool:
    """Whether it scores the validation rows far worse than the trial did, although it has trained on them."""
    problem, validation_rows = cv.problem, cv.dataset.take(cv.validation.rows)
    rows = sample(replace(validation_rows, ids=np.arange(len(validation_rows))), _LOSS_ROWS, 0)
    expected = result.predictions[rows.ids]
    # The vector kernel may not be compiled yet, which would take seconds of the budget.
    found = LightGBMScorer(scorer.model_text, scorer.preprocessing).predict(rows.columns, problem.threads)
    validation = ValidationLoss(problem.metric, rows)
    constant = np.broadcast_to(expected.mean(axis=0), expected.shape)
    # The second term allows for a loss so near to 0 that even twice as much does not matter.
    allowed = (1 + _OF_LOSS) * validation.loss(expected) + _OF_CONSTANT * validation.loss(constant)
    excess = validation.loss(found) - allowed
    return excess > 0 and excess > _ERRORS * validation.noise(found, expected)


def refit_holds(
    task: Task, evaluated: np.ndarray, refitted: np.ndarray, target: np.ndarray | None = None
) -> bool:
    """Whether the refitted model's predictions stay close to those of the model that was evaluated.

    On the holdout, pass its `target`: the refit has trained on those rows, so it may move towards the target.
    """
    if evaluated.shape != refitted.shape or not np.isfinite(refitted).all():
        return False
    if task == "ranking":  # only the order counts
        return bool(np.ptp(evaluated) and np.ptp(refitted) and np.corrcoef(evaluated, refitted)[0, 1] > 0.6)
    move = refitted - evaluated
    allowed = 0.5**2 * np.mean((evaluated - evaluated.mean(axis=0)) ** 2)
    if target is not None:
        actual = target[:, None] == np.arange(evaluated.shape[1]) if evaluated.ndim == 2 else target
        error = actual - evaluated
        if np.mean((actual - refitted) ** 2) > 1.25 * np.mean(error**2):
            return False
        if error.any():
            move = move - error * np.clip(np.sum(move * error) / np.sum(error**2), 0, 1)
        allowed = max(allowed, 0.5**2 * np.mean(error**2))
    return bool(np.mean(move**2) <= allowed)
