"""How much each feature, or column, matters to a cross-validated model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.learn.lgbm.binning import bin_rows
from regrow.learn.lgbm.boosting import Booster
from regrow.learn.problem import Problem
from regrow.learn.search.cross_validation import CrossValidation, Outcome
from regrow.learn.search.validation_loss import ValidationLoss
from regrow.score.scorer import Scorer

NULL_RUNS = 20
_PERMUTATION_ROWS, _PERMUTATION_CELLS = 5000, 1_000_000


def feature_gains(outcome: Outcome, kind: str = "gain") -> np.ndarray:
    """By matrix column, as shares of the whole; `kind` may also be "split"."""
    totals = np.sum([one.feature_importance(kind, outcome.rounds) for one in outcome.boosters], axis=0)
    return totals / (totals.sum() or 1)


def column_gains(cv: CrossValidation, outcome: Outcome, kind: str = "gain") -> dict[str, float]:
    encoder = cv.folds[0].binned.encoder
    return dict(zip(encoder.inputs, encoder.by_input(feature_gains(outcome, kind)).tolist(), strict=True))


def permutations(
    cv: CrossValidation, outcome: Outcome, columns: Iterable[str], deadline: float
) -> Iterator[tuple[str, float, float]]:
    """Each column, the rise in loss on unseen rows when it is shuffled, and that rise's standard error.

    Ends early at the deadline.
    """
    problem, random = cv.problem, np.random.default_rng(cv.problem.settings.seed)
    folds = cv.folds[: 1 + int(np.searchsorted(cv.validation.ends, _PERMUTATION_ROWS))]
    before = outcome.predictions[: cv.validation.ends[len(folds) - 1]]
    base, used = cv.validation.loss(before), column_gains(cv, outcome, "split")
    for column in columns:
        if problem.budget.spent > deadline:
            return
        if not used[column]:
            yield column, 0, 0
            continue
        parts = []
        for fold, booster in zip(folds, outcome.boosters, strict=False):
            table = _shuffled(fold.unseen.columns, column, random)
            parts.append(booster.predictions(fold.binned.encoder.encode(table), outcome.rounds))
        after = np.concatenate(parts)
        yield column, cv.validation.loss(after) - base, cv.validation.noise(after, before)


def holdout_permutations(
    problem: Problem, scorer: Scorer, holdout: Dataset, columns: Iterable[str]
) -> dict[str, float]:
    """The rise in a finished model's loss when each column is shuffled."""
    rows = sample(
        holdout, min(_PERMUTATION_ROWS, _PERMUTATION_CELLS // len(scorer.preprocessing.encoder.features)), 0
    )
    validation, random = (
        ValidationLoss(problem.metric, rows, [np.arange(len(rows))]),
        np.random.default_rng(0),
    )

    def loss(table: pa.Table) -> float:
        return validation.loss(scorer.predict(table, problem.threads))

    before = loss(rows.columns)
    return {name: loss(_shuffled(rows.columns, name, random)) - before for name in columns}


def _shuffled(table: pa.Table, column: str, random: np.random.Generator) -> pa.Table:
    values = table[column].take(random.permutation(len(table)))
    return table.set_column(table.schema.get_field_index(column), column, values)


def null_gains(cv: CrossValidation, outcome: Outcome, deadline: float) -> tuple[np.ndarray, np.ndarray]:
    """Gain by column on the real target, and on each of up to NULL_RUNS shuffled ones."""
    problem, dataset = cv.problem, cv.folds[0].learning
    random, params = np.random.default_rng(problem.settings.seed), problem.params(outcome.searched)
    runs: list[np.ndarray] = []
    while len(runs) <= NULL_RUNS and (len(runs) < 2 or problem.budget.spent < deadline):
        # Binned afresh, because target means must come from the shuffled target too.
        target = random.permutation(dataset.target) if runs else dataset.target
        binned = bin_rows(problem, cv.plan, replace(dataset, target=target))
        booster = Booster(problem, binned, params)
        for _ in range(min(outcome.rounds, 50)):
            booster.advance()
        runs.append(binned.encoder.by_input(booster.feature_importance("gain")))
    return runs[0], np.array(runs[1:])
