"""Cross-validation with early stopping and pruning. Each fold is binned once for all trials."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import lightgbm as lgb
import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import Split, split_times
from regrow.learn.boosting import BinnedData, Booster, Model, bin_rows
from regrow.learn.lgbm.matrix import Features, Memory
from regrow.learn.lgbm.parameters import Params
from regrow.learn.problem import MIN_ROUNDS, Problem
from regrow.learn.validation.loss import ValidationLoss

_MAX_ROUNDS, _DART_ROUNDS, _ROUNDS_PER_TRIAL = 1500, 200, 100
_MIN_NOISY_ROUNDS = 40
_CHECKPOINT_GROWTH = 1.15
_PATIENCE, _PATIENCE_ROUNDS = 1.25, 12
_PERFECT = 0.005
"""Below this share of the first round's loss, there is nothing more to learn."""
_MIN_GAIN = 0.0003
"""A smaller relative gain is not worth more trees."""


class Stopped(Exception):
    """Its argument is the trial's state: "pruned", or "cut" by the deadline."""


@dataclass(frozen=True, eq=False)
class CVResult:
    """A set of hyperparameters that was scored on every fold."""

    searched: Params
    loss: float
    rounds: int
    nodes: int
    seconds: float
    """The time for these rounds on one fold."""
    converged: bool
    """False if it was still improving when it reached the size or the time that a final model may have."""
    predictions: np.ndarray
    curve: tuple[tuple[int, float], ...]
    boosters: Sequence[Model] = field(repr=False)


class _Checkpoint(NamedTuple):
    rounds: int
    nodes: int
    seconds: float
    predictions: np.ndarray


@dataclass(frozen=True, eq=False)
class Fold:
    problem: Problem
    features: Features
    dataset: Dataset
    split: Split
    memory: Memory = field(default_factory=dict)

    @property
    def training(self) -> Dataset:
        return self.dataset.take(self.split[0])

    @cached_property
    def validation(self) -> Dataset:
        return self.dataset.take(self.split[1])

    @cached_property
    def binned(self) -> BinnedData:
        return bin_rows(self.problem, self.features, self.training, self.memory)

    @cached_property
    def binned_validation(self) -> lgb.Dataset:
        """LightGBM only keeps the scores of these rows up to date, so they need no labels."""
        matrix, rows = self.binned.encoder.encode(self.validation.columns), self.binned.rows
        labels, scores = np.zeros(len(matrix)), self.problem.init_scores(matrix)
        return rows.create_valid(matrix, labels, init_score=scores, params=rows.params).construct()


class CrossValidation:
    def __init__(
        self, problem: Problem, features: Features, dataset: Dataset, splits: list[Split], fold_seconds: float
    ) -> None:
        """`fold_seconds` is the longest boosting on one fold that the final fit could afford to repeat."""
        self.problem, self.features, self.dataset, self.splits = problem, features, dataset, splits
        self.fold_seconds, self.training_rows = fold_seconds, len(splits[0][0])
        self.folds = [Fold(problem, features, dataset, split) for split in splits]
        self.validation = ValidationLoss(problem.metric, dataset, [rows for _, rows in splits])

    @property
    def runs_forward(self) -> bool:
        """Whether the validation rows are later than the training rows."""
        times, (training, validation) = split_times(self.dataset), self.splits[0]
        return times is not None and times[training].max() <= self.dataset.gap.last_known(
            times[validation].min()
        )

    def reusing_bins(self, problem: Problem, splits: list[Split]) -> CrossValidation:
        """The problem must give these rows the same labels, and the splits must begin with the present ones."""
        other = CrossValidation(problem, self.features, self.dataset, splits, self.fold_seconds)
        other.folds[: len(self.folds)] = self.folds
        return other

    def with_features(self, features: Features) -> CrossValidation:
        other = CrossValidation(self.problem, features, self.dataset, self.splits, self.fold_seconds)
        other.folds = [replace(fold, problem=self.problem, features=features) for fold in self.folds]
        return other

    def pruning_limits(self, best: CVResult) -> tuple[float, ...]:
        """The losses, after the first fold and after the second, that are clearly worse than the best trial's."""
        return tuple(
            self.validation.loss(best.predictions[:end]) * (1 + 0.02 + 2 / math.sqrt(end))
            for end in self.validation.ends[:-1][:2]
        )

    def run(self, searched: Params, deadline: float = math.inf, limits: Sequence[float] = ()) -> CVResult:
        """Raises Stopped at the deadline, or when the loss is above one of the pruning limits."""
        params = self.problem.params(searched)
        by_fold: list[list[_Checkpoint]] = []
        boosters, converged = [], True
        # dart rewrites its earlier trees, so it cannot go back to a better round.
        fixed_rounds = "num_iterations" in params or params.get("boosting") == "dart"
        for index, fold in enumerate(self.folds):
            if self.problem.budget.spent > deadline:
                raise Stopped("cut")
            booster = Booster(self.problem, fold.binned, params)
            booster.add_valid(fold.binned_validation, "validation")
            boosters.append(booster)
            checkpoints = self._boost(booster, fold, params, deadline)
            if by_fold:
                by_fold.append([next(checkpoints) for _ in by_fold[0]])
            else:
                first, converged = self._stop_early(checkpoints, fixed_rounds)
                by_fold.append(first)
            if index < len(limits) and min(map(self.validation.loss, _pooled(by_fold)[-8:])) > limits[index]:
                raise Stopped("pruned")
        pooled = _pooled(by_fold)
        losses = [self.validation.loss(predictions) for predictions in pooled]
        best = len(losses) - 1 if fixed_rounds else self._best_checkpoint(losses)
        chosen = [points[best] for points in by_fold]
        return CVResult(
            searched,
            losses[best],
            chosen[0].rounds,
            round(np.mean([point.nodes for point in chosen])),
            max(float(np.mean([point.seconds for point in chosen])), 1e-6),
            converged or best < len(losses) - 1,
            pooled[best],
            tuple((point.rounds, loss) for point, loss in zip(by_fold[0], losses, strict=True)),
            boosters,
        )

    def _best_checkpoint(self, losses: list[float]) -> int:
        """The first that is as good as any. Metrics of ranks or decisions have lucky dips, so they are smoothed."""
        curve = np.array(losses)
        if self.problem.metric.family not in ("logloss", "rmse", "mae", "mape", "r2", "quantile"):
            curve = np.convolve(np.pad(curve, 2, "edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
        return int((curve <= curve.min() * (1 + _MIN_GAIN)).argmax())

    def _boost(self, booster: Booster, fold: Fold, params: Params, deadline: float) -> Iterator[_Checkpoint]:
        """The checkpoints get further and further apart, so that scoring stays a small part of the cost."""
        budget, trials = self.problem.budget, self.problem.settings.trials
        limit = _DART_ROUNDS if params.get("boosting") == "dart" else _MAX_ROUNDS
        # Without a time limit, the number of trials says how much effort the user wants.
        last = int(params.get("num_iterations", min(_ROUNDS_PER_TRIAL * (trials or limit), limit)))
        started, due = budget.spent, 1
        for rounds in range(1, last + 1):
            booster.advance()
            if budget.spent > deadline:
                raise Stopped("cut")
            if rounds in (due, last):
                due = max(rounds + min(rounds, 4), int(rounds * _CHECKPOINT_GROWTH))
                seconds = budget.spent - started
                predictions = self.problem.restored(booster.validation_predictions(), fold.validation.columns)
                yield _Checkpoint(rounds, booster.nodes, seconds, predictions)

    def _stop_early(
        self, checkpoints: Iterator[_Checkpoint], fixed_rounds: bool
    ) -> tuple[list[_Checkpoint], bool]:
        """Boosts the first fold. Returns its checkpoints, and whether it converged."""
        points: list[_Checkpoint] = []
        losses: list[float] = []
        best, best_rounds = math.inf, 0
        # NDCG is noisy. And after drift, the latest fold may gain nothing while the others would.
        is_noisy = self.dataset.times is not None or self.problem.task == "ranking"
        # Other folds may reach their best round later than this one.
        patience = _PATIENCE if len(self.folds) == 1 else _PATIENCE * _CHECKPOINT_GROWTH
        for point in checkpoints:
            if points and point.nodes > self.problem.settings.node_limit:
                return points, False
            points.append(point)
            losses.append(self.validation.smooth_loss(point.predictions))
            if losses[-1] < best * (1 - _MIN_GAIN):
                best, best_rounds = losses[-1], point.rounds
            enough = max(best_rounds * patience + _PATIENCE_ROUNDS, _MIN_NOISY_ROUNDS * is_noisy)
            if not fixed_rounds and (point.rounds >= enough or losses[-1] < _PERFECT * losses[0]):
                break
            if point.seconds > self.fold_seconds and point.rounds >= MIN_ROUNDS / 2:
                return points, False
        return points, True


def _pooled(by_fold: list[list[_Checkpoint]]) -> list[np.ndarray]:
    """For each checkpoint, the predictions of all folds, end to end."""
    return [np.concatenate([point.predictions for point in row]) for row in zip(*by_fold, strict=True)]
