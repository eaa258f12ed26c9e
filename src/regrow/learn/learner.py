"""From labelled rows to a model, within a budget."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import ThreadpoolController

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.evaluate.metrics import Metric, choose_threshold, read_aim
from regrow.learn import baselines
from regrow.learn.features.importance import holdout_permutations
from regrow.learn.features.selection import Selector
from regrow.learn.features.starting import starting_features
from regrow.learn.features.trend import time_helps
from regrow.learn.final.blending import choose_blend
from regrow.learn.final.checks import is_worse_than_cv
from regrow.learn.final.fitting import Fit, Fitted, MemberPlan, first_fold_model, fit, plan_members
from regrow.learn.final.recipe import members_of
from regrow.learn.history.chosen import Chosen
from regrow.learn.initial_model import InitialModel, settings_for_new_trees
from regrow.learn.lgbm.matrix import plain_features
from regrow.learn.lgbm.parameters import LOG_LINK
from regrow.learn.problem import Budget, Problem, make_problem
from regrow.learn.sample_sizes import SampleSizes, screening_sample
from regrow.learn.search.loop import Runner, Search
from regrow.learn.search.stages import Tuning
from regrow.learn.search.warm_start import WarmStart
from regrow.learn.settings import LearnSettings
from regrow.learn.validation.cross_validation import CrossValidation
from regrow.score.documents import Importance, LearnSummary, Member, Selection, Trial
from regrow.score.scorer import Preprocessing, Scorer
from regrow.system.stopwatch import working_time
from regrow.tables.schema.encoding_features import Plain

_TOO_SMALL = "The budget was too small for this table; a larger one should score better."
_REFIT_ALLOWANCE, _COMPLETE, _NEARLY_FULL = 2, 0.95, 0.8
_OVERRUN, _QUICK_RATE = 1.1, 0.1
_PERMUTED_COLUMNS = 30
_FREE_FEATURES, _FEATURES_PER_SECOND = 100, 15


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """The blend's predictions for the validation rows, each from the models that did not train on that row."""

    ids: np.ndarray
    folds: np.ndarray
    target: np.ndarray
    predictions: np.ndarray
    run_forward: bool


class Learner:
    """Call baselines, tune, select, train and refit in this order. baselines and refit are optional.

    The budget counts the time inside these five. Only `refit` trains on the holdout.
    The settings must have passed `validate_settings`. Rows of weight 0 are left out of everything.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: LearnSettings,
        metric: Metric,
        *,
        initial_model: InitialModel | None = None,
        history: Chosen | None = None,
        final_rows: int | None = None,
        warm_start: WarmStart | None = None,
        resumed: Sequence[Trial] = (),
        clock: Callable[[], float] = working_time,
        runner: Runner | None = None,
        final_fit: Fit = fit,
    ) -> None:
        """With an `initial_model`, trees are added to it, and they train only on the rows that are new to it.
        `history` says how the dataset's history features were chosen. The time that it took counts.
        `final_rows` is how many rows `refit` will get. Without it, no time is kept for a refit.
        `resumed` holds the trials of a killed run on the same rows. They and their time count.
        `runner` runs the trials and `final_fit` the final fits. By default, both run in this process.
        """
        self.trials, self._history = list(resumed), history or Chosen()
        self._spent_before = self._history.seconds + sum(trial.seconds / trial.slots for trial in resumed)
        seconds = max(settings.budget - self._spent_before, settings.budget / 4)
        budget = Budget(settings.threads, math.inf if settings.trials else seconds, clock)
        self._all_rows = rows = replace(dataset, history=None).without_zero_weights()
        self._dataset = initial_model.new_rows(rows) if initial_model else rows
        settings = settings_for_new_trees(settings, initial_model)
        self.problem: Problem = make_problem(
            self._dataset, settings, metric, budget, initial_model, self._history.level
        )
        self._warm_start = warm_start or WarmStart()
        self._runner, self._fit = runner or Runner(), final_fit
        added_rows = ((final_rows or 0) - len(dataset)) * len(rows) / len(dataset)
        self._refit_ratio = 1 + added_rows / len(self._dataset) if final_rows else 0
        self._selector = Selector(dataset.columns.column_names, settings.seed)
        self._coefficients: dict[str, float] = {}
        self._notes: list[str] = []
        self._pools = ThreadpoolController()

    @property
    def spent(self) -> float:
        return self._spent_before + self.problem.budget.spent

    @property
    def members(self) -> list[MemberPlan]:
        """After `train`: how each member of the blend was boosted."""
        return self._fitted.members

    @property
    def rows(self) -> int:
        """After `train`: how many rows the model was trained on."""
        return self._fitted.rows

    def baselines(self) -> dict[str, baselines.Predictor]:
        with self._stage("baselines"):
            constant = baselines.constant(self.problem.metric, self._all_rows)
            linear, self._coefficients = baselines.linear(self._sizes, self._all_rows)
            default, notes = baselines.default_lightgbm(self._sizes, self._all_rows)
        self._notes += notes
        return {"constant": constant, "linear": linear or constant, "default_lightgbm": default}

    def tune(self, on_trial: Callable[[Trial], None] | None = None) -> None:
        """`on_trial` is called after each trial."""
        with self._stage("tune"):
            search = Search(self._sizes, self._runner, self._warm_start, self.trials, on_trial)
            self._tuning = Tuning(self._sizes, search, self._selector, self._warm_start)
            self._tuning.tune()
            self._runner.release()
        self.problem = self._tuning.incumbent.cv.problem  # The search may have chosen a log link.
        self._notes += self._runner.notes

    def select(self) -> Selection:
        with self._stage("select"):
            self._tuning.select()
            return self._selector.selection(self._tuning.incumbent.features)

    def train(self) -> Scorer:
        """The model that the gate evaluates."""
        with self._stage("train"):
            problem, tuning, total = self.problem, self._tuning, len(self._dataset)
            cv, best = tuning.incumbent.cv, tuning.incumbent.best
            seconds = tuning.sizes.train_share * problem.budget.left
            deadline, rows = problem.budget.spent + seconds, tuning.sizes.final_sample(seconds)
            growth = len(rows) / cv.training_rows
            # The other results were scored before the last feature selection.
            blend = choose_blend(cv, [best, *tuning.search.results[1:]], growth, seconds)
            self._losses = tuning.losses | {"blended": blend.loss}
            self._calibrate(blend.predictions)
            members = plan_members(problem, blend, growth, len(self.trials))
            self._fitted = self._fit(self.problem, cv.features, rows, members, deadline)
            self._notes += self._fitted.notes
            self._evaluated = self._scorer(self._fitted)
            if is_worse_than_cv(self._evaluated, cv, best):
                self._calibrate(best.predictions)
                self._fitted = first_fold_model(self.problem, cv, best)
                self._evaluated = self._scorer(self._fitted)
                self._notes.append(
                    "The final fit scored far worse than its cross-validation, so the model is that of one fold, "
                    f"trained on {self.rows:,} of {total:,} rows."
                )
            elif self.rows < total:
                self._notes.append(
                    f"The budget allowed training on {self.rows:,} of {total:,} rows. A larger one would use more."
                )
            elif self._fitted.ran_out_of_time or tuning.was_cut_short:
                self._notes.append(_TOO_SMALL)
        return self._evaluated

    def train_as(self, summary: LearnSummary, then: Preprocessing) -> Scorer:
        """After `train`, and in its place: the features and hyperparameters of a model of the same settings."""
        with self._stage("train"):
            incumbent, members = self._tuning.incumbent, members_of(summary)
            cv, params, features, old = incumbent.cv, summary.params, then.encoder.features, self.problem
            problem = make_problem(self._dataset, old.settings, old.metric, old.budget, level=then.level)
            is_chosen = params["objective"] in LOG_LINK and problem.may_choose_link
            self.problem = replace(problem, chosen={"objective": params["objective"]} if is_chosen else {})
            incumbent.cv = CrossValidation(self.problem, features, cv.dataset, cv.splits, cv.fold_seconds)
            # Only for the out-of-fold predictions, so at a quick rate.
            incumbent.best = incumbent.cv.run(
                params | {"learning_rate": max(params["learning_rate"], _QUICK_RATE)}
            )
            self._losses = {"start": incumbent.best.loss}
            self._calibrate(incumbent.best.predictions)
            rows = sample(self._dataset, max(self.rows, summary.rows), self.problem.settings.seed)
            self._fitted = self._fit(self.problem, features, rows, members, math.inf)
            self._evaluated = self._scorer(self._fitted)
        return self._evaluated

    def refit(self, all_rows: Dataset) -> Scorer | None:
        """Trains the same features, hyperparameters and rounds on these rows. None if it ends up too small."""
        with self._stage("refit"):
            problem, budget, first = self.problem, self.problem.budget, self._fitted
            dataset = all_rows.without_zero_weights()
            dataset = problem.initial_model.new_rows(dataset) if problem.initial_model else dataset
            problem.require_usable(dataset)
            ratio = len(dataset) / len(self._dataset)
            # A refit with fewer rounds is useless, so it may overrun the budget.
            deadline = max(budget.seconds, budget.spent + _REFIT_ALLOWANCE * ratio * budget.by_stage["train"])
            rows = sample(dataset, math.ceil(self.rows * ratio), problem.settings.seed)
            fitted = self._fit(problem, self._tuning.incumbent.features, rows, first.members, deadline)
        self._notes += fitted.notes
        # More rows make larger trees, so max_nodes may hold fewer of them.
        is_full = fitted.nodes >= max(_COMPLETE * first.nodes, _NEARLY_FULL * problem.settings.node_limit)
        return self._scorer(fitted) if is_full or fitted.rounds >= _COMPLETE * first.rounds else None

    def fit_members(self, dataset: Dataset, members: Sequence[MemberPlan]) -> Scorer:
        """After `train`: fits these members on other rows, with the same features and no deadline."""
        with self._stage("refit"):
            features, dataset = self._tuning.incumbent.features, dataset.without_zero_weights()
            return self._scorer(fit(self.problem, features, dataset, members, math.inf))

    def summary(self, holdout: Dataset | None = None) -> LearnSummary:
        """Describes the model from `train`. The holdout is used only for permutation importances."""
        problem, fitted, incumbent = self.problem, self._fitted, self._tuning.incumbent
        encoder, rounds, nodes = fitted.encoder, fitted.rounds, fitted.nodes
        gains, splits = (encoder.by_input(sums / (sums.sum() or 1)) for sums in (fitted.gains, fitted.splits))
        leading = [encoder.inputs[index] for index in np.argsort(-gains)[:_PERMUTED_COLUMNS]]
        permuted = holdout_permutations(problem, self._evaluated, holdout, leading) if holdout else {}
        importances = [
            Importance(name, float(gain), float(split), permuted.get(name))
            for name, gain, split in zip(encoder.inputs, gains, splits, strict=True)
        ]
        if problem.initial_model:
            rounds += problem.initial_model.scorer.forest.iterations
            nodes += problem.initial_model.scorer.forest.nodes
        notes, named = list(self._notes), zip(encoder.names, incumbent.features, strict=True)
        if problem.budget.cores_are_busy:
            notes.insert(0, "The cores were busy with other work, so one thread was faster than several.")
        if not problem.settings.trials and self.spent > _OVERRUN * problem.settings.budget:
            notes.append(f"Training overran its budget: even a small model took {self.spent:.1f} s.")
        searched = {"history": self._history.seconds} if self._history.seconds else {}
        return LearnSummary(
            metric=problem.metric.name,
            params=fitted.members[0].params,
            members=tuple(Member(member.params, member.rounds, member.weight) for member in fitted.members),
            rounds=rounds,
            trees=rounds * problem.outputs,
            nodes=nodes,
            rows=fitted.rows,
            threshold=self._threshold,
            loss_by_stage=self._losses,
            loss_by_round=incumbent.best.curve,
            importances=tuple(sorted(importances, key=lambda importance: -importance.gain)),
            selection=self._selector.selection(incumbent.features),
            learned_features=tuple(name for name, feature in named if not isinstance(feature, Plain)),
            linear_coefficients=self._coefficients,
            seconds_by_stage=searched | problem.budget.by_stage,
            notes=tuple(notes),
        )

    def _calibrate(self, predictions: np.ndarray) -> None:
        """Sets the shift of the raw scores and the threshold, from out-of-fold predictions."""
        problem, cv = self.problem, self._tuning.incumbent.cv
        validation, scale, wanted = cv.validation, problem.scale({}), problem.settings.threshold
        target, weights = validation.target, validation.weights
        if problem.has_class_weights:  # Undoing the weights is exact only for trees that do not overfit.
            shift = scale.calibration_shift(predictions, target, weights)
            self.problem = replace(problem, shift=shift)
            predictions = scale.predictions(scale.raw(predictions) + shift)
        if isinstance(wanted, str):
            wanted = choose_threshold(*read_aim(wanted), target, predictions, weights)
        self._threshold = wanted or problem.metric.best_threshold(target, predictions, weights)
        ids = validation.rows if cv.dataset.ids is None else cv.dataset.ids[validation.rows]
        folds = np.searchsorted(validation.ends, np.arange(len(predictions)), "right") + 1
        self.out_of_fold = OutOfFold(ids, folds, target, predictions, cv.runs_forward)

    @cached_property
    def _sizes(self) -> SampleSizes:
        """For the features that the search starts with: no redundant ones, and no more than the budget allows."""
        problem, initial, dataset = self.problem, self.problem.initial_model, self._dataset
        features = self._selector.drop_columns(plain_features(dataset), self._history.unused)
        if initial:
            features = initial.scorer.preprocessing.encoder.features
        else:
            features = self._selector.drop_clocks(
                features, problem.clocks, keep_numbers=problem.settings.selection == "none"
            )
        if problem.settings.selection != "none":
            rows = screening_sample(problem, features, dataset)
            features = self._selector.drop_redundant(features, rows)
            limit = _FREE_FEATURES + _FEATURES_PER_SECOND * problem.budget.seconds
            if len(features) > 1.5 * limit:
                self._notes.append(
                    f"The budget allowed only the strongest {int(limit):,} of {len(features):,} features."
                )
                features = self._selector.keep_strongest(features, rows, int(limit))
        if not initial:
            features = starting_features(features, dataset, learns=problem.settings.learn_features)
        clocks = tuple(clock for clock in problem.clocks.rising if clock not in features)
        if clocks and not initial and time_helps(problem, features, dataset):
            features = (*features, *clocks)
        return SampleSizes(problem, problem.with_level(features), dataset, 1 / (1 + self._refit_ratio))

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        # More BLAS threads gain nothing on matrices this small, and they compete with LightGBM's.
        limits = {"blas": 1, "openmp": self.problem.threads}
        with self.problem.budget.stage(name), self._pools.limit(limits=limits):
            yield

    def _scorer(self, fitted: Fitted) -> Scorer:
        transform = self.problem.settings.transform
        return Scorer(
            fitted.text, Preprocessing(fitted.encoder, self._threshold, transform, self.problem.level)
        )
