"""Holding the contest: a challenger's predictions go in, the gate's verdict comes out."""

from collections.abc import Mapping

import numpy as np
from msgspec import structs

from regrow.checks.leaks import find_leaks
from regrow.datasets.dataset import Dataset
from regrow.evaluate.gate import Entrant, Field, judge
from regrow.evaluate.metrics import Metric
from regrow.evaluate.verdicts import GateSettings, Verdict
from regrow.pipeline.retrain.holdout import HoldoutPlan
from regrow.storage.store.database import ROW_BITS


def hold_contest(
    contest: HoldoutPlan,
    dataset: Dataset,
    metric: Metric,
    challenger: Entrant,
    baselines: Mapping[str, np.ndarray],
    settings: GateSettings,
    threads: int | None,
) -> Verdict:
    """Every kind of holdout comes through here, and gets the same checks."""
    rivals = [
        Entrant(veteran.name, predictions, veteran.bundle.metadata.preprocessing.threshold)
        for veteran in (contest.champion, contest.anchor)
        if veteran and (predictions := veteran.predictions(contest.holdout)) is not None
    ]
    stand_in = Entrant("default LightGBM", baselines["default_lightgbm"]) if contest.why_first else None
    field = Field(Entrant("constant", baselines["constant"]), rivals, stand_in, contest.why_first)
    fault, remedy = _fault(contest, dataset, settings, threads) or (None, None)
    holdout = dataset.without_columns().take(contest.holdout)
    verdict = judge(metric, holdout, challenger, field, settings, fault or contest.blocked)
    return structs.replace(verdict, alert=fault and f"{fault} {remedy}")


def _fault(
    contest: HoldoutPlan, dataset: Dataset, settings: GateSettings, threads: int | None
) -> tuple[str, str] | None:
    """A sentence on what looks wrong with today's rows, and one on what to do."""
    from regrow.evaluate.label_checks.checker import Vetting, Witness  # it loads LightGBM

    assert dataset.ids is not None
    vetting = Vetting(dataset, contest.past, contest.new, contest.holdout, dataset.ids >> ROW_BITS, threads)
    outcome = f"{contest.incumbent} stays" if contest.incumbent else "the new model waits"
    if leak := vetting.leak():
        return (
            f"A column looks like a leak, so {outcome}: {leak}.",
            "Retract or correct the batch, or add the column to drop; if it is known when you predict, "
            "promote the new version by hand.",
        )
    if not (contest.incumbent and settings.check_labels):
        return None
    champion = Witness(contest.champion.name, contest.champion.predict) if contest.champion else None
    if fault := vetting.corrections() or vetting.new_labels(champion):
        return (
            f"The new labels look broken, so {outcome}: {fault}.",
            "Retract or correct the batch; if the labels are right, promote the new version by hand.",
        )
    return None


def worries(learn: Dataset) -> list[str]:
    """What could make the scores look better than the model is."""
    return [
        f"{leak.reason} If it is not known when you predict, add it to drop." for leak in find_leaks(learn)
    ]
