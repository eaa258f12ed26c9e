"""The first screen: is it good, is it live, what drives it, and what is there to worry about?"""

from collections.abc import Iterator, Mapping

from markupsafe import Markup

from regrow.checks.figures import count
from regrow.learn.verdicts import Score
from regrow.report.axes import shown
from regrow.report.blocks import card, folded, sentence
from regrow.report.charts import HALF, bars, intervals
from regrow.report.main_charts import scores
from regrow.report.markup import joined, tag
from regrow.report.outcomes import Outcomes
from regrow.report.standing import Standing
from regrow.report.wording import metric_name, moment, rival_name
from regrow.score.documents import Evaluation

_DRIVERS, _WORRIES = 6, 3
_FEW_ROWS = 100
_DOMINANT, _MANY_COLUMNS = 0.9, 5


def overview(
    version: str,
    evaluation: Evaluation | None,
    standing: Standing,
    outcomes: Outcomes,
    drivers: Mapping[str, float],
    measure: str,
) -> Markup:
    """`drivers` are the columns' shares of some `measure`, largest first."""
    return tag(
        "div.answers",
        card("Is it good?", _quality(version, evaluation, outcomes)),
        card("Is it live?", _liveness(version, evaluation, standing)),
        card("What drives it?", _drivers(drivers), f"Each column's share of the {measure}."),
        card(
            "What should I worry about?",
            _worry_list(list(dict.fromkeys(_worries(evaluation, standing, drivers)))),
        ),
    )


def _quality(version: str, evaluation: Evaluation | None, outcomes: Outcomes) -> Markup:
    if evaluation is None:
        return joined(
            tag("p.answer", "Not measured"),
            tag("p", "It was adopted, not trained here. The next retrain scores it beside the challenger."),
        )
    gain = next((one.gain for one in evaluation.verdict.comparisons if one.rival == "constant"), Score(None))
    ahead = _lead(evaluation, "constant")
    if ahead is not None and ahead <= 0:
        mood, answer = "bad", "No better than a constant guess"
    elif ahead is None or gain.low is None or gain.low <= 0:
        mood, answer = "warn", "Too little evidence to tell"
    else:
        mood, answer = "good", "It clearly beats a constant guess"
    return joined(
        tag(f"p.answer.{mood}", answer),
        (words := outcomes.in_plain_words()) and tag("p", words),
        scores(evaluation, version, HALF),
        tag(
            "p.note",
            f"On {count(evaluation.holdout_rows, 'unseen row')}, {evaluation.holdout}. Lines are 95% intervals.",
        ),
    )


def _lead(evaluation: Evaluation, baseline: str) -> float | None:
    own, other = evaluation.score.value, evaluation.baselines.get(baseline, Score(None)).value
    if own is None or other is None:
        return None
    return own - other if evaluation.higher_is_better else other - own


def _liveness(version: str, evaluation: Evaluation | None, standing: Standing) -> Markup:
    other = f"{standing.champion} is live" if standing.champion else "no version is live"
    pinned = " and pinned" * standing.pinned
    if standing.champion == version:
        mood, answer = "good", f"Yes, {version} is live{pinned}"
    elif standing.waiting == version:
        mood, answer = "warn", "Not yet: it waits for approval"
    else:
        mood, answer = "", f"No, {other}{pinned}"
    # Besides the gate's verdict, what put the champion in place, if that came later.
    changes = [made for made in standing.decisions if made.action in ("promoted", "adopted", "rolled back")]
    first = next((made for made in standing.decisions if made.version == version), None)
    story = [first] if first else []
    if first and changes and standing.decisions.index(changes[-1]) > standing.decisions.index(first):
        story.append(changes[-1])
    gains = {rival_name(one.rival): one.gain for one in evaluation.verdict.comparisons} if evaluation else {}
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
        evaluation is not None
        and any(gain.value is not None for gain in gains.values())
        and intervals(
            {f"over {name}": gain for name, gain in gains.items()},
            f"{version}'s lead in {metric_name(evaluation.metric)}",
            mark=0,
            width=HALF,
        ),
        bool(story) and tag("p.note", f"Decided {moment(story[-1].at)}."),
    )


def _drivers(shares: Mapping[str, float]) -> Markup:
    top = {name: share for name, share in list(shares.items())[:_DRIVERS] if share}
    if not top:
        return tag("p.answer.bad", "Nothing: it predicts one value for every row")
    return bars(top, "The columns that matter most", "share", width=HALF)


def _worries(
    evaluation: Evaluation | None, standing: Standing, drivers: Mapping[str, float]
) -> Iterator[str]:
    if evaluation and evaluation.verdict.alert:
        yield evaluation.verdict.alert
    yield from standing.alerts
    if evaluation is None:
        yield "regrow has not tested this model on rows that it never saw."
    else:
        yield from evaluation.worries
        if evaluation.holdout_rows < _FEW_ROWS:
            yield f"It was judged on only {count(evaluation.holdout_rows, 'row')}, so its score is rough."
        for name, score in evaluation.baselines.items():
            if name != "constant" and (_lead(evaluation, name) or 0) < -abs(score.value or 0) / 100:
                yield f"The baseline “{rival_name(name)}” scored better: {shown(score.value)} against {shown(evaluation.score.value)}."
        if raised := [check for check in evaluation.checks if check.status != "passed"]:
            yield f"{count(len(raised), 'data check')} did not pass; see Data checks below."
    for name, share in list(drivers.items())[:1]:
        if (
            share > _DOMINANT
            and len(drivers) >= _MANY_COLUMNS
            and not any(repr(name) in worry for worry in (evaluation.worries if evaluation else ()))
        ):
            yield f"It leans almost wholly on {name!r}. Make sure that this is known at the time of predicting."
    if standing.quarantined:
        yield f"The quarantine holds {count(standing.quarantined, 'row')}: see `regrow data quarantine`."
    if evaluation:
        yield from evaluation.learning.notes


def _worry_list(worries: list[str]) -> Markup:
    if not worries:
        return joined(
            tag("p.answer.good", "Nothing that regrow can see"),
            tag(
                "p",
                "No alert, no suspected leak, no failed data check, and no baseline that did clearly better.",
            ),
            tag("p.note", "Only you can tell whether every column is known at the time of predicting."),
        )
    items = [tag("li", sentence(worry)) for worry in worries]
    shown_now = len(items) if len(items) <= _WORRIES + 1 else _WORRIES
    return joined(
        tag("p.answer.warn", f"{count(len(items), 'thing')} to check"),
        tag("ul", items[:shown_now]),
        len(items) > shown_now and folded(f"{len(items) - shown_now:,} more", tag("ul", items[shown_now:])),
    )
