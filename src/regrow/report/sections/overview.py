"""The first screen: is it good, is it live, what drives it, and what is there to worry about?"""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from regrow.evaluate.verdicts import Score
from regrow.figures import count
from regrow.report.html.blocks import WIDTH, card, folded, responsive, sentence
from regrow.report.html.markup import joined, shortened, tag
from regrow.report.standing import PastDecision, Standing
from regrow.report.stats.outcomes import Outcomes
from regrow.report.svg.charts import bars, intervals
from regrow.report.wording import metric_name, metric_title, moment, rival_name
from regrow.report.worries import find_worries, lead_over
from regrow.score.documents import Evaluation

_DRIVERS, _WORRIES = 6, 3


def overview(
    version: str,
    evaluation: Evaluation | None,
    standing: Standing,
    outcomes: Outcomes,
    drivers: Mapping[str, float],
    measure: str,
) -> Markup:
    """`drivers` are the columns' shares of some `measure`, largest first."""
    worries = find_worries(evaluation, standing, outcomes, drivers)
    return tag(
        "div.answers",
        card("Is it good?", _quality(version, evaluation, outcomes)),
        card("Is it live?", _liveness(version, evaluation, standing)),
        card("What drives it?", _drivers(drivers, measure)),
        card(
            "What should I worry about?", _worries(worries, evaluation.learning.notes if evaluation else ())
        ),
    )


def score_chart(evaluation: Evaluation, version: str, width: int = WIDTH) -> Markup:
    baselines = {rival_name(name): score for name, score in reversed(evaluation.baselines.items())}
    title = metric_title(evaluation.metric, evaluation.higher_is_better)
    return intervals({version: evaluation.score, **baselines}, title, main=version, width=width)


def _quality(version: str, evaluation: Evaluation | None, outcomes: Outcomes) -> Markup:
    if evaluation is None:
        return joined(
            tag("p.answer", "Not measured"),
            tag(
                "p",
                "It was adopted, not trained here. A retrain on newer rows scores it beside the challenger.",
            ),
        )
    gain = next((one.gain for one in evaluation.verdict.comparisons if one.rival == "constant"), Score(None))
    lead = lead_over(evaluation, "constant")
    if lead is not None and lead <= 0:
        mood, answer = "bad", "No better than a constant guess"
    elif lead is None or gain.low is None or gain.low <= 0:
        mood, answer = "warn", "Too little evidence to tell"
    else:
        mood, answer = "good", "It clearly beats a constant guess"
    words, rows = outcomes.in_plain_words(), count(evaluation.holdout_rows, "unseen row")
    return joined(
        tag(f"p.answer.{mood}", answer),
        words and tag("p", words),
        lead is not None and responsive(lambda width: score_chart(evaluation, version, width)),
        tag(
            "p.note",
            f"On {rows}, {evaluation.holdout}.",
            evaluation.score.low is not None and " Lines are 95% intervals.",
        ),
    )


def _liveness(version: str, evaluation: Evaluation | None, standing: Standing) -> Markup:
    pinned = " and pinned" * standing.pinned
    if standing.champion == version:
        mood, answer = "good", f"Yes, {version} is live{pinned}"
    elif standing.waiting == version:
        mood, answer = "warn", "Not yet: it waits for approval"
    else:
        mood, answer = "", f"No, {standing.champion or 'no version'} is live{pinned}"
    story = _story(version, standing.decisions)
    comparisons = evaluation.verdict.comparisons if evaluation else ()
    leads = {f"over {rival_name(one.rival)}": one.gain for one in comparisons if one.gain.value is not None}
    title = f"{version}'s lead in {metric_name(evaluation.metric)}" if evaluation else ""
    return joined(
        tag(f"p.answer.{mood}", answer),
        (
            tag(
                "p",
                tag("b", f"{made.version} {made.action}{' by hand' * (made.by == 'hand')}. "),
                sentence(made.reason),
            )
            for made in story
        ),
        bool(leads) and responsive(lambda width: intervals(leads, title, mark=0, width=width)),
        bool(story) and tag("p.note", f"Decided {moment(story[-1].at)}."),
    )


def _story(version: str, decisions: Sequence[PastDecision]) -> list[PastDecision]:
    """How the version began, then the last change of champion if that came later."""
    first = next((place for place, made in enumerate(decisions) if made.version == version), len(decisions))
    changes = [
        made for made in decisions[first + 1 :] if made.action in ("promoted", "adopted", "rolled back")
    ]
    return [*decisions[first : first + 1], *changes[-1:]]


def _drivers(shares: Mapping[str, float], measure: str) -> Markup:
    top = {name: share for name, share in list(shares.items())[:_DRIVERS] if share}
    if not top:
        return tag("p.answer.bad", "Nothing: it gives every row one score")
    return joined(
        tag("p.answer", ", then ".join(shortened(name, 120) for name in list(top)[:2])),
        responsive(lambda width: bars(top, "The columns that matter most", "share", width=width, row=21)),
        tag("p.note", f"Each column's share of the {measure}."),
    )


def _worries(worries: Sequence[str], notes: Sequence[str]) -> Markup:
    items = [tag("li", sentence(worry)) for worry in worries]
    most = len(items) if len(items) <= _WORRIES + 1 else _WORRIES
    found = [tag("p.answer.warn", f"{count(len(items), 'thing')} to check"), tag("ul", items[:most])]
    clear = [
        tag("p.answer.good", "Nothing that regrow can see"),
        tag(
            "p", "No alert, no suspected leak, no failed data check, and no baseline that did clearly better."
        ),
    ]
    return joined(
        found if items else clear,
        len(items) > most and folded(f"{len(items) - most:,} more", tag("ul", items[most:])),
        (tag("p.note", sentence(note)) for note in notes),
        tag("p.note", "Only you can tell whether every column is known at the time of predicting."),
    )
