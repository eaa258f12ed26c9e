"""The first screen: is it good, is it live, which columns matter, and what should be checked?"""

from collections.abc import Mapping, Sequence
from itertools import dropwhile

from markupsafe import Markup

from regrow.evaluate.verdicts import Score
from regrow.figures import count
from regrow.report.html.blocks import card, folded, sentence
from regrow.report.html.markup import joined, shortened, tag
from regrow.report.sections.features import shap_shares, shares_by_column
from regrow.report.standing import PastDecision, Standing, find_warnings, lead_over
from regrow.report.stats.fact_types import Explanation
from regrow.report.stats.holdout import HoldoutPredictions
from regrow.report.svg.charts import bars, intervals
from regrow.report.svg.plot import Plot
from regrow.report.wording import metric_name, metric_title, reference_name, shown, utc_time
from regrow.score.bundle import Bundle
from regrow.score.documents import Evaluation

_MOST_COLUMNS, _MOST_WARNINGS = 6, 3


def overview(
    bundle: Bundle, standing: Standing, holdout: HoldoutPredictions, explanation: Explanation | None
) -> Markup:
    version, evaluation = bundle.version, bundle.evaluation
    if explanation:
        importances, measure = shap_shares(explanation), "mean absolute SHAP value"
    else:
        importances, measure = shares_by_column(bundle, "gain"), "total split gain"
    warnings = find_warnings(evaluation, standing, holdout, importances)
    return tag(
        "div.answers",
        card("Is it good?", _quality(version, evaluation, holdout)),
        card("Is it live?", _liveness(version, evaluation, standing)),
        card("Which columns matter?", _main_columns(importances, measure)),
        card("What should I check?", _warnings(warnings, evaluation.learning.notes if evaluation else ())),
    )


def score_chart(evaluation: Evaluation, version: str) -> Plot:
    baselines = {reference_name(name): score for name, score in reversed(evaluation.baselines.items())}
    title = metric_title(evaluation.metric, evaluation.higher_is_better)
    return intervals({version: evaluation.score, **baselines}, title, main=version)


def _quality(version: str, evaluation: Evaluation | None, holdout: HoldoutPredictions) -> Markup:
    if evaluation is None:
        why = "It was adopted, not trained here. A retrain on newer rows scores it beside the challenger."
        return joined(tag("p.answer", "Not measured"), tag("p", why))
    gain = _gains(evaluation).get("constant", Score(None))
    lead = lead_over(evaluation, "constant")
    if lead is not None and lead <= 0:
        status, answer = "bad", "No better than a constant guess"
    elif lead is None or gain.low is None or gain.low <= 0:
        status, answer = "warn", "Too little evidence to tell"
    else:
        status, answer = "good", "It clearly beats a constant guess"
    words, rows = holdout.summary(), count(evaluation.holdout_rows, "holdout row")
    lines = evaluation.score.low is not None and " Lines are 95% intervals."
    return joined(
        tag(f"p.answer.{status}", answer),
        words and tag("p", words),
        _outlook(evaluation),
        lead is not None and score_chart(evaluation, version).responsive(),
        tag("p.note", f"On {rows}, {evaluation.holdout}.", lines),
    )


def _outlook(evaluation: Evaluation) -> Markup | None:
    if (outlook := evaluation.outlook) is None:
        return None
    ends = tag("b", f"{shown(outlook.low)} to {shown(outlook.high)}")
    return tag(
        "p",
        f"For the next {outlook.period}, expect {metric_name(evaluation.metric)} ",
        ends,
        ", 8 times in 10.",
    )


def _liveness(version: str, evaluation: Evaluation | None, standing: Standing) -> Markup:
    pinned = " and pinned" * standing.pinned
    if standing.champion == version:
        status, answer = "good", f"Yes, {version} is live{pinned}"
    elif standing.waiting == version:
        status, answer = "warn", "Not yet: it waits for approval"
    else:
        status, answer = "", f"No, {standing.champion or 'no version'} is live{pinned}"
    parts = [tag(f"p.answer.{status}", answer)]
    decisions = _main_decisions(version, standing.decisions)
    for decision in decisions:
        what = f"{decision.version} {decision.action}{' by hand' * (decision.by == 'hand')}. "
        parts.append(tag("p", tag("b", what), sentence(decision.reason)))
    if evaluation and (gains := _gains(evaluation)):
        leads = {f"over {reference_name(name)}": gain for name, gain in gains.items()}
        title = f"{version}'s lead in {metric_name(evaluation.metric)}"
        parts.append(intervals(leads, title, mark=0).responsive())
    return joined(parts, bool(decisions) and tag("p.note", f"Decided {utc_time(decisions[-1].at)}."))


def _gains(evaluation: Evaluation) -> dict[str, Score]:
    """Over each reference, where it could be measured."""
    comparisons = evaluation.verdict.comparisons
    return {found.reference: found.gain for found in comparisons if found.gain.value is not None}


def _main_decisions(version: str, decisions: Sequence[PastDecision]) -> list[PastDecision]:
    """The first decision on the version, then the last change of champion if that came later."""
    since = list(dropwhile(lambda decision: decision.version != version, decisions))
    changes = [later for later in since[1:] if later.action in ("promoted", "adopted", "rolled back")]
    return since[:1] + changes[-1:]


def _main_columns(shares: Mapping[str, float], measure: str) -> Markup:
    top = {name: share for name, share in list(shares.items())[:_MOST_COLUMNS] if share}
    if not top:
        return tag("p.answer.bad", "None: every row gets the same score")
    leading = list(top)[:2]
    if any(shortened(name, 120) != name for name in leading):  # one whole name says more than two cut ones
        leading = [shortened(leading[0], 600)]
    return joined(
        tag("p.answer", ", then ".join(leading)),
        bars(top, "The columns that matter most", "share", row=21).responsive(),
        tag("p.note", f"Each column's share of the {measure}."),
    )


def _warnings(warnings: Sequence[str], notes: Sequence[str]) -> Markup:
    items = [tag("li", sentence(warning)) for warning in warnings]
    most = len(items) if len(items) <= _MOST_WARNINGS + 1 else _MOST_WARNINGS
    found = [tag("p.answer.warn", f"{count(len(items), 'thing')} to check"), tag("ul", items[:most])]
    clear = "No alert, no suspected leak, no failed data check, and no baseline that did clearly better."
    return joined(
        found if items else [tag("p.answer.good", "No warnings"), tag("p", clear)],
        len(items) > most and folded(f"{len(items) - most:,} more", tag("ul", items[most:])),
        (tag("p.note", sentence(note)) for note in notes),
        tag("p.note", "Only you can tell whether every column is known when you predict."),
    )
