"""From labelled rows to a model, within a budget."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from threadpoolctl import ThreadpoolController

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.evaluate.metrics import Metric
from regrow.evaluate.thresholds import choose_threshold, read_aim
from regrow.learn import baselines
from regrow.learn.budget.sample_sizes import SampleSizes
from regrow.learn.features.encoding import plain_features
from regrow.learn.features.importance import holdout_permutations
from regrow.learn.features.selection import Selector
from regrow.learn.final.blending import choose_blend
from regrow.learn.final.checks import falls_short
from regrow.learn.final.fitting import (
    ROUNDS_GROWTH,
    Fit,
    Fitted,
    MemberPlan,
    fit,
    fit_of_first_fold,
    plan_courses,
)
from regrow.learn.final.initial_model import InitialModel, leaving_room
from regrow.learn.problem import Problem
from regrow.learn.search.loop import Search
from regrow.learn.search.runners import InProcess, Runner
from regrow.learn.search.stages import Tuning
from regrow.learn.search.warm_start import NOTHING_EARLIER, WarmStart
from regrow.learn.settings import LearnSettings
from regrow.score.scorer import Preprocessing, Scorer
from regrow.score.training_summary import Importance, LearnSummary, Member, Selection, Trial
from regrow.tables.schema.encoding_features import Plain

_FEW_TRIALS = 3
_REFIT_ALLOWANCE, _COMPLETE, _NEARLY_FULL = 2, 0.95, 0.8
_OVERRUN = 1.1
_PERMUTED_COLUMNS = 30


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """The blend's predictions for the rows that the search was judged on, each from folds without that row."""

    ids: np.ndarray
    folds: np.ndarray
    target: np.ndarray
    predictions: np.ndarray


class Learner:
    """Call baselines, tune, select, train and refit in this order; baselines and refit are optional.

    The budget counts the time inside these five. It never sees the holdout before `refit`.
    The settings must have passed `require_workable`.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: LearnSettings,
        metric: Metric,
        *,
        gap: float = 0,
        base: InitialModel | None = None,
        final_rows: int | None = None,
        earlier: WarmStart = NOTHING_EARLIER,
        resumed: Sequence[Trial] = (),
        on_trial: Callable[[Trial], None] | None = None,
        clock: Callable[[], float] = time.perf_counter,
        runner: Runner | None = None,
        final_fit: Fit = fit,
        initial_model: InitialModel | None = None,
        warm_start: WarmStart | None = None,
    ) -> None:
        """`gap` is the label delay, in the unit of the times. `final_rows` is how many rows `refit` will
        get; without it no time is kept for a refit. `resumed` holds the trials
        of a killed run on these rows: they and their time count.
        With a `base`, trees are added to it, learned from the rows that it has not seen.
        `runner` runs the search's trials, and `final_fit` the final fits; by default, this process does both.
        """
        base, earlier = initial_model or base, warm_start or earlier
        self.trials = list(resumed)
        self._all, self._examples = dataset, base.fresh(dataset) if base else dataset
        self._problem = problem = Problem(self._examples, leaving_room(settings, base), metric, clock, base)
        self._gap, self._earlier, self._on_trial = gap, earlier, on_trial
        self._runner, self._fit = runner or InProcess(), final_fit
        self._refit_ratio = 1 + (final_rows - len(dataset)) / len(self._examples) if final_rows else 0
        self._shift: np.ndarray | float = 0
        self._resumed_seconds = sum(trial.seconds / trial.slots for trial in resumed)
        if not settings.trials:
            problem.budget.seconds = max(settings.budget - self._resumed_seconds, settings.budget / 4)
        self._selector = Selector(dataset.columns.column_names, settings.seed)
        self._coefficients: dict[str, float] = {}
        self._pools = ThreadpoolController()

    @property
    def spent(self) -> float:
        return self._resumed_seconds + self._problem.budget.spent

    @property
    def problem(self) -> Problem:
        return self._problem

    @property
    def members(self) -> list[MemberPlan]:
        return self._fitted.courses

    @property
    def rows(self) -> int:
        return self._rows

    def fit_members(self, dataset: Dataset, members: Sequence[MemberPlan]) -> Scorer:
        """After `train`: fit these members on other rows, with the same features and no deadline."""
        with self._stage("refit"):
            plan = self._tuning.incumbent.cv.plan
            return self._scorer(fit(self._problem, plan, dataset, members, math.inf, self._shift))

    def baselines(self) -> dict[str, baselines.Predictor]:
        with self._stage("baselines"):
            constant = baselines.constant(self._problem, self._all)
            linear = baselines.linear(self._workload, self._all)
            self._coefficients = linear.coefficients() if linear else {}
            default = baselines.default_lightgbm(self._workload, self._all)
        return {"constant": constant, "linear": linear or constant, "default_lightgbm": default}

    def tune(self) -> None:
        with self._stage("tune"):
            work, earlier = self._workload, self._earlier
            search = Search(work, self._runner, earlier.trials, self.trials, self._on_trial)
            self._tuning = Tuning(work, search, self._selector, self._gap, earlier)
            self._tuning.tune()
            self._runner.release()

    def select(self) -> Selection:
        with self._stage("select"):
            self._tuning.select()
            return self._selector.selection(self._tuning.incumbent.cv.plan)

    def train(self) -> Scorer:
        """The model to be judged."""
        with self._stage("train"):
            problem, budget, tuning = self._problem, self._problem.budget, self._tuning
            cv, seconds = tuning.incumbent.cv, self._workload.share_of_train * budget.left
            deadline, some = budget.spent + seconds, self._workload.final_sample(seconds)
            growth = len(some) / len(cv.splits[0][0])
            room = problem.settings.node_limit / max(growth, 1) ** ROUNDS_GROWTH
            blend = choose_blend(cv, tuning.outcomes, room, seconds / max(growth, 1) / 1.5)
            tuning.losses["blended"] = blend.loss
            self._settle(blend.predictions)
            courses = plan_courses(problem, blend, growth, len(self.trials))
            self._fitted = self._fit(problem, cv.plan, some, courses, deadline, self._shift)
            self._rows = len(some)
            self._judged = self._scorer(self._fitted)
            if falls_short(self._judged, cv, tuning.incumbent.best):
                self._settle(tuning.incumbent.best.predictions)
                self._fitted = fit_of_first_fold(cv, tuning.incumbent.best, self._shift)
                self._judged, self._rows = self._scorer(self._fitted), len(cv.splits[0][0])
                problem.notes.append(
                    "The final fit scored far worse than its cross-validation, so the model is that of one fold, "
                    f"learned from {self._rows:,} of {len(self._examples):,} rows."
                )
            elif len(some) < len(self._examples):
                problem.notes.append(
                    f"The budget allowed learning from {len(some):,} of {len(self._examples):,} rows. "
                    "A larger one would use more."
                )
            elif self._fitted.hurried or (len(self.trials) < _FEW_TRIALS and not tuning.exhausted):
                problem.notes.append(
                    "The budget was too small for this table; a larger one should score better."
                )
        return self._judged

    def refit(self, all_examples: Dataset) -> Scorer | None:
        """The judged model's features, parameters and rounds, learned from these rows. None if it fell short."""
        with self._stage("refit"):
            problem, budget = self._problem, self._problem.budget
            dataset = problem.base.fresh(all_examples) if problem.base else all_examples
            problem.require_usable(dataset)
            ratio = len(dataset) / len(self._examples)
            # A shorter model than the judged one is no use, so it may overrun the budget rather than hurry.
            deadline = max(budget.seconds, budget.spent + _REFIT_ALLOWANCE * ratio * budget.by_stage["train"])
            some = sample(dataset, math.ceil(self._rows * ratio), problem.settings.seed)
            plan, judged = self._tuning.incumbent.cv.plan, self._fitted
            fitted = self._fit(problem, plan, some, judged.courses, deadline, self._shift)
        # More rows make larger trees, of which max_nodes may hold fewer.
        is_full = fitted.nodes >= max(_COMPLETE * judged.nodes, _NEARLY_FULL * problem.settings.node_limit)
        return self._scorer(fitted) if is_full or fitted.rounds >= _COMPLETE * judged.rounds else None

    def summary(self, holdout: Dataset | None = None) -> LearnSummary:
        """Of the judged model. A holdout serves only to measure permutation importances."""
        problem, fitted, incumbent = self._problem, self._fitted, self._tuning.incumbent
        gains, splits = (
            fitted.encoder.by_input(one / (one.sum() or 1)) for one in (fitted.gains, fitted.splits)
        )
        leading = [fitted.encoder.inputs[place] for place in np.argsort(-gains)[:_PERMUTED_COLUMNS]]
        rises = holdout_permutations(problem, self._judged, holdout, leading) if holdout else {}
        importances = [
            Importance(name, float(gain), float(split), rises.get(name))
            for name, gain, split in zip(fitted.encoder.inputs, gains, splits, strict=True)
        ]
        members = tuple(Member(one.params, one.rounds, one.weight) for one in fitted.courses)
        rounds, nodes, notes = fitted.rounds, fitted.nodes, list(problem.notes)
        if problem.base:
            rounds += problem.base.scorer.forest.iterations
            nodes += problem.base.scorer.forest.nodes
        if not problem.settings.trials and self.spent > _OVERRUN * problem.settings.budget:
            notes.append(f"Learning overran its budget: even a small model took {self.spent:.1f} s.")
        return LearnSummary(
            metric=problem.metric.name,
            params=members[0].params,
            members=members,
            rounds=rounds,
            trees=rounds * problem.outputs,
            nodes=nodes,
            rows=self._rows,
            threshold=self._threshold,
            loss_by_stage=dict(self._tuning.losses),
            loss_by_round=incumbent.best.curve,
            importances=tuple(sorted(importances, key=lambda one: -one.gain)),
            selection=self._selector.selection(incumbent.cv.plan),
            learned_features=tuple(
                name
                for name, one in zip(fitted.encoder.names, incumbent.cv.plan, strict=True)
                if not isinstance(one, Plain)
            ),
            linear_coefficients=self._coefficients,
            seconds_by_stage=dict(problem.budget.by_stage),
            notes=tuple(notes),
        )

    def _settle(self, predictions: np.ndarray) -> None:
        """From the blend's out-of-fold predictions: the level of its probabilities, and its threshold."""
        problem, cv = self._problem, self._tuning.incumbent.cv
        validation, scale, wanted = cv.validation, problem.scale({}), problem.settings.threshold
        if problem.weighs_classes:  # Undoing the weights is exact only for trees that do not overfit.
            self._shift = scale.recentring(predictions, validation.target, validation.weights)
            predictions = scale.predictions(scale.raw(predictions) + self._shift)
        if isinstance(wanted, str):
            wanted = choose_threshold(*read_aim(wanted), validation.target, predictions, validation.weights)
        self._threshold = wanted or validation.threshold(predictions)
        self.out_of_fold = OutOfFold(
            validation.rows if cv.dataset.ids is None else cv.dataset.ids[validation.rows],
            np.searchsorted(validation.ends, np.arange(len(predictions)), "right") + 1,
            validation.target,
            predictions,
        )

    @cached_property
    def _workload(self) -> SampleSizes:
        base = self._problem.base
        plan = base.scorer.preprocessing.encoder.features if base else plain_features(self._examples.columns)
        return SampleSizes(self._problem, plan, self._examples, self._selector, self._refit_ratio)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        # More BLAS threads gain nothing on matrices this small, and they spin against LightGBM's.
        with (
            self._problem.budget.stage(name),
            self._pools.limit(limits={"blas": 1, "openmp": self._problem.threads}),
        ):
            yield

    def _scorer(self, fitted: Fitted) -> Scorer:
        return Scorer(
            fitted.text, Preprocessing(fitted.encoder, self._threshold, self._problem.settings.transform)
        )
