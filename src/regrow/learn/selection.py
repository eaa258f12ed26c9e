"""Dropping the columns that a model does as well without."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri, stdtrit

from regrow.learn.examples import Examples
from regrow.learn.features import Plan, columns_of
from regrow.learn.importance import column_gains, feature_gains, null_gains, permutations
from regrow.learn.judging import BLOCKS
from regrow.learn.screening import near_copies, signal_strengths, without_redundant
from regrow.learn.summary import CutOff, Selection
from regrow.learn.workbench import NO_LOSS, Workbench
from regrow.tables.encoding_features import Plain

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

    def drop_redundant(self, plan: Plan, examples: Examples) -> Plan:
        plan, reasons = without_redundant(plan, examples, self._seed)
        self._reasons |= reasons
        return plan

    def keep_strongest(self, plan: Plan, examples: Examples, count: int) -> Plan:
        """For a table too wide for its budget."""
        kept = np.sort(np.argsort(-signal_strengths(plan, examples, self._seed), kind="stable")[:count])
        return self._noting(plan, tuple(plan[place] for place in kept), "no time for so weak a signal")

    def drop_noise(self, bench: Workbench, examples: Examples, deadline: float) -> bool:
        """Drops columns that show no signal alone and none in the model, such as only a pair may have."""
        plan, budget = bench.cv.plan, bench.cv.problem.budget
        strengths = signal_strengths(plan, examples, self._seed)
        # The more columns are noise, the more one of them will stand out by chance.
        chance = _FALSE_SIGNALS / max(int((strengths < _SIGNAL).sum()), 1)
        least, least_rise = (
            max(-ndtri(chance / 2), _SIGNAL),
            max(-stdtrit(BLOCKS - 1, chance), _PERMUTATION_SIGNAL),
        )
        signal = set(columns_of(one for one, z in zip(plan, strengths, strict=True) if z > least))
        gains = column_gains(bench.cv, bench.best)
        suspects = sorted(gains.keys() - signal, key=lambda name: (-gains[name], name))
        halfway = min(deadline, budget.spent + bench.trial_seconds if np.isfinite(deadline) else deadline)
        for name, rise, noise in permutations(bench.cv, bench.best, suspects[:30], halfway):
            if rise > least_rise * noise:
                suspects.remove(name)
        narrower = bench.without(set(suspects))
        if not bench.adopt_if_no_worse(narrower, deadline, errors=1.5):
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

    def drop_doubtful(self, bench: Workbench, deadline: float) -> None:
        """Among much noise, some passes for signal by luck. Each weak survivor has to earn its place alone."""
        for name in self._doubtful[:_MOST_DOUBTFUL]:
            if bench.adopt_if_no_worse(bench.without({name}), deadline):
                self._reasons[name] = _NOISE

    def drop_slight(self, bench: Workbench, deadline: float) -> None:
        """Drops near copies, and the features that together give a negligible part of the gain."""
        plan, gains = bench.cv.plan, feature_gains(bench.best)
        order = np.argsort(gains, kind="stable")
        slight = {plan[place] for place in order[:-1][gains[order].cumsum()[:-1] <= _SLIGHT_GAIN]}
        if bench.cv.examples.times is not None and (
            plain := tuple(one for one in plan if one in slight and isinstance(one, Plain))
        ):
            # Forward folds cannot use a column that has only lately begun to matter, but the final fit can.
            latest = bench.cv.folds[0].unseen
            strengths = signal_strengths(plain, latest, self._seed, bench.best.predictions[: len(latest)])
            slight -= {one for one, z in zip(plain, strengths, strict=True) if z > _SIGNAL}
        narrower = tuple(feature for feature in plan if feature not in slight)
        if bench.adopt_if_no_worse(narrower, deadline):
            self._noting(plan, narrower, "hardly used by the model")
        copies = near_copies(bench.cv.plan, bench.cv.examples, feature_gains(bench.best))
        if bench.adopt_if_no_worse(bench.without(set(copies)), deadline):
            self._reasons |= {name: f"almost a copy of {other!r}" for name, other in copies.items()}

    def sweep(self, bench: Workbench, method: str, deadline: float) -> None:
        """Ranks the columns by one method, and keeps the fewest that do as well as any number of them."""
        budget, plan = bench.cv.problem.budget, bench.cv.plan
        scores = self._scores(bench, method, (budget.spent + deadline) / 2)
        ranked = sorted(scores, key=lambda name: -scores[name])
        tried = {len(ranked): (bench.cv, bench.best)}
        for count in dict.fromkeys(max(round(share * len(ranked)), 1) for share in _SWEEP):
            if (attempt := bench.attempt(bench.without(set(ranked[count:])), deadline)) is not None:
                tried[count] = attempt
        self._sweep = [CutOff(len(columns_of(cv.plan)), outcome.loss) for cv, outcome in tried.values()]
        limit = min(outcome.loss for _, outcome in tried.values()) * (1 + NO_LOSS)
        bench.cv, bench.best = tried[min(count for count, (_, one) in tried.items() if one.loss <= limit)]
        self._noting(plan, bench.cv.plan, f"low {method} importance")

    def _scores(self, bench: Workbench, method: str, deadline: float) -> Mapping[str, float]:
        if method == "permutation":
            gains = column_gains(bench.cv, bench.best)
            rises = permutations(bench.cv, bench.best, sorted(gains, key=lambda name: -gains[name]), deadline)
            # Those left unmeasured have the least gain.
            return dict.fromkeys(gains, 0.0) | {name: rise for name, rise, _ in rises}
        if method != "null":
            return column_gains(bench.cv, bench.best, method)
        names, (actual, null) = columns_of(bench.cv.plan), null_gains(bench.cv, bench.best, deadline)
        self._actual = dict(zip(names, actual.tolist(), strict=True))
        self._null = dict(zip(names, map(tuple, null.T.tolist()), strict=True))
        return dict(zip(names, np.log(1e-10 + actual / (1 + np.percentile(null, 75, axis=0))), strict=True))

    def _noting(self, before: Plan, after: Plan, reason: str) -> Plan:
        self._reasons |= dict.fromkeys(set(columns_of(before)) - set(columns_of(after)), reason)
        return after
