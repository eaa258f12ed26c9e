"""The baselines that a tuned model has to beat: a constant, a linear model and default LightGBM.

Each is the best of its kind for the metric, and its predictions have the form that the metric takes.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
from msgspec import structs

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import make_folds, sample
from regrow.evaluate.constant import best_constant
from regrow.evaluate.metrics import Metric
from regrow.learn.boosting import Booster, bin_rows
from regrow.learn.final.checks import verified
from regrow.learn.final.model_text import model_text
from regrow.learn.lgbm.matrix import Features
from regrow.learn.lgbm.parameters import Params
from regrow.learn.linear_baseline import Linear
from regrow.learn.problem import make_problem
from regrow.learn.sample_sizes import SampleSizes
from regrow.learn.settings import LearnSettings
from regrow.score.scorer import Preprocessing, Scorer

Predictor = Callable[[pa.Table], np.ndarray]

_DEFAULT_ROUNDS, _DEFAULT_BINS = 100, {"max_bin": 255, "bin_construct_sample_cnt": 200_000}
_LINEAR_SHARE, _DEFAULT_SHARE = 0.03, 0.12
_LINEAR_ROUNDS = 20
"""A linear fit costs about as much as this many rounds of boosting."""
_LINEAR_ROWS, _MAX_LINEAR_CELLS = 5000, 5_000_000


def constant(metric: Metric, dataset: Dataset) -> Predictor:
    value = best_constant(metric, dataset)
    return lambda columns: np.full((len(columns), *np.shape(value)), value)


def linear(sizes: SampleSizes, dataset: Dataset) -> tuple[Predictor | None, dict[str, float]]:
    """The model and its largest coefficients. There is none if the target is constant in its sample."""
    problem, budget = sizes.problem, sizes.problem.budget
    count = sizes.rows_in(_LINEAR_SHARE * budget.seconds, _LINEAR_ROUNDS, wanted=_LINEAR_ROWS)
    training = sample(dataset, min(count, _MAX_LINEAR_CELLS // len(sizes.features)), 0)
    if not np.ptp(training.target):
        return None, {}

    def fit(rows: Dataset) -> Linear:
        deadline = budget.after(_LINEAR_SHARE)
        return Linear(problem.metric, sizes.features, rows, lambda: budget.spent > deadline)

    model = fit(training)
    return _for_metric(model, problem.metric, fit, training), model.coefficients()


def default_lightgbm(sizes: SampleSizes, dataset: Dataset) -> tuple[Predictor, list[str]]:
    """LightGBM's defaults with the metric's objective, and a note if the budget limited its rows or rounds."""
    problem, budget, notes = sizes.problem, sizes.problem.budget, []
    training = sample(dataset, sizes.rows_in(_DEFAULT_SHARE * budget.seconds, _DEFAULT_ROUNDS // 2), 0)
    settings = LearnSettings(threads=problem.threads, seed=problem.settings.seed)

    def fit(rows: Dataset, share: float) -> tuple[Predictor, int]:
        deadline = budget.after(share)

        def should_continue(rounds: int) -> bool:
            return rounds < _DEFAULT_ROUNDS and budget.spent < deadline

        return untuned(
            rows,
            tuple(dict.fromkeys([*sizes.features, *problem.clocks.rising])),
            settings,
            problem.metric,
            {},
            should_continue,
        )

    model, rounds = fit(training, _DEFAULT_SHARE)
    if rounds < _DEFAULT_ROUNDS or len(training) < len(dataset):
        notes.append(
            f"The budget held the default LightGBM baseline to round {rounds} on {len(training):,} rows; "
            f"with {_DEFAULT_ROUNDS} rounds on all {len(dataset):,} it may score better."
        )
    return _for_metric(model, problem.metric, lambda rows: fit(rows, _DEFAULT_SHARE / 3)[0], training), notes


def untuned(
    dataset: Dataset,
    features: Features,
    settings: LearnSettings,
    metric: Metric,
    params: Params,
    should_continue: Callable[[int], bool],
) -> tuple[Predictor, int]:
    """Trains with `params` and otherwise LightGBM's defaults. Returns the model and its number of rounds."""
    problem = make_problem(dataset, structs.replace(settings, params=settings.params | _DEFAULT_BINS), metric)
    binned = bin_rows(problem, features, dataset)
    objective = {name: value for name, value in problem.params({}).items() if name in ("objective", "alpha")}
    booster, rounds = Booster(problem, binned, objective | params), 0
    while not rounds or should_continue(rounds):
        booster.advance()
        rounds += 1
    text = model_text(problem, binned.encoder, dataset, [(booster.model_to_string(), objective | params)])
    scorer = verified(Scorer(text, Preprocessing(binned.encoder)), dataset.columns)[0]
    return partial(scorer.predict, threads=problem.threads), rounds


def _for_metric(
    model: Predictor, metric: Metric, fit: Callable[[Dataset], Predictor], dataset: Dataset
) -> Predictor:
    """Applies a threshold if the metric needs one. As for a challenger, it is chosen on a validation fold."""
    threshold = 0.5
    if metric.needs_threshold and dataset.task == "binary":
        training, validation = map(dataset.take, make_folds(dataset, 0, 3)[0])
        if np.ptp(training.target):
            predictions = fit(training)(validation.columns)
            threshold = metric.best_threshold(validation.target, predictions, validation.weights)
    return lambda columns: metric.thresholded(model(columns), threshold)
