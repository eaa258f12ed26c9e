"""Dropping the columns that a model does as well without."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri, stdtrit

from regrow.datasets.dataset import Dataset
from regrow.learn.features.encoding import Plan, columns_of
from regrow.learn.features.importance import column_gains, feature_gains, null_gains, permutations
from regrow.learn.features.screening import near_copies, signal_strengths, without_redundant
from regrow.learn.search.incumbent import NO_LOSS, Incumbent
from regrow.learn.search.validation_loss import BLOCKS
from regrow.score.training_summary import CutOff, Selection
from regrow.tables.schema.encoding_features import Plain

_NOISE = "no more signal than noise has"
_SIGNAL, _SURE_SIGNAL = 2.3, 4.5
_MOSTLY_SIGNAL, _MOST_DOUBTFUL = 0.7, 5
_PERMUTATION_SIGNAL = 2.5
_FALSE_SIGNALS = 0.1
_SLIGHT_GAIN = 0.002
_SWEEP = (0.5, 0.75, 0.25, 0.9, 0.1)


class Selector:
    """Narrows a workbench's features, and keeps the reasons."""

    def __init__(self, columns: list[str], seed: int) -> None:
        self._columns, self._seed = columns, seed
        self._reasons: dict[str, str] = {}
        self._doubtful: list[str] = []
        self._sweep: list[CutOff] = []
        self._actual: dict[str, float] = {}
        self._null: dict[str, tuple[float, ...]] = {}

    def selection(self, plan: Plan) -> Selection:
        kept = set(columns_of(plan))
        return Selection(
            tuple(name for name in self._columns if name in kept),
            {name: self._reasons.get(name, "adds nothing") for name in self._columns if name not in kept},
            tuple(sorted(self._sweep, key=lambda point: point.columns)),
            self._null,
            self._actual,
        )

    def drop_redundant(self, plan: Plan, dataset: Dataset) -> Plan:
        plan, reasons = without_redundant(plan, dataset, self._seed)
        self._reasons |= reasons
        return plan

    def keep_strongest(self, plan: Plan, dataset: Dataset, count: int) -> Plan:
        """For a table too wide for its budget."""
        kept = np.sort(np.argsort(-signal_strengths(plan, dataset, self._seed), kind="stable")[:count])
        return self._noting(plan, tuple(plan[place] for place in kept), "no time for so weak a signal")

    def drop_noise(self, incumbent: Incumbent, dataset: Dataset, deadline: float) -> bool:
        """Drops columns that show no signal alone and none in the model, such as only a pair may have."""
        plan, budget = incumbent.cv.plan, incumbent.cv.problem.budget
        strengths = signal_strengths(plan, dataset, self._seed)
        # The more columns are noise, the more one of them will stand out by chance.
        chance = _FALSE_SIGNALS / max(int((strengths < _SIGNAL).sum()), 1)
        least, least_rise = (
            max(-ndtri(chance / 2), _SIGNAL),
            max(-stdtrit(BLOCKS - 1, chance), _PERMUTATION_SIGNAL),
        )
        signal = set(columns_of(one for one, z in zip(plan, strengths, strict=True) if z > least))
        gains = column_gains(incumbent.cv, incumbent.best)
        suspects = sorted(gains.keys() - signal, key=lambda name: (-gains[name], name))
        halfway = min(deadline, budget.spent + incumbent.trial_seconds if np.isfinite(deadline) else deadline)
        for name, rise, noise in permutations(incumbent.cv, incumbent.best, suspects[:30], halfway):
            if rise > least_rise * noise:
                suspects.remove(name)
        narrower = incumbent.without(set(suspects))
        if not incumbent.adopt_if_no_worse(narrower, deadline, errors=1.5):
            return False
        self._noting(plan, narrower, _NOISE)
        if len(narrower) < _MOSTLY_SIGNAL * len(plan):
            best = {
                name: z
                for z, name in sorted(zip(strengths, (one.parts[0].column for one in plan), strict=True))
            }
            self._doubtful = sorted(
                (name for name in columns_of(narrower) if best[name] < _SURE_SIGNAL), key=best.__getitem__
            )
        return True

    def drop_doubtful(self, incumbent: Incumbent, deadline: float) -> None:
        """Among much noise, some passes for signal by luck. Each weak survivor has to earn its place alone."""
        for name in self._doubtful[:_MOST_DOUBTFUL]:
            if incumbent.adopt_if_no_worse(incumbent.without({name}), deadline):
                self._reasons[name] = _NOISE

    def drop_slight(self, incumbent: Incumbent, deadline: float) -> None:
        """Drops near copies, and the features that together give a negligible part of the gain."""
        plan, gains = incumbent.cv.plan, feature_gains(incumbent.best)
        order = np.argsort(gains, kind="stable")
        slight = {plan[place] for place in order[:-1][gains[order].cumsum()[:-1] <= _SLIGHT_GAIN]}
        if incumbent.cv.dataset.times is not None and (
            plain := tuple(one for one in plan if one in slight and isinstance(one, Plain))
        ):
            # Forward folds cannot use a column that has only lately begun to matter, but the final fit can.
            latest = incumbent.cv.folds[0].unseen
            strengths = signal_strengths(plain, latest, self._seed, incumbent.best.predictions[: len(latest)])
            slight -= {one for one, z in zip(plain, strengths, strict=True) if z > _SIGNAL}
        narrower = tuple(feature for feature in plan if feature not in slight)
        if incumbent.adopt_if_no_worse(narrower, deadline):
            self._noting(plan, narrower, "hardly used by the model")
        copies = near_copies(incumbent.cv.plan, incumbent.cv.dataset, feature_gains(incumbent.best))
        if incumbent.adopt_if_no_worse(incumbent.without(set(copies)), deadline):
            self._reasons |= {name: f"almost a copy of {other!r}" for name, other in copies.items()}

    def sweep(self, incumbent: Incumbent, method: str, deadline: float) -> None:
        """Ranks the columns by one method, and keeps the fewest that do as well as any number of them."""
        budget, plan = incumbent.cv.problem.budget, incumbent.cv.plan
        scores = self._scores(incumbent, method, (budget.spent + deadline) / 2)
        ranked = sorted(scores, key=lambda name: -scores[name])
        tried = {len(ranked): (incumbent.cv, incumbent.best)}
        for count in dict.fromkeys(max(round(share * len(ranked)), 1) for share in _SWEEP):
            if (attempt := incumbent.attempt(incumbent.without(set(ranked[count:])), deadline)) is not None:
                tried[count] = attempt
        self._sweep = [CutOff(len(columns_of(cv.plan)), outcome.loss) for cv, outcome in tried.values()]
        limit = min(outcome.loss for _, outcome in tried.values()) * (1 + NO_LOSS)
        incumbent.cv, incumbent.best = tried[
            min(count for count, (_, one) in tried.items() if one.loss <= limit)
        ]
        self._noting(plan, incumbent.cv.plan, f"low {method} importance")

    def _scores(self, incumbent: Incumbent, method: str, deadline: float) -> Mapping[str, float]:
        if method == "permutation":
            gains = column_gains(incumbent.cv, incumbent.best)
            rises = permutations(
                incumbent.cv, incumbent.best, sorted(gains, key=lambda name: -gains[name]), deadline
            )
            # Those left unmeasured have the least gain.
            return dict.fromkeys(gains, 0.0) | {name: rise for name, rise, _ in rises}
        if method != "null":
            return column_gains(incumbent.cv, incumbent.best, method)
        names, (actual, null) = (
            columns_of(incumbent.cv.plan),
            null_gains(incumbent.cv, incumbent.best, deadline),
        )
        self._actual = dict(zip(names, actual.tolist(), strict=True))
        self._null = dict(zip(names, map(tuple, null.T.tolist()), strict=True))
        return dict(zip(names, np.log(1e-10 + actual / (1 + np.percentile(null, 75, axis=0))), strict=True))

    def _noting(self, before: Plan, after: Plan, reason: str) -> Plan:
        self._reasons |= dict.fromkeys(set(columns_of(before)) - set(columns_of(after)), reason)
        return after
