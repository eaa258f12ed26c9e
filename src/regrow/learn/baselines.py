"""What a tuned model has to beat: a constant, a linear model and default LightGBM."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from regrow.learn.binning import bin_rows
from regrow.learn.boosting import Booster
from regrow.learn.examples import Examples
from regrow.learn.fitting import model_text
from regrow.learn.linear import Linear
from regrow.learn.metrics import get_metric
from regrow.learn.problem import Problem
from regrow.learn.scales import class_shares
from regrow.learn.settings import LearnSettings
from regrow.learn.splits import sample
from regrow.learn.workload import Workload
from regrow.score.scorer import Recipe, Scorer

Predictor = Callable[[pa.Table], np.ndarray]

_DEFAULT_ROUNDS = 100
_LINEAR_SHARE, _DEFAULT_SHARE = 0.03, 0.12
_LINEAR_ROUNDS, _LINEAR_ROWS, _LINEAR_CELLS = 20, 5000, 5_000_000
"""A linear fit costs about as much as this many rounds; the rows it wants; the most cells it gets."""


def constant(problem: Problem, examples: Examples) -> Predictor:
    """The classes' shares, or the value that is best for the metric."""
    target, weights = examples.target, examples.weights
    if examples.classes:
        shares = class_shares(target, weights, examples.classes)
        value = shares if problem.task == "multiclass" else shares[1]
    elif problem.metric.family in ("mae", "mape", "quantile"):
        if problem.metric.family == "mape":
            weights = (1 if weights is None else weights) / np.where(target == 0, 1, np.abs(target))
        value = np.quantile(target, problem.metric.at or 0.5, weights=weights, method="inverted_cdf")
    else:
        value = np.average(target, weights=weights)
    return lambda columns: np.full((len(columns), *np.shape(value)), value)


def linear(work: Workload, examples: Examples) -> Linear | None:
    """None if its sample has nothing to tell apart."""
    budget = work.problem.budget
    rows = work.pace.rows(_LINEAR_SHARE * budget.seconds, _LINEAR_ROUNDS, rather=_LINEAR_ROWS)
    some = sample(examples, min(rows, _LINEAR_CELLS // len(work.plan)), 0)
    return Linear(work.problem, work.plan, some, budget.after(_LINEAR_SHARE)) if np.ptp(some.target) else None


def default_lightgbm(work: Workload, examples: Examples) -> Predictor:
    """LightGBM as it comes. A note tells if its share of the budget held it back."""
    problem, budget = work.problem, work.problem.budget
    deadline = budget.after(_DEFAULT_SHARE)
    some = sample(examples, work.pace.rows(_DEFAULT_SHARE * budget.seconds, _DEFAULT_ROUNDS // 2), 0)
    settings = LearnSettings(threads=problem.threads, seed=problem.settings.seed)
    stock = Problem(some, settings, get_metric(None, some.task), time.perf_counter)
    binned = bin_rows(stock, work.plan, some, stock=True)
    booster, rounds = Booster(stock, binned, {}), 0
    while rounds < _DEFAULT_ROUNDS and (not rounds or budget.spent < deadline):
        booster.advance()
        rounds += 1
    if rounds < _DEFAULT_ROUNDS or len(some) < len(examples):
        problem.notes.append(
            f"The budget held the default LightGBM baseline to round {rounds} on {len(some):,} rows; "
            f"with {_DEFAULT_ROUNDS} rounds on all {len(examples):,} it may score better."
        )
    text = model_text(stock, binned.encoder, some, [booster.written()])
    return partial(Scorer(text, Recipe(binned.encoder)).predict, threads=problem.threads)
