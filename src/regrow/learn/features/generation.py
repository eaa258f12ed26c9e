"""Features worth a try. Cross-validation decides whether they stay."""

import heapq
import itertools
from collections.abc import Callable, Iterable

import numpy as np

from regrow.datasets.splits import sample
from regrow.evaluate.signals import bands_of, response, strength, unexplained
from regrow.learn.features.encoding import Plan
from regrow.learn.features.importance import feature_gains
from regrow.learn.search.cross_validation import CrossValidation, Outcome
from regrow.tables.schema.encoding_features import OPERATORS, Combination, Feature, Plain, TargetEncoding

Proposer = Callable[[CrossValidation, Outcome, float], Plan]
"""Gives a new plan, or the same one, by a deadline."""

_Candidate = tuple[Feature, np.ndarray]

_MANY_LEVELS, _TOO_MANY_LEVELS = 8, 40
_MAX_LABELS = 4
_TOP_FEATURES = 16
_SCREEN_ROWS, _SCREEN_CELLS = 16_000, 120_000
_BANDS = 16
_TRENDS, _CROSSES = 2, 4
_LEAST_STRENGTH = 3.2  # About the best of a thousand useless candidates.


def category_statistics(cv: CrossValidation, best: Outcome, deadline: float) -> Plan:
    """Frequencies and target means, which replace the codes of a category with very many levels."""
    vocabularies = cv.folds[0].binned.encoder.vocabularies
    plan: list[Feature] = []
    for feature in cv.plan:
        coded = isinstance(feature, Plain) and feature.reading == "category"
        levels = len(vocabularies[feature.parts[0].column].levels) if coded else 0
        if levels <= _TOO_MANY_LEVELS:
            plan.append(feature)
        if levels > _MANY_LEVELS:
            plan += [TargetEncoding(feature.parts, "frequency"), *_target_means(feature.parts, cv)]
    return tuple(plan)


def arithmetic(cv: CrossValidation, best: Outcome, deadline: float) -> Plan:
    """The differences, ratios, sums and products that explain most of what the model finds hard."""
    screen = _Screen(cv, best, deadline)
    numbers = [part for part in screen.parts if part.reading == "number" and screen.bands[part].max() > 2]
    times = [part for part in screen.parts if part.reading == "time"]
    candidates = [Combination(pair, "-") for pair in _pairs(times)]
    candidates += [Combination(pair, operator) for pair in _pairs(numbers) for operator in OPERATORS]

    def bands(one: Combination) -> np.ndarray:
        return bands_of(one.of_columns(*(screen.values[part] for part in one.parts)), _BANDS)

    banded = screen.in_time((one, bands(one)) for one in candidates)
    # Trees also follow a plain trend in two columns better along one axis than in steps on two.
    chosen = _pick(banded, screen.interactions, len(numbers) + len(times)) + _pick(
        banded, screen.missed, _TRENDS
    )
    return tuple(dict.fromkeys([*cv.plan, *chosen]))


def crosses(cv: CrossValidation, best: Outcome, deadline: float) -> Plan:
    """Target means by pairs of categories or bands."""
    screen = _Screen(cv, best, deadline)
    bands = {
        part: bands_of(screen.values[part], 32, codes=part.reading == "category")
        for part in screen.parts
        if part.reading != "time"
    }
    candidates = (
        (TargetEncoding((left, right), "target"), bands[left] * (bands[right].max() + 1) + bands[right])
        for left, right in _pairs(list(bands))
    )
    chosen = _pick(screen.in_time(candidates), screen.interactions, _CROSSES)
    return (*cv.plan, *(mean for one in chosen for mean in _target_means(one.parts, cv)))


class _Screen:
    """What a half-grown model misses on the first fold's learning rows, and the part no one column explains.

    The fold's unseen rows stay out of it, or they would flatter what they had helped to choose.
    """

    def __init__(self, cv: CrossValidation, best: Outcome, deadline: float) -> None:
        problem, encoder = cv.problem, cv.folds[0].binned.encoder
        self._budget, self._deadline = problem.budget, deadline
        ranked = [cv.plan[place] for place in np.argsort(-feature_gains(best), kind="stable")]
        rows = sample(cv.folds[0].learning, min(_SCREEN_ROWS, _SCREEN_CELLS // problem.outputs), 0)
        predictions = best.boosters[0].predictions(
            encoder.encode(rows.columns), min(max(best.rounds // 3, 1), 40)
        )
        parts = dict.fromkeys(part for feature in ranked for part in feature.parts)
        self.parts = [part for part in parts if part.column not in problem.settings.monotone][:_TOP_FEATURES]
        self.values = {part: encoder.read(part, rows.columns) for part in self.parts}
        self.bands = {
            part: bands_of(values, 32, codes=part.reading == "category")
            for part, values in self.values.items()
        }
        self.missed = self.interactions = response(rows, predictions)
        for bands in self.bands.values():
            self.interactions = unexplained(bands, self.interactions)

    def in_time(self, candidates: Iterable[_Candidate]) -> list[_Candidate]:
        return list(itertools.takewhile(lambda _: self._budget.spent < self._deadline, candidates))


def _pick(candidates: list[_Candidate], responses: np.ndarray, count: int) -> list[Feature]:
    """The strongest, each judged on what those before it leave open."""
    queue = [(-strength(bands, responses), place) for place, (_, bands) in enumerate(candidates)]
    queue = sorted(queue)[: 5 * count]
    chosen: list[Feature] = []
    while queue and len(chosen) < count:
        place = heapq.heappop(queue)[1]
        feature, bands = candidates[place]
        # A strength only falls as others are taken, so one that still leads when measured again is best.
        now = strength(bands, responses)
        if queue and now < -queue[0][0]:
            heapq.heappush(queue, (-now, place))
        elif now > _LEAST_STRENGTH:
            chosen.append(feature)
            responses = unexplained(bands, responses)
    return chosen


def _pairs(parts: list[Plain]) -> list[tuple[Plain, Plain]]:
    """Those of the first parts first, in case time runs out."""
    return [(parts[i], parts[j]) for i, j in sorted(itertools.combinations(range(len(parts)), 2), key=max)]


def _target_means(parts: tuple[Plain, ...], cv: CrossValidation) -> list[TargetEncoding]:
    if cv.problem.outputs == 1:
        return [TargetEncoding(parts, "target")]
    common = np.argsort(-np.bincount(cv.dataset.target.astype(np.intp)), kind="stable")[:_MAX_LABELS]
    return [TargetEncoding(parts, "target", int(label)) for label in common]


PROPOSERS: tuple[Proposer, ...] = (arithmetic, category_statistics, crosses)
