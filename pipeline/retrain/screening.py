"""Checks the new rows before anything learns from them. Spoilt ones are left out, or hold the challenger back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from regrow.datasets.dataset import Dataset
from regrow.evaluate.label_checks.checker import DataChecks, EarlierModel
from regrow.evaluate.label_checks.deliveries import Screen, Spoilt, spoilt_rows
from regrow.evaluate.label_checks.new_labels import LEAST_ROWS
from regrow.evaluate.metrics import get_metric
from regrow.evaluate.verdicts import Reason
from regrow.figures import count
from regrow.learn.settings import LearnSettings
from regrow.pipeline.retrain.holdout import HoldoutPlan, deliveries_of, plan_holdout
from regrow.storage.history_cache import record_spoilt
from regrow.storage.project import Project
from regrow.storage.registry.state import read_registry
from regrow.storage.store.database import ROW_BITS
from regrow.storage.store.snapshot import Snapshot

_SMALL_ROUNDS = 30
_SMALL_PARAMS = {"num_leaves": 8, "learning_rate": 0.15, "max_delta_step": 2, "lambda_l2": 5}
_MOST_NAMED = 8
_FINDINGS = {"leak": "A column looks like a leak", "broken_labels": "The new labels look broken"}
_REMEDIES = {
    "leak": "Retract or correct the batch, or add the column to drop; if it is known when you predict, "
    "promote the new version by hand.",
    "broken_labels": "Retract or correct the batch; if the labels are right, promote the new version by hand.",
}


def screened_plan(project: Project, snapshot: Snapshot, threads: int | None) -> tuple[Snapshot, HoldoutPlan]:
    """Every kind of holdout comes through here, and gets the same checks. Broken labels leave the history too."""
    registry, may_leave_out = read_registry(project), project.spec.gate.check_labels
    plan, batches = plan_holdout(project, snapshot, registry), snapshot.row_ids >> ROW_BITS
    checks = DataChecks(
        snapshot.dataset, plan.past, plan.new, plan.holdout, batches, partial(small_model, threads=threads)
    )
    of_labels = bool(plan.champion_name and may_leave_out)
    model = EarlierModel(plan.champion.name, plan.champion.predict) if plan.champion else None
    screen = Screen(
        checks, snapshot.label_batches, model or (checks.earlier_model() if of_labels else None), of_labels
    )

    deliveries = deliveries_of(snapshot, registry)
    spoilt = screen.spoilt(deliveries[plan.new])
    sound = np.setdiff1d(plan.new, spoilt_rows(spoilt))
    before = plan.champion.bundle.lineage.spoilt_batches if plan.champion else ()
    broken = _broken_labels(spoilt)
    record_spoilt(project, snapshot.row_ids[broken], snapshot.label_batches[broken])
    fresh = [part for part in spoilt if not (may_leave_out and part.batches <= set(before))]
    problem = None
    if fresh and not (may_leave_out and len(sound) >= LEAST_ROWS):
        # Nothing else is new. The challenger learns these rows, so that the user can promote it if they are right.
        problem, spoilt = fresh[-1].reason, [part for part in spoilt if part not in fresh]
    if leak := checks.resent_leak():
        problem = Reason("leak", leak)
    elif of_labels and not problem and (corrections := checks.corrections()):
        problem = Reason("broken_labels", corrections)

    alerts = []
    if spoilt:
        if history := snapshot.dataset.history:
            history = history.without_labels_of(snapshot.row_ids[_broken_labels(spoilt)])
            snapshot = replace(snapshot, dataset=replace(snapshot.dataset, history=history))
        plan = plan_holdout(project, snapshot, registry, spoilt_rows(spoilt))
        plan = replace(
            plan, spoilt_batches=tuple(sorted({batch for part in spoilt for batch in part.batches}))
        )
        alerts.append(_left_out(spoilt, plan.spoilt_batches))
    if problem:
        outcome = f"{plan.champion_name} stays" if plan.champion_name else "the new model waits"
        sentence = f"{_FINDINGS[problem.code]}, so {outcome}: {problem.text}."
        plan = replace(plan, objection=Reason(problem.code, sentence))
        alerts.insert(0, f"{sentence} {_REMEDIES[problem.code]}")
    return snapshot, replace(plan, alert=" ".join(alerts) or None)


def _broken_labels(spoilt: Sequence[Spoilt]) -> np.ndarray:
    return spoilt_rows([part for part in spoilt if part.reason.code == "broken_labels"])


def small_model(dataset: Dataset, threads: int | None = None) -> Callable[[pa.Table], np.ndarray]:
    """A quick model for the data checks."""
    from regrow.learn.baselines import untuned  # it loads LightGBM, which `serve` does without
    from regrow.learn.features.starting import starting_features
    from regrow.learn.lgbm.matrix import plain_features

    features = starting_features(plain_features(dataset), dataset, learns=False)
    metric = get_metric(None, dataset.task)
    settings = LearnSettings(threads=threads)
    return untuned(dataset, features, settings, metric, _SMALL_PARAMS, lambda done: done < _SMALL_ROUNDS)[0]


def _left_out(spoilt: Sequence[Spoilt], batches: Sequence[int]) -> str:
    named = "…, " * (len(batches) > _MOST_NAMED) + ", ".join(map(str, batches[-_MOST_NAMED:]))
    return (
        f"Training leaves out {count(len(spoilt_rows(spoilt)), 'row')} of batch{'es' * (len(batches) > 1)} {named}, "
        f"which look spoilt: {spoilt[-1].reason.text}. Retract or correct them; if they are right, set "
        "check_labels = false under [gate] for one retrain."
    )
