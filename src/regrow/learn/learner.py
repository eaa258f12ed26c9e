"""From labelled rows to a model, within a budget."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from threadpoolctl import ThreadpoolController

from regrow.learn import baselines
from regrow.learn.blending import choose_blend
from regrow.learn.examples import Examples
from regrow.learn.features import plain_features
from regrow.learn.fitting import ROUNDS_GROWTH, Fitted, fit, plan_courses
from regrow.learn.metrics import Metric
from regrow.learn.parameters import require_fitting
from regrow.learn.problem import Problem
from regrow.learn.selection import Selector
from regrow.learn.settings import LearnSettings
from regrow.learn.splits import require_rankable, sample
from regrow.learn.summary import Importance, LearnSummary, Member, Selection
from regrow.learn.trials import Trial
from regrow.learn.tuning import Tuning
from regrow.learn.workload import Workload
from regrow.score.scorer import Recipe, Scorer
from regrow.tables.encoding_features import Plain

_FEW_TRIALS = 3
_REFIT_FLOOR = 0.8
_OVERRUN = 1.1


class Learner:
    """Call baselines, tune, select, train and refit in this order; baselines and refit are optional.

    The budget counts the time inside these five. It never sees the holdout before `refit`.
    """

    def __init__(
        self,
        examples: Examples,
        settings: LearnSettings,
        metric: Metric,
        *,
        gap: float = 0,
        final_rows: int | None = None,
        earlier: Sequence[Trial] = (),
        resumed: Sequence[Trial] = (),
        on_trial: Callable[[Trial], None] | None = None,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        """`gap` is the label delay, in the unit of the times. `final_rows` is how many rows `refit` will
        get; without it no time is kept for a refit. `earlier` holds the last run's trials, which must be
        scored again to win. `resumed` holds those of a killed run on these rows: they and their time count.
        """
        self.trials = list(resumed)
        self._problem = problem = Problem(examples, settings, metric, clock)
        self._examples, self._gap, self._earlier, self._on_trial = examples, gap, earlier, on_trial
        self._refit_ratio = (final_rows or 0) / len(examples)
        self._resumed_seconds = sum(trial.seconds for trial in resumed)
        if not settings.trials:
            problem.budget.seconds = max(settings.budget - self._resumed_seconds, settings.budget / 4)
        self._selector = Selector(examples.columns.column_names, settings.seed)
        self._coefficients: dict[str, float] = {}
        self._pools = ThreadpoolController()

    @property
    def spent(self) -> float:
        return self._resumed_seconds + self._problem.budget.spent

    def baselines(self) -> dict[str, baselines.Predictor]:
        with self._stage("baselines"):
            constant = baselines.constant(self._problem, self._examples)
            linear = baselines.linear(self._workload, self._examples)
            self._coefficients = linear.coefficients() if linear else {}
            default = baselines.default_lightgbm(self._workload, self._examples)
        return {"constant": constant, "linear": linear or constant, "default_lightgbm": default}

    def tune(self) -> None:
        with self._stage("tune"):
            self._tuning = Tuning(
                self._workload, self._selector, self._gap, self._earlier, self.trials, self._on_trial
            )
            self._tuning.tune()

    def select(self) -> Selection:
        with self._stage("select"):
            self._tuning.select()
            return self._selector.selection(self._tuning.bench.cv.plan)

    def train(self) -> Scorer:
        """The model to be judged."""
        with self._stage("train"):
            problem, budget, tuning = self._problem, self._problem.budget, self._tuning
            cv, seconds = tuning.bench.cv, self._workload.share_of_train * budget.left
            deadline, some = budget.spent + seconds, self._workload.final_sample(seconds)
            growth = len(some) / len(cv.splits[0][0])
            room = problem.settings.max_nodes / max(growth, 1) ** ROUNDS_GROWTH
            blend = choose_blend(cv, tuning.outcomes, room, seconds / max(growth, 1) / 1.5)
            tuning.losses["blended"] = blend.loss
            self._threshold = problem.settings.threshold or cv.judging.threshold(blend.predictions)
            courses = plan_courses(problem, blend, growth, len(self.trials))
            self._fitted, self._rows = fit(problem, cv.plan, some, courses, deadline), len(some)
            if len(some) < len(self._examples):
                problem.notes.append(
                    f"The budget allowed learning from {len(some):,} of {len(self._examples):,} rows. "
                    "A larger one would use more."
                )
            elif self._fitted.hurried or (len(self.trials) < _FEW_TRIALS and not tuning.exhausted):
                problem.notes.append(
                    "The budget was too small for this table; a larger one should score better."
                )
        return self._scorer(self._fitted)

    def refit(self, all_examples: Examples) -> Scorer:
        """The judged model's features, parameters and rounds, learned from these rows."""
        with self._stage("refit"):
            budget, ratio = self._problem.budget, len(all_examples) / len(self._examples)
            for course in self._fitted.courses:
                require_fitting(course.params["objective"], all_examples.target.min())
            if all_examples.task == "ranking":
                require_rankable(all_examples.target, all_examples.groups)
            # A model much shorter than the judged one would be no use, so this much time is taken anyhow.
            deadline = max(budget.seconds, budget.spent + _REFIT_FLOOR * ratio * budget.by_stage["train"])
            some = self._problem.centred(
                sample(all_examples, math.ceil(self._rows * ratio), self._problem.settings.seed)
            )
            return self._scorer(
                fit(self._problem, self._tuning.bench.cv.plan, some, self._fitted.courses, deadline)
            )

    def summary(self) -> LearnSummary:
        """Of the judged model."""
        problem, fitted, bench = self._problem, self._fitted, self._tuning.bench
        gains, splits = (
            fitted.encoder.by_input(one / (one.sum() or 1)) for one in (fitted.gains, fitted.splits)
        )
        importances = [
            Importance(name, float(gain), float(split), self._selector.permutation.get(name))
            for name, gain, split in zip(fitted.encoder.inputs, gains, splits, strict=True)
        ]
        members = tuple(Member(one.params, one.rounds, one.weight) for one in fitted.courses)
        rounds, notes = sum(member.rounds for member in members), list(problem.notes)
        if not problem.settings.trials and self.spent > _OVERRUN * problem.settings.budget:
            notes.append(f"Learning overran its budget: even a small model took {self.spent:.1f} s.")
        return LearnSummary(
            metric=problem.metric.name,
            params=members[0].params,
            members=members,
            rounds=rounds,
            trees=rounds * problem.outputs,
            nodes=int(sum(one.nodes for one in fitted.courses)),
            rows=self._rows,
            threshold=self._threshold,
            loss_by_stage=dict(self._tuning.losses),
            loss_by_round=bench.best.curve,
            importances=tuple(sorted(importances, key=lambda one: -one.gain)),
            selection=self._selector.selection(bench.cv.plan),
            learned_features=tuple(one.name for one in bench.cv.plan if not isinstance(one, Plain)),
            linear_coefficients=self._coefficients,
            seconds_by_stage=dict(problem.budget.by_stage),
            notes=tuple(notes),
        )

    @cached_property
    def _workload(self) -> Workload:
        plan = plain_features(self._examples.columns)
        return Workload(
            self._problem, plan, self._problem.centred(self._examples), self._selector, self._refit_ratio
        )

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        # More BLAS threads gain nothing on matrices this small, and they spin against LightGBM's.
        with (
            self._problem.budget.stage(name),
            self._pools.limit(limits={"blas": 1, "openmp": self._problem.threads}),
        ):
            yield

    def _scorer(self, fitted: Fitted) -> Scorer:
        return Scorer(fitted.text, Recipe(fitted.encoder, self._threshold))
