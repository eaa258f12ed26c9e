"""Cross-validation of one configuration, on rows that are binned once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import lightgbm as lgb
import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import Split
from regrow.learn.features.encoding import Plan
from regrow.learn.lgbm.binning import Binned, bin_rows
from regrow.learn.lgbm.boosting import Booster, Model
from regrow.learn.lgbm.parameters import Params
from regrow.learn.lgbm.trees import count_nodes
from regrow.learn.problem import LEAST_ROUNDS, Problem
from regrow.learn.search.validation_loss import ValidationLoss

_MAX_ROUNDS, _DART_ROUNDS, _ROUNDS_A_TRIAL = 1500, 200, 100
_WANDERING_ROUNDS = 40
_PERFECT = 0.005
"""Of the first round's loss, what is left when there is nothing more to learn."""
_CHECK_GROWTH = 1.15
_PATIENCE, _PATIENCE_ROUNDS = 1.25, 12
_FLAT = 0.0003
"""A relative gain too small to be worth more trees."""


class Stopped(Exception):
    """The trial cannot be completed, or need not be."""

    def __init__(self, *, hopeless: bool) -> None:
        self.hopeless = hopeless


@dataclass(frozen=True, eq=False)
class Outcome:
    """A configuration that went through every fold."""

    searched: Params
    loss: float
    rounds: int
    nodes: int
    seconds: float
    """What boosting this far took on one fold."""
    converged: bool
    """False if it was still gaining when it reached the size or time that a final model may have."""
    predictions: np.ndarray
    curve: tuple[tuple[int, float], ...]
    boosters: Sequence[Model] = field(repr=False)


@dataclass(frozen=True)
class _Check:
    rounds: int
    nodes: int
    seconds: float
    predictions: np.ndarray


class Fold:
    def __init__(self, problem: Problem, plan: Plan, dataset: Dataset, split: Split) -> None:
        self._problem, self._plan = problem, plan
        self._examples, self._split = dataset, split

    @property
    def learning(self) -> Dataset:
        return self._examples.take(self._split[0])

    @cached_property
    def unseen(self) -> Dataset:
        return self._examples.take(self._split[1])

    @cached_property
    def binned(self) -> Binned:
        return bin_rows(self._problem, self._plan, self.learning)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The unseen rows, encoded."""
        return self.binned.encoder.encode(self.unseen.columns)

    @cached_property
    def _validation(self) -> lgb.Dataset:
        return self.binned.beside(self._problem, self.matrix)

    def start(self, params: Params) -> Booster:
        booster = Booster(self._problem, self.binned, params)
        booster.add_valid(self._validation, "unseen")
        return booster


class CrossValidation:
    def __init__(
        self, problem: Problem, plan: Plan, dataset: Dataset, splits: list[Split], fold_seconds: float
    ) -> None:
        """`fold_seconds` is the most boosting on one fold that the final fit could afford to repeat."""
        self.problem, self.plan, self.dataset, self.splits = problem, plan, dataset, splits
        self.fold_seconds = fold_seconds
        self.folds = [Fold(problem, plan, dataset, split) for split in splits]
        self.validation = ValidationLoss(problem.metric, dataset, [unseen for _, unseen in splits])

    def with_plan(self, plan: Plan) -> "CrossValidation":
        return CrossValidation(self.problem, plan, self.dataset, self.splits, self.fold_seconds)

    def with_splits(self, splits: list[Split]) -> "CrossValidation":
        """On further splits after its own, whose bins are kept."""
        wider = CrossValidation(self.problem, self.plan, self.dataset, splits, self.fold_seconds)
        wider.folds[: len(self.folds)] = self.folds
        return wider

    def bars(self, rival: Outcome) -> tuple[float, ...]:
        """The losses, after the first fold and after the second, that are clearly worse than the rival's."""
        return tuple(
            self.validation.loss(rival.predictions[:end]) * (1 + 0.02 + 2 / math.sqrt(end))
            for end in self.validation.ends[:-1][:2]
        )

    def run(self, searched: Params, deadline: float = math.inf, bars: Sequence[float] = ()) -> Outcome:
        """Raises Stopped at the deadline, or once its loss is above one of the bars."""
        params = self.problem.params(searched)
        checks: list[list[_Check]] = []
        boosters, converged = [], True
        # dart rewrites its earlier trees, so there is no going back to a better round.
        to_the_end = "num_iterations" in params or params.get("boosting") == "dart"
        for fold in self.folds:
            if self.problem.budget.spent > deadline:
                raise Stopped(hopeless=False)
            boosters.append(fold.start(params))
            boosting = self._boost(boosters[-1], params, deadline)
            if checks:
                checks.append([next(boosting) for _ in checks[0]])
            else:
                first, converged = self._until_no_gain(boosting, to_the_end)
                checks.append(first)
            if len(checks) <= len(bars):
                so_far = min(map(self.validation.loss, _pooled(checks)[-8:]))
                if so_far > bars[len(checks) - 1]:
                    raise Stopped(hopeless=True)
        pooled = _pooled(checks)
        losses = [self.validation.loss(predictions) for predictions in pooled]
        best = len(losses) - 1 if to_the_end else self._best_place(losses)
        chosen = [fold_checks[best] for fold_checks in checks]
        return Outcome(
            searched,
            losses[best],
            chosen[0].rounds,
            round(np.mean([check.nodes for check in chosen])),
            float(np.mean([check.seconds for check in chosen])),
            converged or best < len(losses) - 1,
            pooled[best],
            tuple((check.rounds, loss) for check, loss in zip(checks[0], losses, strict=True)),
            boosters,
        )

    def _best_place(self, losses: list[float]) -> int:
        """The first check that is as good as any. Metrics of ranks or decisions have lucky dips."""
        curve = np.array(losses)
        if self.problem.metric.family not in ("logloss", "rmse", "mae", "mape", "r2", "quantile"):
            curve = np.convolve(np.pad(curve, 2, "edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
        return int((curve <= curve.min() * (1 + _FLAT)).argmax())

    def _boost(self, booster: Booster, params: Params, deadline: float) -> Iterator[_Check]:
        """Reports at rounds that lie ever further apart, which keeps scoring a small part of the cost."""
        budget, trials = self.problem.budget, self.problem.settings.trials
        # Without a clock, it is the number of trials that says how much effort is wanted.
        most = _DART_ROUNDS if params.get("boosting") == "dart" else _MAX_ROUNDS
        last = int(params.get("num_iterations", min(_ROUNDS_A_TRIAL * (trials or most), most)))
        started, due = budget.spent, 1
        for rounds in range(1, last + 1):
            booster.advance()
            if budget.spent > deadline:
                raise Stopped(hopeless=False)
            if rounds in (due, last):
                due = max(rounds + min(rounds, 4), int(rounds * _CHECK_GROWTH))
                yield _Check(
                    rounds, count_nodes(booster), budget.spent - started, booster.unseen_predictions()
                )

    def _until_no_gain(self, boosting: Iterator[_Check], fixed_rounds: bool) -> tuple[list[_Check], bool]:
        checks: list[_Check] = []
        losses: list[float] = []
        best, best_rounds = math.inf, 0
        # NDCG wanders; and after a change over time, the latest fold may gain nothing while the others would.
        least = _WANDERING_ROUNDS if self.dataset.times is not None or self.problem.task == "ranking" else 0
        # Other folds may peak later than this one.
        patience = _PATIENCE if len(self.folds) == 1 else _PATIENCE * _CHECK_GROWTH
        for check in boosting:
            if checks and check.nodes > self.problem.settings.node_limit:
                return checks, False
            checks.append(check)
            losses.append(self.validation.smooth_loss(check.predictions))
            if losses[-1] < best * (1 - _FLAT):
                best, best_rounds = losses[-1], check.rounds
            stalled = check.rounds >= max(best_rounds * patience + _PATIENCE_ROUNDS, least)
            if not fixed_rounds and (stalled or losses[-1] < _PERFECT * losses[0]):
                break
            if check.seconds > self.fold_seconds and check.rounds >= LEAST_ROUNDS / 2:
                return checks, False
        return checks, True


def _pooled(checks: list[list[_Check]]) -> list[np.ndarray]:
    return [np.concatenate([check.predictions for check in row]) for row in zip(*checks, strict=True)]
