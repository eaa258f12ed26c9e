"""Checks on a trained model: against LightGBM, its cross-validation, and the model that was evaluated."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrow.datasets.splits import sample
from regrow.learn.search.cross_validation import CrossValidation, Outcome
from regrow.learn.search.validation_loss import ValidationLoss
from regrow.sampling import sample_rows
from regrow.score.parity import disagreement
from regrow.score.scorer import LightGBMScorer, Scorer
from regrow.tables.kinds import Task

_PARITY_ROWS, _LOSS_ROWS = 2000, 1000
_OF_LOSS, _OF_CONSTANT, _ERRORS = 0.1, 0.01, 3


def trial_rows(scorer: Scorer, columns: pa.Table) -> np.ndarray:
    """Real rows, encoded, to try a back end on."""
    return scorer.preprocessing.encoder.encode(columns.take(sample_rows(len(columns), _PARITY_ROWS)))


def verified(scorer: Scorer, columns: pa.Table) -> tuple[Scorer, str | None]:
    """The scorer; or, if the vector kernel disagrees, one that asks LightGBM, and a sentence on the fault."""
    fault = disagreement(scorer.forest, scorer.model_text, trial_rows(scorer, columns))
    return LightGBMScorer(scorer.model_text, scorer.preprocessing) if fault else scorer, fault


def falls_short(scorer: Scorer, cv: CrossValidation, outcome: Outcome) -> bool:
    """Whether it is far worse on the folds' unseen rows than the outcome, though it has learned from them."""
    problem, unseen = cv.problem, cv.dataset.take(cv.validation.rows)
    some = sample(replace(unseen, ids=np.arange(len(unseen))), _LOSS_ROWS, 0)
    promised = outcome.predictions[some.ids]
    # The vector kernel may not be compiled yet, which would take seconds of the budget.
    found = LightGBMScorer(scorer.model_text, scorer.preprocessing).predict(some.columns, problem.threads)
    validation = ValidationLoss(problem.metric, some, [np.arange(len(some))])
    constant = np.broadcast_to(promised.mean(axis=0), promised.shape)
    # The second term spares a loss so near to 0 that twice as much is still none.
    allowed = (1 + _OF_LOSS) * validation.loss(promised) + _OF_CONSTANT * validation.loss(constant)
    excess = validation.loss(found) - allowed
    return excess > 0 and excess > _ERRORS * validation.noise(found, promised)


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
