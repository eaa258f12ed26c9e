"""Decides whether a challenger goes live, and says why in one sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from regrow.datasets.dataset import Dataset
from regrow.evaluate.bootstrap import compare
from regrow.evaluate.metrics import Metric, get_metric
from regrow.evaluate.segments import segment_scores, segments_of
from regrow.evaluate.signals import follows_order
from regrow.evaluate.verdicts import Comparison, Decision, GateSettings, Reason, ReasonCode, Verdict
from regrow.figures import count, figure, percent

_REJECTING: tuple[ReasonCode, ...] = ("worse", "worse_in_a_segment", "no_better_than_constant")
_IN_A_SEGMENT = 5
"""A segment may lose this many times the tolerance: what a model gives up in one, it may gain in others."""


@dataclass(frozen=True)
class Candidate:
    """A model's predictions for the holdout."""

    name: str
    predictions: np.ndarray
    threshold: float = 0.5


@dataclass(frozen=True)
class References:
    """The models that a challenger is compared with."""

    constant: Candidate
    versions: Sequence[Candidate] = ()
    """The champion, then the last version that won outright if that is another."""
    baseline: Candidate | None = None
    """In place of a champion that cannot be compared."""
    why_not_champion: str | None = None
    are_older: bool = False
    """Whether time has moved on since the versions were trained, so that keeping them is a risk too."""
    share_the_spec: bool = False
    """Whether the challenger's search began from their recipe, and chose its own over that on earlier periods."""


def decide(
    metric: Metric,
    holdout: Dataset,
    challenger: Candidate,
    references: References,
    settings: GateSettings,
    objection: Reason | None = None,
) -> Verdict:
    """The one way to a promotion. With an `objection`, the challenger has to wait, however it scores."""
    gate = _Gate(metric, holdout, challenger, references, settings)
    if objection:
        return Verdict(
            "undecided",
            objection.text,
            comparisons=gate.comparisons,
            segments=gate.segments,
            code=objection.code,
        )
    against = [
        *gate.against_versions(),
        *gate.against_segments(),
        *gate.against_constant(),
        *gate.against_baseline(),
    ]
    # A clear loss counts before a doubt.
    code, clause = min(against, key=lambda reason: reason.code not in _REJECTING, default=gate.in_favour())
    decision: Decision = "rejected" if code in _REJECTING else "undecided" if against else "promoted"
    if why := references.why_not_champion:
        sentence = f"{why.rstrip('.')}, so it is evaluated as a first model: {clause}."
    else:
        sentence = f"{clause[0].upper()}{clause[1:]}."
    outright = not against and all((versus.gain.low or 0) > 0 for versus in gate.versions)
    return Verdict(
        decision, sentence, outright, comparisons=gate.comparisons, segments=gate.segments, code=code
    )


@dataclass
class _Gate:
    """Each `against_...` yields what holds the challenger back. The reasons are clauses, not sentences."""

    metric: Metric
    holdout: Dataset
    challenger: Candidate
    references: References
    settings: GateSettings

    def __post_init__(self) -> None:
        others = [*self.references.versions, self.references.constant]
        self.comparisons = tuple(self._compare(self.metric, others))
        *self.versions, self.constant = self.comparisons
        self.cases, self.too_few = _count_cases(self.holdout, self.settings)
        self._rows = count(len(self.holdout), "holdout row")
        self._ours = self.metric.thresholded(self.challenger.predictions, self.challenger.threshold)
        self._champion = next(
            (
                self.metric.thresholded(version.predictions, version.threshold)
                for version in self.references.versions
            ),
            None,
        )
        self.segments = segment_scores(self.metric, self.holdout, self._ours, self._champion)

    def against_versions(self) -> Iterator[Reason]:
        for versus, version in zip(self.versions, self.references.versions, strict=True):
            name = (
                versus.reference
                if versus is self.versions[0]
                else f"{versus.reference}, the last clear winner"
            )
            low, high, scores = versus.gain.low, versus.gain.high, self._scores(versus)
            if self.too_few:
                yield self._doubt("too_few_rows", self.too_few)
            elif low is None or high is None:
                why = f"{self.metric.name} cannot be measured reliably on {self._rows}"
                yield self._doubt("not_measurable", why)
            elif low >= -self._margin(self.metric, versus) or self._is_fresher_and_vouched_for(versus):
                continue
            elif high < 0:
                yield Reason("worse", f"the new model is worse than {name} ({scores})")
            elif not self._holds_by_log_loss(versus, version):
                allowed = percent(self.settings.tolerance)
                why = f"the new model could be more than {allowed} worse than {name} ({scores})"
                yield self._doubt("may_be_worse", why)

    def against_segments(self) -> Iterator[Reason]:
        """Of many segments, one will look worse by chance. So its interval is widened for their number."""
        metric, allowed = self.metric, _IN_A_SEGMENT * self.settings.tolerance
        for segment, scores in zip(segments_of(self.holdout), self.segments, strict=True):
            ours, theirs = scores.score, scores.champion_score
            if ours is None or theirs is None or metric.loss(ours) <= (1 + allowed) * metric.loss(theirs):
                continue
            assert self._champion is not None
            rows, name = segment.rows, self.versions[0].reference
            part = self.holdout.take(rows)
            (versus,) = compare(metric, part, self._ours[rows], [(name, self._champion[rows])])
            gain, high = versus.gain.value, versus.gain.high
            if gain is None or high is None or _count_cases(part, self.settings)[1]:
                continue
            widening = ndtri(1 - 0.025 / len(self.segments)) / ndtri(0.975)
            if gain + widening * (high - gain) < -_IN_A_SEGMENT * self._margin(metric, versus):
                figures = self._scores(versus, count(len(rows), "holdout row"))
                yield Reason(
                    "worse_in_a_segment", f"the new model is worse than {name} {segment} ({figures})"
                )

    def against_constant(self) -> Iterator[Reason]:
        versus, constant = self.constant, f"a constant guess ({self._scores(self.constant)})"
        leads = versus.gain.value is None or versus.gain.value > 0
        if versus.challenger_score is None:
            yield Reason("not_measurable", f"{self.metric.name} cannot be measured on {self._rows}")
        elif leads and self.references.are_older and self.versions and not self.too_few:
            return  # The champion has shown that there is something to learn, and the challenger must match it.
        elif (leads or self._champion_trails_constant()) and self._has_skill():
            return
        elif self.too_few:
            yield Reason("too_few_rows", f"there is too little to tell the new model from {constant}")
        elif leads:
            yield Reason("may_be_luck", f"it may be luck that the new model beats {constant}")
        else:
            yield Reason("no_better_than_constant", f"the new model does no better than {constant}")

    def against_baseline(self) -> Iterator[Reason]:
        if baseline := self.references.baseline:
            (versus,) = self._compare(self.metric, [baseline])
            if (versus.gain.high or 0) < -self._margin(self.metric, versus):
                yield Reason("worse", f"the new model is worse than {baseline.name} ({self._scores(versus)})")

    def in_favour(self) -> Reason:
        if not self.versions:
            scores = self._scores(self.constant)
            return Reason("first_model", f"the new model beats a constant guess ({scores})")
        champion, allowed = self.versions[0], percent(self.settings.tolerance)
        name, scores = champion.reference, self._scores(champion)
        if (champion.gain.low or 0) > 0:
            return Reason("better", f"the new model is better than {name} ({scores})")
        if (champion.gain.low or 0) < -self._margin(self.metric, champion) and self.references.are_older:
            return Reason(
                "as_good",
                f"the new model is not clearly worse than {name}, and knows later rows ({scores})",
            )
        return Reason("as_good", f"the new model is as good as {name}, to within {allowed} ({scores})")

    def _has_skill(self) -> bool:
        # Whether labels follow the predictions shows on far fewer rows than a gain in the score does. The test is
        # milder on a small holdout: one in ten models of pure noise may pass, not one in a hundred.
        standard_errors = 1.28 if self.cases < 25 else 1.64 if self.cases < 100 else 2.33
        if follows_order(self.holdout, self.challenger.predictions, standard_errors):
            return True
        # A regression model may instead know the target's level or its spread. In other tasks a random guess can
        # beat a constant one, as it does by the mean F1 of several classes.
        is_clear = (self.constant.gain.low or 0) > self._margin(self.metric, self.constant)
        return self.holdout.task == "regression" and is_clear and not self.too_few

    def _champion_trails_constant(self) -> bool:
        """A season can put every model behind the constant, and a fresh one is still worth having."""
        champion = self.versions[0].reference_score if self.versions else None
        constant = self.constant.reference_score
        if champion is None or constant is None:
            return False
        return self.metric.loss(champion) >= self.metric.loss(constant)

    def _is_fresher_and_vouched_for(self, versus: Comparison) -> bool:
        """Periods differ so much that waiting for certainty would let the champion go stale."""
        if not self.references.are_older:
            return False
        is_close = (versus.gain.value or 0) >= -self._margin(self.metric, versus)
        # An old model may suit a season by luck. That is no reason to keep a champion that has been beaten.
        leads_champion = (self.versions[0].gain.value or 0) > 0
        return is_close or (
            self.references.share_the_spec and (leads_champion or (versus.gain.high or 0) >= 0)
        )

    def _holds_by_log_loss(self, versus: Comparison, version: Candidate) -> bool:
        """Metrics of ranks and decisions are too noisy ever to show that two similar models are equally good.

        So the score itself must be within the tolerance, and the interval may come from the log loss.
        """
        if not self.holdout.classes or (versus.gain.value or 0) < -self._margin(self.metric, versus):
            return False
        log_loss = get_metric("logloss", self.holdout.task)
        (versus,) = self._compare(log_loss, [version])
        return versus.gain.low is not None and versus.gain.low >= -self._margin(log_loss, versus)

    def _compare(self, metric: Metric, others: Sequence[Candidate]) -> list[Comparison]:
        ours = metric.thresholded(self.challenger.predictions, self.challenger.threshold)
        theirs = [(other.name, metric.thresholded(other.predictions, other.threshold)) for other in others]
        return compare(metric, self.holdout, ours, theirs)

    def _margin(self, metric: Metric, versus: Comparison) -> float:
        """The loss that is tolerated: a share of the reference's distance from a perfect score."""
        distance = 0 if versus.reference_score is None else metric.loss(versus.reference_score)
        return self.settings.tolerance * distance * (2 if metric.family == "r2" else 1)  # as for the RMSE

    def _doubt(self, code: ReasonCode, why: str) -> Reason:
        return Reason(code, f"too little to tell, so {self.versions[0].reference} stays: {why}")

    def _scores(self, versus: Comparison, rows: str | None = None) -> str:
        ours, theirs = (
            "unknown" if score is None else figure(score)
            for score in (versus.challenger_score, versus.reference_score)
        )
        direction = "higher" if self.metric.higher_is_better else "lower"
        unit = 1e-12 * abs(versus.reference_score or 1)  # below that is rounding
        ends = [
            figure(round(end / unit) * unit, 2)
            for end in (versus.gain.low, versus.gain.high)
            if end is not None
        ]
        lead = f"; 95% interval of its lead: {' to '.join(ends)}" if len(ends) == 2 else ""
        return (
            f"{self.metric.name} {ours} against {theirs} on {rows or self._rows}; {direction} is better{lead}"
        )


def _count_cases(holdout: Dataset, settings: GateSettings) -> tuple[int, str | None]:
    """How many cases the holdout really offers, and a clause if they are too few."""
    if holdout.queries is not None:
        cases = len(np.unique(holdout.queries))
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
