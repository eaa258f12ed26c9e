"""How much each feature, or column, matters to a cross-validated model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.learn.boosting import Booster, bin_rows
from regrow.learn.lgbm.matrix import Features
from regrow.learn.problem import Problem
from regrow.learn.validation.cross_validation import CrossValidation, CVResult
from regrow.learn.validation.loss import ValidationLoss
from regrow.score.scorer import Scorer

_NULL_RUNS = 20
_PERMUTATION_ROWS, _PERMUTATION_CELLS = 5000, 1_000_000


def feature_gains(result: CVResult, kind: str = "gain") -> np.ndarray:
    """Each feature's share of the total; `kind` may also be "split"."""
    totals = np.sum([booster.feature_importance(kind, result.rounds) for booster in result.boosters], axis=0)
    return totals / (totals.sum() or 1)


def by_gain(cv: CrossValidation, result: CVResult) -> Features:
    """The features, the largest gain first."""
    return tuple(cv.features[index] for index in np.argsort(-feature_gains(result), kind="stable"))


def column_gains(cv: CrossValidation, result: CVResult, kind: str = "gain") -> dict[str, float]:
    encoder = cv.folds[0].binned.encoder
    return dict(zip(encoder.inputs, encoder.by_input(feature_gains(result, kind)).tolist(), strict=True))


def permutations(
    cv: CrossValidation, result: CVResult, columns: Iterable[str], deadline: float
) -> Iterator[tuple[str, float, float]]:
    """Each column, the rise in validation loss when it is shuffled, and the standard error of that rise.

    Ends early at the deadline.
    """
    problem, random = cv.problem, np.random.default_rng(cv.problem.settings.seed)
    folds = cv.folds[: 1 + int(np.searchsorted(cv.validation.ends, _PERMUTATION_ROWS))]
    before = result.predictions[: cv.validation.ends[len(folds) - 1]]
    baseline, used = cv.validation.loss(before), column_gains(cv, result, "split")
    for column in columns:
        if problem.budget.spent > deadline:
            return
        if not used[column]:
            yield column, 0, 0
            continue
        parts = []
        for fold, booster in zip(folds, result.boosters, strict=False):
            table = _shuffled(fold.validation.columns, column, random)
            predictions = booster.predictions(fold.binned.encoder.encode(table), result.rounds)
            parts.append(problem.restored(predictions, table))
        after = np.concatenate(parts)
        yield column, cv.validation.loss(after) - baseline, cv.validation.noise(after, before)


def holdout_permutations(
    problem: Problem, scorer: Scorer, holdout: Dataset, columns: Iterable[str]
) -> dict[str, float]:
    """The rise in a finished model's loss when each column is shuffled."""
    width, random = len(scorer.preprocessing.encoder.features), np.random.default_rng(0)
    rows = sample(holdout.without_zero_weights(), min(_PERMUTATION_ROWS, _PERMUTATION_CELLS // width), 0)
    validation = ValidationLoss(problem.metric, rows)

    def loss(table: pa.Table) -> float:
        return validation.loss(scorer.predict(table, problem.threads))

    before = loss(rows.columns)
    return {name: loss(_shuffled(rows.columns, name, random)) - before for name in columns}


def _shuffled(table: pa.Table, column: str, random: np.random.Generator) -> pa.Table:
    values = table[column].take(random.permutation(len(table)))
    return table.set_column(table.schema.get_field_index(column), column, values)


def null_gains(cv: CrossValidation, result: CVResult, deadline: float) -> tuple[np.ndarray, np.ndarray]:
    """Gain by column on the real target, and on each of up to 20 shuffled ones."""
    problem, dataset = cv.problem, cv.folds[0].training
    random, params = np.random.default_rng(problem.settings.seed), problem.params(result.searched)
    runs: list[np.ndarray] = []
    while len(runs) <= _NULL_RUNS and (len(runs) < 2 or problem.budget.spent < deadline):
        # Binned again, because target encodings must come from the shuffled target too.
        target = random.permutation(dataset.target) if runs else dataset.target
        binned = bin_rows(problem, cv.features, replace(dataset, target=target))
        booster = Booster(problem, binned, params)
        booster.advance(min(result.rounds, 50))
        runs.append(binned.encoder.by_input(booster.feature_importance("gain")))
    return runs[0], np.array(runs[1:])
