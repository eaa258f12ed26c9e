"""What a tuned model has to beat: a constant, a linear model and default LightGBM.

Each is the best of its kind for the metric, and predicts as the metric must get it: see `Metric.as_judged`.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import make_folds, sample
from regrow.evaluate.metrics import Metric
from regrow.learn.budget.sample_sizes import SampleSizes
from regrow.learn.features.encoding import Plan
from regrow.learn.final.checks import verified
from regrow.learn.final.fitting import model_text
from regrow.learn.lgbm.binning import bin_rows
from regrow.learn.lgbm.boosting import Booster
from regrow.learn.lgbm.parameters import Params
from regrow.learn.lgbm.raw_scores import class_shares
from regrow.learn.linear_baseline import Linear
from regrow.learn.problem import Problem
from regrow.learn.settings import LearnSettings
from regrow.score.scorer import Preprocessing, Scorer

Predictor = Callable[[pa.Table], np.ndarray]

_DEFAULT_ROUNDS = 100
_LINEAR_SHARE, _DEFAULT_SHARE = 0.03, 0.12
_LINEAR_ROUNDS, _LINEAR_ROWS, _LINEAR_CELLS = 20, 5000, 5_000_000
"""A linear fit costs about as much as this many rounds; the rows it wants; the most cells it gets."""
_TRIED_ROWS, _TRIED_LEVELS = 20_000, np.linspace(0, 1, 41)


def constant(problem: Problem, dataset: Dataset) -> Predictor:
    value = best_constant(problem.metric, dataset)
    return lambda columns: np.full((len(columns), *np.shape(value)), value)


def best_constant(metric: Metric, dataset: Dataset) -> np.ndarray:
    target, weights = dataset.target, dataset.weights
    if as_quantile := metric.as_quantile(target, weights):
        return np.quantile(target, as_quantile[0], weights=as_quantile[1], method="inverted_cdf")
    if dataset.classes:
        shares = class_shares(target, weights, dataset.classes)
        usual = shares if dataset.task == "multiclass" else shares[1]
    else:
        usual = np.average(target, weights=weights)
    if metric.family not in ("f1", "custom"):
        return usual
    some = sample(dataset.without_columns(), _TRIED_ROWS, 0)
    if dataset.task == "multiclass":
        others = np.eye(dataset.classes)[np.argsort(-usual)[: len(_TRIED_LEVELS)]]
    else:
        others = _TRIED_LEVELS if dataset.classes else np.unique(np.quantile(some.target, _TRIED_LEVELS))
    # Just short of certainty, which a user's function may not take.
    values = [usual, *(0.999 * others + 0.001 * usual if dataset.classes else others)]
    scores = [metric(some.target, np.full((len(some), *np.shape(v)), v), some.weights) for v in values]
    return values[np.nan_to_num([metric.loss(score) for score in scores], nan=np.inf).argmin()]


def linear(work: SampleSizes, dataset: Dataset) -> Linear | None:
    """None if its sample has nothing to tell apart."""
    problem, budget = work.problem, work.problem.budget
    rows = work.throughput.rows(_LINEAR_SHARE * budget.seconds, _LINEAR_ROUNDS, rather=_LINEAR_ROWS)
    some = sample(dataset, min(rows, _LINEAR_CELLS // len(work.plan)), 0)
    if not np.ptp(some.target):
        return None

    def fit(rows: Dataset) -> Linear:
        return Linear(problem, work.plan, rows, budget.after(_LINEAR_SHARE))

    model = fit(some)
    model.threshold = _threshold(problem.metric, fit, some)
    return model


def default_lightgbm(work: SampleSizes, dataset: Dataset) -> Predictor:
    """LightGBM as it comes, with the metric's objective. A note tells if its share of the budget held it back."""
    problem, budget = work.problem, work.problem.budget
    some = sample(dataset, work.throughput.rows(_DEFAULT_SHARE * budget.seconds, _DEFAULT_ROUNDS // 2), 0)
    settings = LearnSettings(threads=problem.threads, seed=problem.settings.seed)

    def fit(rows: Dataset, share: float) -> tuple[Predictor, int]:
        deadline = budget.after(share)
        return untuned(
            rows,
            work.plan,
            settings,
            problem.metric,
            {},
            lambda rounds: rounds < _DEFAULT_ROUNDS and budget.spent < deadline,
        )

    model, rounds = fit(some, _DEFAULT_SHARE)
    if rounds < _DEFAULT_ROUNDS or len(some) < len(dataset):
        problem.notes.append(
            f"The budget held the default LightGBM baseline to round {rounds} on {len(some):,} rows; "
            f"with {_DEFAULT_ROUNDS} rounds on all {len(dataset):,} it may score better."
        )
    threshold = _threshold(problem.metric, lambda rows: fit(rows, _DEFAULT_SHARE / 3)[0], some)
    return lambda columns: problem.metric.as_judged(model(columns), threshold)


def untuned(
    dataset: Dataset,
    plan: Plan,
    settings: LearnSettings,
    metric: Metric,
    params: Params,
    goes_on: Callable[[int], bool],
) -> tuple[Predictor, int]:
    """LightGBM's defaults under `params`, and its rounds. `goes_on` is asked after each."""
    stock = Problem(dataset, settings, metric, time.perf_counter)
    binned = bin_rows(stock, plan, dataset, stock=True)
    aim = {name: value for name, value in stock.params({}).items() if name in ("objective", "alpha")}
    booster, rounds = Booster(stock, binned, aim | params), 0
    while not rounds or goes_on(rounds):
        booster.advance()
        rounds += 1
    scorer = Scorer(
        model_text(stock, binned.encoder, dataset, [booster.written()]), Preprocessing(binned.encoder)
    )
    return partial(verified(scorer, dataset.columns)[0].predict, threads=stock.threads), rounds


def _threshold(metric: Metric, fit: Callable[[Dataset], Predictor], dataset: Dataset) -> float:
    """Chosen as a challenger's is: on rows that a model of its kind has not seen."""
    if not metric.needs_threshold or dataset.task != "binary":
        return 0.5
    learning, unseen = map(dataset.take, make_folds(dataset, 0, 0, 3)[0])
    if not np.ptp(learning.target):
        return 0.5
    return metric.best_threshold(unseen.target, fit(learning)(unseen.columns), unseen.weights)
