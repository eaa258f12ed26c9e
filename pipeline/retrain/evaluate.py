"""The stage that scores a challenger on the holdout and asks the gate."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from regrow.clock import show_span
from regrow.datasets.dataset import Dataset
from regrow.evaluate.bootstrap import score_with_interval
from regrow.evaluate.gate import Candidate, References, decide
from regrow.evaluate.metrics import Metric
from regrow.evaluate.outlook import next_period_range
from regrow.evaluate.verdicts import GateSettings, Outlook, Score, Verdict
from regrow.learn.settings import LearnSettings
from regrow.pipeline.retrain.holdout import HoldoutPlan
from regrow.pipeline.retrain.results import Baselines, Evaluated, Split, Trained
from regrow.storage.project import Project

_LOST = ("worse", "worse_in_a_segment", "no_better_than_constant")
_REFITTED = (
    "{} has trained on rows that are in or too near the holdout, so for the comparison it was fitted again "
    "without them."
)


def evaluate(
    project: Project, settings: LearnSettings, split: Split, baselines: Baselines, trained: Trained
) -> Evaluated:
    metric, dataset, gate = project.metric, split.snapshot.dataset, project.spec.gate
    challenger = Candidate("the new model", trained.predictions, trained.scorer.preprocessing.threshold)
    # With the champion's own recipe, nothing can drift away from the anchor.
    plan = replace(split.plan, anchor=None) if trained.has_champions_recipe else split.plan
    verdict = verdict_on(challenger, plan, dataset, metric, baselines.predictions, gate, settings.threads)
    score = partial(score_with_interval, metric, split.holdout)
    own = score(metric.thresholded(challenger.predictions, challenger.threshold))
    return Evaluated(
        verdict,
        own,
        {name: score(predictions) for name, predictions in baselines.predictions.items()},
        _outlook(project, split, trained, own),
        verdict.code in _LOST and _can_repeat_champion(plan, dataset),
        notes=(_REFITTED.format(split.plan.champion_name),) if split.plan.champion_is_ahead else (),
    )


def _can_repeat_champion(plan: HoldoutPlan, dataset: Dataset) -> bool:
    from regrow.learn.lgbm.parameters import LOG_LINK  # it loads LightGBM, which `serve` does without

    champion = plan.champion
    if not (champion and plan.new_rows and plan.period and champion.has_recipe and champion.has_todays_spec):
        return False
    assert champion.bundle.evaluation
    return (
        champion.bundle.evaluation.learning.params["objective"] not in LOG_LINK or dataset.target.min() >= 0
    )


def _outlook(project: Project, split: Split, trained: Trained, score: Score) -> Outlook | None:
    """The validation folds add earlier periods to those of the holdout, if they run forward."""
    dataset, metric, length = split.snapshot.dataset, project.metric, split.plan.period
    if length is None:
        return None
    rows, predictions, folds = split.plan.holdout, trained.predictions, trained.learner.out_of_fold
    if folds.run_forward:
        order = np.argsort(split.snapshot.row_ids, kind="stable")
        rows = np.r_[order[split.snapshot.row_ids[order].searchsorted(folds.ids)], rows]
        predictions = np.concatenate([folds.predictions, predictions])
    predictions = metric.thresholded(predictions, trained.scorer.preprocessing.threshold)
    ends = next_period_range(metric, dataset.without_columns().take(rows), predictions, score, length)
    in_words = show_span(length) if project.schema.dated else f"{length:,.12g} of {project.schema.time}"
    return ends and Outlook(*ends, in_words)


def verdict_on(
    challenger: Candidate,
    plan: HoldoutPlan,
    dataset: Dataset,
    metric: Metric,
    baselines: Mapping[str, np.ndarray],
    settings: GateSettings,
    threads: int | None,
) -> Verdict:
    versions = []
    for version in filter(None, [plan.champion, plan.anchor]):
        if version is plan.champion and plan.champion_is_ahead:
            predictions: np.ndarray | None = version.recipe_predictions(plan.training, plan.holdout, threads)
        else:
            predictions = version.holdout_predictions(plan.holdout)
        if predictions is not None:
            versions.append(Candidate(version.name, predictions, version.threshold))
    baseline = Candidate("default LightGBM", baselines["default_lightgbm"]) if plan.why_not_champion else None
    references = References(
        Candidate("constant", baselines["constant"]),
        versions,
        baseline,
        plan.why_not_champion,
        are_older=dataset.times is not None and plan.new_rows > 0,
        share_the_spec=plan.champion is not None and plan.champion.has_todays_spec,
    )
    holdout = dataset.without_columns().take(plan.holdout)
    verdict = decide(metric, holdout, challenger, references, settings, plan.objection)
    return structs.replace(verdict, alert=plan.alert)
