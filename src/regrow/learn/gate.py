"""Decides whether a challenger replaces the champion, and says why in one sentence."""

from dataclasses import dataclass

import numpy as np

from regrow.figures import count, figure, percent
from regrow.learn.examples import Examples
from regrow.learn.intervals import compare
from regrow.learn.labels import LabelHistory, label_fault
from regrow.learn.metrics import Metric
from regrow.learn.slope import follows_order
from regrow.learn.verdicts import Comparison, Decision, GateSettings, Verdict

__all__ = ["GateSettings", "LabelHistory", "Rival", "Verdict", "judge", "judge_first"]


@dataclass(frozen=True)
class Rival:
    name: str
    predictions: np.ndarray
    """On the holdout."""


def judge_first(
    metric: Metric,
    holdout: Examples,
    challenger: np.ndarray,
    constant: np.ndarray,
    why: str | None,
    settings: GateSettings,
) -> Verdict:
    """A model with no champion to face has to beat the constant. `why` says why there is none."""
    (versus,) = compare(metric, holdout, challenger, [("constant", constant)])
    gain, scores = versus.gain, _scores(metric, versus, holdout)
    cases, shortage = _evidence(holdout, settings)
    # Whether labels follow the predictions shows on far fewer rows than a gain in the score does. A small
    # holdout gets the benefit of the doubt: one in ten models of pure noise may pass, not one in a hundred.
    follows = follows_order(holdout, challenger, 1.28 if cases < 25 else 1.64 if cases < 100 else 2.33)
    clear = (
        gain.low is not None and gain.low > _margin(metric, versus, settings) and cases >= settings.min_rows
    )

    decision: Decision
    if gain.value is None:
        decision, finding = "undecided", f"{metric.name} cannot be measured on {_rows(holdout)}"
    elif clear or (follows and gain.value > 0):
        decision, finding = "promoted", f"the new model beats a constant guess ({scores})"
    elif shortage:
        decision, finding = (
            "undecided",
            f"there is too little to tell the new model from a constant guess ({scores})",
        )
    elif gain.value > 0:
        decision, finding = "undecided", f"the new model's lead over a constant guess may be luck ({scores})"
    else:
        decision, finding = "rejected", f"the new model does no better than a constant guess ({scores})"
    if why:
        finding = f"{why.rstrip('.')}, so it is judged as a first model: {finding}"
    reason = finding[0].upper() + finding[1:] if not why else finding
    return Verdict(decision, f"{reason}.", outright=decision == "promoted", comparisons=(versus,))


def judge(
    metric: Metric,
    holdout: Examples,
    challenger: np.ndarray,
    constant: np.ndarray,
    champion: Rival,
    anchor: Rival | None,
    history: LabelHistory | None,
    settings: GateSettings,
) -> Verdict:
    """`anchor` is the last version that won outright, if that is not the champion."""
    rivals = [(rival.name, rival.predictions) for rival in (champion, anchor) if rival]
    comparisons = tuple(compare(metric, holdout, challenger, [*rivals, ("constant", constant)]))
    if history and settings.check_labels:
        fault = label_fault(history, champion.name, holdout, champion.predictions)
        if fault:
            reason = f"The new labels look broken, so {champion.name} stays: {fault}."
            remedy = "Retract or correct the batch; if the labels are right, promote the new version by hand."
            return Verdict("undecided", reason, alert=f"{reason} {remedy}", comparisons=comparisons)
    decision, reason, outright = _decide(metric, holdout, comparisons[:-1], settings)
    return Verdict(decision, reason, outright, comparisons=comparisons)


def _decide(
    metric: Metric, holdout: Examples, comparisons: tuple[Comparison, ...], settings: GateSettings
) -> tuple[Decision, str, bool]:
    champion = comparisons[0]
    if shortage := _evidence(holdout, settings)[1]:
        return "undecided", f"Too little to tell, so {champion.rival} stays: {shortage}.", False
    allowed = percent(settings.tolerance)
    doubt, outright = None, True
    for versus in comparisons:
        rival = versus.rival if versus is champion else f"{versus.rival}, the last clear winner"
        low, high, scores = versus.gain.low, versus.gain.high, _scores(metric, versus, holdout)
        if low is None or high is None:
            doubt = f"{metric.name} cannot be measured reliably on {_rows(holdout)}"
            break
        outright &= low > 0
        if low >= -_margin(metric, versus, settings):
            continue
        if high < 0:
            return "rejected", f"The new model is worse than {rival} ({scores}).", False
        doubt = doubt or f"the new model could be more than {allowed} worse than {rival} ({scores})"
    if doubt:
        return "undecided", f"Too little to tell, so {champion.rival} stays: {doubt}.", False
    scores = _scores(metric, champion, holdout)
    if (champion.gain.low or 0) > 0:
        return "promoted", f"The new model is better than {champion.rival} ({scores}).", outright
    return "promoted", f"The new model is as good as {champion.rival}, to within {allowed} ({scores}).", False


def _margin(metric: Metric, versus: Comparison, settings: GateSettings) -> float:
    """The loss that is tolerated, in the metric's units. An R² may be near 0, so its shortfall counts."""
    score = versus.rival_score or 0
    return settings.tolerance * (2 * (1 - score) if metric.family == "r2" else abs(score))


def _evidence(holdout: Examples, settings: GateSettings) -> tuple[int, str | None]:
    """How many cases the holdout really offers, and a clause if they are too few."""
    if holdout.task == "ranking" and holdout.groups is not None:
        cases = len(np.unique(holdout.groups))
        offered = count(cases, "query", "queries")
    elif holdout.classes:
        cases = len(holdout) - int(np.bincount(holdout.target.astype(int), minlength=1).max())
        kind = "of the rarer class" if holdout.classes == 2 else "outside the commonest class"
        offered = f"{count(cases, 'row')} {kind}"
    else:
        cases = len(holdout)
        offered = count(cases, "row")
    enough = cases >= settings.min_rows
    return cases, None if enough else f"the holdout has {offered}, and it takes {settings.min_rows:,}"


def _rows(holdout: Examples) -> str:
    return count(len(holdout), "unseen row")


def _scores(metric: Metric, versus: Comparison, holdout: Examples) -> str:
    ours, theirs = (
        "unknown" if score is None else figure(score)
        for score in (versus.challenger_score, versus.rival_score)
    )
    direction = "higher" if metric.higher_is_better else "lower"
    return f"{metric.name} {ours} against {theirs} on {_rows(holdout)}; {direction} is better"
