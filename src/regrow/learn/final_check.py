"""Whether the final fit did what cross-validation promised."""

from dataclasses import replace

import numpy as np

from regrow.learn.folds import CrossValidation, Outcome
from regrow.learn.judging import Judging
from regrow.learn.splits import sample
from regrow.score.scorer import LightGBMScorer, Scorer

_ROWS = 1000
_OF_LOSS, _OF_CONSTANT, _ERRORS = 0.1, 0.01, 3


def falls_short(scorer: Scorer, cv: CrossValidation, outcome: Outcome) -> bool:
    """Whether it is far worse on the folds' unseen rows than the outcome, though it has learned from them."""
    problem, unseen = cv.problem, cv.examples.take(cv.judging.rows)
    some = sample(replace(unseen, ids=np.arange(len(unseen))), _ROWS, 0)
    promised = outcome.predictions[some.ids]
    # The vector kernel may not be compiled yet, which would take seconds of the budget.
    found = LightGBMScorer(scorer.model_text, scorer.recipe).predict(some.columns, problem.threads)
    judging = Judging(problem.metric, some, [np.arange(len(some))])
    constant = np.broadcast_to(promised.mean(axis=0), promised.shape)
    # The second term spares a loss so near to 0 that twice as much is still none.
    allowed = (1 + _OF_LOSS) * judging.loss(promised) + _OF_CONSTANT * judging.loss(constant)
    excess = judging.loss(found) - allowed
    return excess > 0 and excess > _ERRORS * judging.noise(found, promised)
