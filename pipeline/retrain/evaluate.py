"""The stage that scores a challenger on the holdout, checks the data, and asks the gate."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from msgspec import structs

from regrow.datasets.dataset import Dataset
from regrow.evaluate.bootstrap import score_with_interval
from regrow.evaluate.gate import Candidate, References, decide
from regrow.evaluate.label_checks.checker import DataChecks, EarlierModel
from regrow.evaluate.metrics import Metric, get_metric
from regrow.evaluate.verdicts import GateSettings, Reason, Verdict
from regrow.learn.settings import LearnSettings
from regrow.pipeline.retrain.holdout import HoldoutPlan
from regrow.pipeline.retrain.results import Baselines, Evaluated, Split, Trained
from regrow.storage.project import Project
from regrow.storage.store.database import ROW_BITS

_SMALL_ROUNDS = 30
_SMALL_PARAMS = {"num_leaves": 8, "learning_rate": 0.15, "max_delta_step": 2, "lambda_l2": 5}
_REMEDIES = {
    "leak": "Retract or correct the batch, or add the column to drop; if it is known when you predict, "
    "promote the new version by hand.",
    "broken_labels": "Retract or correct the batch; if the labels are right, promote the new version by hand.",
}


def evaluate(
    project: Project, settings: LearnSettings, split: Split, baselines: Baselines, trained: Trained
) -> Evaluated:
    metric, dataset, gate = project.metric, split.snapshot.dataset, project.spec.gate
    challenger = Candidate("the new model", trained.predictions, trained.scorer.preprocessing.threshold)
    verdict = verdict_on(
        challenger, split.plan, dataset, metric, baselines.predictions, gate, settings.threads
    )
    score = partial(score_with_interval, metric, split.holdout)
    return Evaluated(
        verdict,
        score(metric.thresholded(challenger.predictions, challenger.threshold)),
        {name: score(predictions) for name, predictions in baselines.predictions.items()},
    )


def verdict_on(
    challenger: Candidate,
    plan: HoldoutPlan,
    dataset: Dataset,
    metric: Metric,
    baselines: Mapping[str, np.ndarray],
    settings: GateSettings,
    threads: int | None,
) -> Verdict:
    """Every kind of holdout comes through here, and gets the same checks."""
    versions = [
        Candidate(version.name, predictions, version.threshold)
        for version in (plan.champion, plan.anchor)
        if version and (predictions := version.holdout_predictions(plan.holdout)) is not None
    ]
    baseline = Candidate("default LightGBM", baselines["default_lightgbm"]) if plan.why_not_champion else None
    references = References(
        Candidate("constant", baselines["constant"]), versions, baseline, plan.why_not_champion
    )
    problem = _problem_in_data(plan, dataset, settings, threads)
    holdout = dataset.without_columns().take(plan.holdout)
    verdict = decide(metric, holdout, challenger, references, settings, problem or plan.objection)
    return structs.replace(verdict, alert=f"{problem.text} {_REMEDIES[problem.code]}" if problem else None)


def small_model(dataset: Dataset, threads: int | None = None) -> Callable[[pa.Table], np.ndarray]:
    """A quick model for the data checks."""
    from regrow.learn.baselines import untuned  # it loads LightGBM, which `serve` does without
    from regrow.learn.lgbm.matrix import plain_features

    features, metric = plain_features(dataset.columns), get_metric(None, dataset.task)
    settings = LearnSettings(threads=threads)
    return untuned(dataset, features, settings, metric, _SMALL_PARAMS, lambda done: done < _SMALL_ROUNDS)[0]


def _problem_in_data(
    plan: HoldoutPlan, dataset: Dataset, settings: GateSettings, threads: int | None
) -> Reason | None:
    assert dataset.ids is not None
    fit = partial(small_model, threads=threads)
    checks = DataChecks(dataset, plan.past, plan.new, plan.holdout, dataset.ids >> ROW_BITS, fit)
    outcome = f"{plan.champion_name} stays" if plan.champion_name else "the new model waits"
    if leak := checks.leak():
        return Reason("leak", f"A column looks like a leak, so {outcome}: {leak}.")
    if not (plan.champion_name and settings.check_labels):
        return None
    champion = EarlierModel(plan.champion.name, plan.champion.predict) if plan.champion else None
    if problem := checks.corrections() or checks.new_labels(champion):
        return Reason("broken_labels", f"The new labels look broken, so {outcome}: {problem}.")
    return None
