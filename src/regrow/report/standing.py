"""What a report says of a version's standing: the project's status, and warnings, the most serious first."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from msgspec import Struct

from regrow.evaluate.verdicts import Score
from regrow.figures import count
from regrow.report.stats.holdout import HoldoutPredictions
from regrow.report.wording import reference_name, shown
from regrow.score.documents import Evaluation

_FEW_ROWS = 100
_DOMINANT, _MANY_COLUMNS = 0.9, 5
_CLEARLY = 0.01


class PastVersion(Struct, frozen=True):
    version: str
    created: datetime
    decision: str
    metric: str | None = None
    score: Score | None = None


class PastDecision(Struct, frozen=True):
    at: datetime
    action: str
    version: str
    reason: str
    by: str


class Standing(Struct, frozen=True, kw_only=True):
    project: str
    champion: str | None = None
    pinned: bool = False
    waiting: str | None = None
    quarantined: int = 0
    alerts: tuple[str, ...] = ()
    versions: tuple[PastVersion, ...] = ()
    decisions: tuple[PastDecision, ...] = ()


def find_warnings(
    evaluation: Evaluation | None,
    status: Standing,
    holdout: HoldoutPredictions,
    importances: Mapping[str, float],
) -> list[str]:
    found = [evaluation.verdict.alert if evaluation else None, *status.alerts]
    if evaluation is None:
        found.append("regrow has not evaluated this model on a holdout.")
    else:
        found += [*evaluation.warnings, *score_warnings(evaluation), holdout.calibration_warning()]
        if raised := sum(check.status != "passed" for check in evaluation.checks):
            found.append(f"{count(raised, 'data check')} did not pass; see Data checks below.")
    name, share = next(iter(importances.items()))
    if share > _DOMINANT and len(importances) >= _MANY_COLUMNS:
        found.append(
            f"The model relies almost only on {name!r}. Make sure that it is known when you predict."
        )
    if status.quarantined:
        found.append(
            f"The quarantine holds {count(status.quarantined, 'row')}: see `regrow data quarantine`."
        )
    return list(dict.fromkeys(filter(None, found)))


def lead_over(evaluation: Evaluation, baseline: str) -> float | None:
    """Positive if the version scored better."""
    own, other = evaluation.score.value, evaluation.baselines.get(baseline, Score(None)).value
    if own is None or other is None:
        return None
    return own - other if evaluation.higher_is_better else other - own


def score_warnings(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.holdout_rows < _FEW_ROWS:
        yield f"The holdout has only {count(evaluation.holdout_rows, 'row')}, so the score is uncertain."
    for name, score in evaluation.baselines.items():
        if (lead_over(evaluation, name) or 0) < -_CLEARLY * abs(score.value or 0):
            figures = f"{shown(score.value)} against {shown(evaluation.score.value)}"
            yield f"The {reference_name(name)} baseline scored better on the holdout: {figures}."
