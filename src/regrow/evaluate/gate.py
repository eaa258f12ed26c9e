"""Decides whether a challenger goes live, and says why in one sentence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regrow.datasets.dataset import Dataset
from regrow.evaluate.bootstrap import compare
from regrow.evaluate.metrics import Metric, get_metric
from regrow.evaluate.slope import follows_order
from regrow.evaluate.verdicts import Comparison, Decision, GateSettings, Verdict
from regrow.figures import count, figure, percent

_Finding = tuple[Decision, str]
"""A decision, and a clause that says why."""


@dataclass(frozen=True)
class Entrant:
    name: str
    predictions: np.ndarray
    """On the holdout."""
    threshold: float = 0.5


@dataclass(frozen=True)
class Field:
    """Whom a challenger faces."""

    constant: Entrant
    rivals: Sequence[Entrant] = ()
    """The champion, then the last version that won outright if that is another."""
    stand_in: Entrant | None = None
    """A baseline, in place of a champion that cannot be compared."""
    why_first: str | None = None
    """Why it cannot."""


def judge(
    metric: Metric,
    holdout: Dataset,
    challenger: Entrant,
    field: Field,
    settings: GateSettings,
    objection: str | None = None,
) -> Verdict:
    """The one way to a promotion. `objection` says why the challenger has to wait, however it scores."""
    gate = _Gate(metric, holdout, challenger, field, settings)
    if objection:
        return Verdict("undecided", objection, comparisons=gate.comparisons)
    against = [*gate.against_rivals(), gate.against_constant(), gate.against_stand_in()]
    # A clear loss outranks a doubt.
    decision, finding = min(filter(None, against), key=lambda one: one[0] != "rejected", default=gate.win())
    if field.why_first:
        reason = f"{field.why_first.rstrip('.')}, so it is judged as a first model: {finding}."
    else:
        reason = f"{finding[0].upper()}{finding[1:]}."
    outright = decision == "promoted" and all((versus.gain.low or 0) > 0 for versus in gate.rivals)
    return Verdict(decision, reason, outright, comparisons=gate.comparisons)


class _Gate:
    """Each `against_...` gives what keeps the challenger back, if anything does."""

    def __init__(
        self, metric: Metric, holdout: Dataset, challenger: Entrant, field: Field, settings: GateSettings
    ) -> None:
        self.metric, self.holdout, self.settings = metric, holdout, settings
        self.challenger, self.field = challenger, field
        self.comparisons = tuple(self._compare(metric, [*field.rivals, field.constant]))
        *self.rivals, self.constant = self.comparisons
        self.cases, self.shortage = _evidence(holdout, settings)

    def against_rivals(self) -> list[_Finding]:
        found: list[_Finding] = []
        for versus, entrant in zip(self.rivals, self.field.rivals, strict=True):
            rival = versus.rival if versus is self.rivals[0] else f"{versus.rival}, the last clear winner"
            low, high, scores = versus.gain.low, versus.gain.high, self._scores(versus)
            if self.shortage:
                found.append(self._doubt(self.shortage))
            elif low is None or high is None:
                found.append(self._doubt(f"{self.metric.name} cannot be measured reliably on {self._rows}"))
            elif low >= -self._margin(self.metric, versus):
                continue
            elif high < 0:
                found.append(("rejected", f"the new model is worse than {rival} ({scores})"))
            elif not self._holds_by_log_loss(versus, entrant):
                allowed = percent(self.settings.tolerance)
                found.append(
                    self._doubt(f"the new model could be more than {allowed} worse than {rival} ({scores})")
                )
        return found

    def against_constant(self) -> _Finding | None:
        versus, scores = self.constant, self._scores(self.constant)
        if versus.challenger_score is None:
            return "undecided", f"{self.metric.name} cannot be measured on {self._rows}"
        leads = versus.gain.value is None or versus.gain.value > 0
        if (leads or self._champion_trails_constant()) and self._has_skill():
            return None
        if self.shortage:
            return "undecided", f"there is too little to tell the new model from a constant guess ({scores})"
        if leads:
            return "undecided", f"the new model's lead over a constant guess may be luck ({scores})"
        return "rejected", f"the new model does no better than a constant guess ({scores})"

    def against_stand_in(self) -> _Finding | None:
        if not (entrant := self.field.stand_in):
            return None
        (versus,) = self._compare(self.metric, [entrant])
        if (versus.gain.high or 0) >= -self._margin(self.metric, versus):
            return None
        return "rejected", f"the new model is worse than {entrant.name} ({self._scores(versus)})"

    def win(self) -> _Finding:
        if not self.rivals:
            return "promoted", f"the new model beats a constant guess ({self._scores(self.constant)})"
        champion, allowed = self.rivals[0], percent(self.settings.tolerance)
        standing = (
            "better than {}" if (champion.gain.low or 0) > 0 else f"as good as {{}}, to within {allowed}"
        )
        return "promoted", f"the new model is {standing.format(champion.rival)} ({self._scores(champion)})"

    def _has_skill(self) -> bool:
        # Whether labels follow the predictions shows on far fewer rows than a gain in the score does. A small
        # holdout gets the benefit of the doubt: one in ten models of pure noise may pass, not one in a hundred.
        errors = 1.28 if self.cases < 25 else 1.64 if self.cases < 100 else 2.33
        if follows_order(self.holdout, self.challenger.predictions, errors):
            return True
        # A model of a number may instead know its level or its spread. Elsewhere a random guess can beat a
        # constant one, as it does by the mean F1 of several classes.
        is_clear = (self.constant.gain.low or 0) > self._margin(self.metric, self.constant)
        return self.holdout.task == "regression" and is_clear and not self.shortage

    def _champion_trails_constant(self) -> bool:
        """A season can put every model behind the constant, and a fresh one is still worth having."""
        if not self.rivals or self.rivals[0].rival_score is None or self.constant.rival_score is None:
            return False
        return self.metric.loss(self.rivals[0].rival_score) >= self.metric.loss(self.constant.rival_score)

    def _holds_by_log_loss(self, versus: Comparison, rival: Entrant) -> bool:
        """Metrics of ranks and decisions are too noisy for two like models ever to be shown alike.

        So the score itself must be within the tolerance, and the interval may come from the log loss.
        """
        if not self.holdout.classes or (versus.gain.value or 0) < -self._margin(self.metric, versus):
            return False
        steady = get_metric("logloss", self.holdout.task)
        (versus,) = self._compare(steady, [rival])
        return versus.gain.low is not None and versus.gain.low >= -self._margin(steady, versus)

    def _compare(self, metric: Metric, others: Sequence[Entrant]) -> list[Comparison]:
        ours, *theirs = (
            metric.as_judged(one.predictions, one.threshold) for one in (self.challenger, *others)
        )
        return compare(metric, self.holdout, ours, [(o.name, p) for o, p in zip(others, theirs, strict=True)])

    def _margin(self, metric: Metric, versus: Comparison) -> float:
        """The loss that is tolerated: a share of the rival's shortfall from a perfect score."""
        shortfall = 0 if versus.rival_score is None else metric.loss(versus.rival_score)
        return self.settings.tolerance * shortfall * (2 if metric.family == "r2" else 1)  # as for the RMSE

    def _doubt(self, why: str) -> _Finding:
        return "undecided", f"too little to tell, so {self.rivals[0].rival} stays: {why}"

    @property
    def _rows(self) -> str:
        return count(len(self.holdout), "unseen row")

    def _scores(self, versus: Comparison) -> str:
        ours, theirs = (
            "unknown" if score is None else figure(score)
            for score in (versus.challenger_score, versus.rival_score)
        )
        direction = "higher" if self.metric.higher_is_better else "lower"
        return f"{self.metric.name} {ours} against {theirs} on {self._rows}; {direction} is better"


def _evidence(holdout: Dataset, settings: GateSettings) -> tuple[int, str | None]:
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
