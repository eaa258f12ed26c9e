"""What a reader should look into before trusting a version, the gravest first."""

from collections.abc import Iterator, Mapping

from regrow.evaluate.verdicts import Score
from regrow.figures import count
from regrow.report.standing import Standing
from regrow.report.stats.outcomes import Outcomes
from regrow.report.wording import rival_name, shown
from regrow.score.documents import Evaluation

_FEW_ROWS = 100
_DOMINANT, _MANY_COLUMNS = 0.9, 5
_CLEARLY = 0.01


def find_worries(
    evaluation: Evaluation | None, standing: Standing, outcomes: Outcomes, drivers: Mapping[str, float]
) -> list[str]:
    found = [evaluation.verdict.alert if evaluation else None, *standing.alerts]
    if evaluation is None:
        found.append("regrow has not tested this model on rows that it never saw.")
    else:
        found += [*evaluation.worries, *score_worries(evaluation), outcomes.level_warning()]
        if raised := sum(check.status != "passed" for check in evaluation.checks):
            found.append(f"{count(raised, 'data check')} did not pass; see Data checks below.")
    name, share = next(iter(drivers.items()))
    if (
        share > _DOMINANT
        and len(drivers) >= _MANY_COLUMNS
        and not any(repr(name) in (one or "") for one in found)
    ):
        found.append(
            f"It leans almost wholly on {name!r}. Make sure that is known at the time of predicting."
        )
    if standing.quarantined:
        found.append(
            f"The quarantine holds {count(standing.quarantined, 'row')}: see `regrow data quarantine`."
        )
    return list(dict.fromkeys(filter(None, found)))


def lead_over(evaluation: Evaluation, baseline: str) -> float | None:
    """Positive if the version scored better."""
    own, other = evaluation.score.value, evaluation.baselines.get(baseline, Score(None)).value
    if own is None or other is None:
        return None
    return own - other if evaluation.higher_is_better else other - own


def score_worries(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.holdout_rows < _FEW_ROWS:
        yield f"It was judged on only {count(evaluation.holdout_rows, 'row')}, so its score is rough."
    for name, score in evaluation.baselines.items():
        if (lead_over(evaluation, name) or 0) < -_CLEARLY * abs(score.value or 0):
            figures = f"{shown(score.value)} against {shown(evaluation.score.value)}"
            yield f"The {rival_name(name)} baseline scored better on the unseen rows: {figures}."
