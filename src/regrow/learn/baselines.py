"""What a tuned model has to beat: a constant, a linear model and default LightGBM.

Each is the best of its kind for the metric, and predicts as the metric must get it: see `Metric.as_judged`.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from regrow.learn.binning import bin_rows
from regrow.learn.boosting import Booster
from regrow.learn.examples import Examples
from regrow.learn.features import Plan
from regrow.learn.fitting import model_text
from regrow.learn.linear import Linear
from regrow.learn.metrics import Metric
from regrow.learn.parameters import Params
from regrow.learn.problem import Problem
from regrow.learn.scales import class_shares
from regrow.learn.settings import LearnSettings
from regrow.learn.splits import make_folds, sample
from regrow.learn.verified import verified
from regrow.learn.workload import Workload
from regrow.score.scorer import Recipe, Scorer

Predictor = Callable[[pa.Table], np.ndarray]

_DEFAULT_ROUNDS = 100
_LINEAR_SHARE, _DEFAULT_SHARE = 0.03, 0.12
_LINEAR_ROUNDS, _LINEAR_ROWS, _LINEAR_CELLS = 20, 5000, 5_000_000
"""A linear fit costs about as much as this many rounds; the rows it wants; the most cells it gets."""
_TRIED_ROWS, _TRIED_LEVELS = 20_000, np.linspace(0, 1, 41)


def constant(problem: Problem, examples: Examples) -> Predictor:
    value = best_constant(problem.metric, examples)
    return lambda columns: np.full((len(columns), *np.shape(value)), value)


def best_constant(metric: Metric, examples: Examples) -> np.ndarray:
    target, weights = examples.target, examples.weights
    if as_quantile := metric.as_quantile(target, weights):
        return np.quantile(target, as_quantile[0], weights=as_quantile[1], method="inverted_cdf")
    if examples.classes:
        shares = class_shares(target, weights, examples.classes)
        usual = shares if examples.task == "multiclass" else shares[1]
    else:
        usual = np.average(target, weights=weights)
    if metric.family not in ("f1", "custom"):
        return usual
    some = sample(examples.without_columns(), _TRIED_ROWS, 0)
    if examples.task == "multiclass":
        others = np.eye(examples.classes)[np.argsort(-usual)[: len(_TRIED_LEVELS)]]
    else:
        others = _TRIED_LEVELS if examples.classes else np.unique(np.quantile(some.target, _TRIED_LEVELS))
    # Just short of certainty, which a user's function may not take.
    values = [usual, *(0.999 * others + 0.001 * usual if examples.classes else others)]
    scores = [metric(some.target, np.full((len(some), *np.shape(v)), v), some.weights) for v in values]
    return values[np.nan_to_num([metric.loss(score) for score in scores], nan=np.inf).argmin()]


def linear(work: Workload, examples: Examples) -> Linear | None:
    """None if its sample has nothing to tell apart."""
    problem, budget = work.problem, work.problem.budget
    rows = work.pace.rows(_LINEAR_SHARE * budget.seconds, _LINEAR_ROUNDS, rather=_LINEAR_ROWS)
    some = sample(examples, min(rows, _LINEAR_CELLS // len(work.plan)), 0)
    if not np.ptp(some.target):
        return None

    def fit(rows: Examples) -> Linear:
        return Linear(problem, work.plan, rows, budget.after(_LINEAR_SHARE))

    model = fit(some)
    model.threshold = _threshold(problem.metric, fit, some)
    return model


def default_lightgbm(work: Workload, examples: Examples) -> Predictor:
    """LightGBM as it comes, with the metric's objective. A note tells if its share of the budget held it back."""
    problem, budget = work.problem, work.problem.budget
    some = sample(examples, work.pace.rows(_DEFAULT_SHARE * budget.seconds, _DEFAULT_ROUNDS // 2), 0)
    settings = LearnSettings(threads=problem.threads, seed=problem.settings.seed)

    def fit(rows: Examples, share: float) -> tuple[Predictor, int]:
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
    if rounds < _DEFAULT_ROUNDS or len(some) < len(examples):
        problem.notes.append(
            f"The budget held the default LightGBM baseline to round {rounds} on {len(some):,} rows; "
            f"with {_DEFAULT_ROUNDS} rounds on all {len(examples):,} it may score better."
        )
    threshold = _threshold(problem.metric, lambda rows: fit(rows, _DEFAULT_SHARE / 3)[0], some)
    return lambda columns: problem.metric.as_judged(model(columns), threshold)


def untuned(
    examples: Examples,
    plan: Plan,
    settings: LearnSettings,
    metric: Metric,
    params: Params,
    goes_on: Callable[[int], bool],
) -> tuple[Predictor, int]:
    """LightGBM's defaults under `params`, and its rounds. `goes_on` is asked after each."""
    stock = Problem(examples, settings, metric, time.perf_counter)
    binned = bin_rows(stock, plan, examples, stock=True)
    aim = {name: value for name, value in stock.params({}).items() if name in ("objective", "alpha")}
    booster, rounds = Booster(stock, binned, aim | params), 0
    while not rounds or goes_on(rounds):
        booster.advance()
        rounds += 1
    scorer = Scorer(model_text(stock, binned.encoder, examples, [booster.written()]), Recipe(binned.encoder))
    return partial(verified(scorer, examples.columns)[0].predict, threads=stock.threads), rounds


def _threshold(metric: Metric, fit: Callable[[Examples], Predictor], examples: Examples) -> float:
    """Chosen as a challenger's is: on rows that a model of its kind has not seen."""
    if not metric.needs_threshold or examples.task != "binary":
        return 0.5
    learning, unseen = map(examples.take, make_folds(examples, 0, 0, 3)[0])
    if not np.ptp(learning.target):
        return 0.5
    return metric.best_threshold(unseen.target, fit(learning)(unseen.columns), unseen.weights)
