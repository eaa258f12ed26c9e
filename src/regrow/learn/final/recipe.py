"""Fitting a stored model's features and hyperparameters to other rows."""

import math

from msgspec import structs

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.evaluate.metrics import Metric
from regrow.learn.final.fitting import MemberPlan, fit
from regrow.learn.lgbm.parameters import LOG_LINK
from regrow.learn.problem import make_problem
from regrow.learn.settings import LearnSettings
from regrow.score.documents import LearnSummary
from regrow.score.scorer import LightGBMScorer, Preprocessing, Scorer


def members_of(summary: LearnSummary) -> list[MemberPlan]:
    return [
        MemberPlan(
            each.params, each.weight, each.rounds * each.params["learning_rate"], each.rounds, each.rounds, 1
        )
        for each in summary.members
    ]


def fit_recipe(
    summary: LearnSummary, then: Preprocessing, settings: LearnSettings, metric: Metric, dataset: Dataset
) -> Scorer:
    """On no more rows than the model had, so that it takes no longer than that did."""
    rows = sample(dataset.without_zero_weights(), summary.rows, settings.seed)
    if (objective := summary.params.get("objective")) in LOG_LINK:  # the search may have chosen it
        settings = structs.replace(settings, params={"objective": objective} | settings.params)
    # Its size is given by its rounds.
    problem = make_problem(rows, structs.replace(settings, max_nodes=2**31 - 1), metric, level=then.level)
    fitted = fit(problem, then.encoder.features, rows, members_of(summary), math.inf)
    return LightGBMScorer(fitted.text, structs.replace(then, encoder=fitted.encoder))
