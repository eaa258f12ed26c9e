"""Features worth a try. Cross-validation decides whether they stay."""

import itertools
from collections.abc import Callable, Iterable

import numpy as np

from regrow.learn.features import Plan
from regrow.learn.folds import CrossValidation, Outcome
from regrow.learn.importance import feature_gains
from regrow.learn.signals import bands_of, response, strength, unexplained
from regrow.learn.splits import sample
from regrow.tables.encoding_features import OPERATORS, Combination, Feature, Lookup, Plain

Proposer = Callable[[CrossValidation, Outcome, float], Plan]
"""Gives a new plan, or the same one, by a deadline."""

_MANY_LEVELS, _TOO_MANY_LEVELS = 8, 40
_MAX_LABELS = 4
_TOP_FEATURES = 16
_SCREEN_ROWS, _SCREEN_CELLS = 16_000, 120_000
_BANDS = 16
_LEAST_STRENGTH = 2.5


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
            plan += [Lookup(feature.parts, "frequency"), *_target_means(feature.parts, cv)]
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

    chosen = screen.pick(
        ((one, bands(one)) for one in candidates if one not in cv.plan), len(numbers) + len(times)
    )
    return (*cv.plan, *chosen)


def crosses(cv: CrossValidation, best: Outcome, deadline: float) -> Plan:
    """Target means by pairs of categories or bands."""
    screen = _Screen(cv, best, deadline)
    bands = {
        part: bands_of(screen.values[part], 32, codes=part.reading == "category")
        for part in screen.parts
        if part.reading != "time"
    }
    candidates = (
        (Lookup((left, right), "target"), bands[left] * (bands[right].max() + 1) + bands[right])
        for left, right in _pairs(list(bands))
    )
    return (*cv.plan, *(mean for one in screen.pick(candidates, 4) for mean in _target_means(one.parts, cv)))


class _Screen:
    """The first fold's learning rows, with what a half-grown model and the single features leave open.

    The fold's unseen rows stay out of it, or they would flatter what they had helped to choose.
    """

    def __init__(self, cv: CrossValidation, best: Outcome, deadline: float) -> None:
        problem, encoder = cv.problem, cv.folds[0].binned.encoder
        self._budget, self._deadline = problem.budget, deadline
        ranked = [cv.plan[place] for place in np.argsort(-feature_gains(best), kind="stable")]
        rows = sample(cv.folds[0].learning, min(_SCREEN_ROWS, _SCREEN_CELLS // problem.outputs), 0)
        matrix = encoder.encode(rows.columns)
        predictions = best.boosters[0].predict(
            matrix, num_iteration=min(max(best.rounds // 3, 1), 40), num_threads=problem.threads
        )
        parts = dict.fromkeys(part for feature in ranked for part in feature.parts)
        self.parts = [part for part in parts if part.column not in problem.settings.monotone][:_TOP_FEATURES]
        self.values = {part: encoder.read(part, rows.columns) for part in self.parts}
        self.bands = {
            part: bands_of(values, 32, codes=part.reading == "category")
            for part, values in self.values.items()
        }
        self._open = response(rows, np.asarray(predictions))
        for bands in self.bands.values():
            self._open = unexplained(bands, self._open)

    def pick(self, candidates: Iterable[tuple[Feature, np.ndarray]], count: int) -> list[Feature]:
        """The strongest, each judged on what those before it leave open."""
        scored = []
        for feature, bands in candidates:
            if self._budget.spent > self._deadline:
                break
            scored.append((strength(bands, self._open), feature, bands))
        scored = sorted(scored, key=lambda entry: -entry[0])[: 5 * count]
        chosen: list[Feature] = []
        while scored and len(chosen) < count:
            _, feature, bands = scored.pop(0)
            # A strength only falls as others are taken, so one that still leads when measured again is best.
            now = strength(bands, self._open)
            if now < _LEAST_STRENGTH:
                continue
            if scored and now < scored[0][0]:
                scored = sorted([*scored, (now, feature, bands)], key=lambda entry: -entry[0])
            else:
                chosen.append(feature)
                self._open = unexplained(bands, self._open)
        return chosen


def _pairs(parts: list[Plain]) -> list[tuple[Plain, Plain]]:
    """Those of the first parts first, in case time runs out."""
    return [(parts[i], parts[j]) for i, j in sorted(itertools.combinations(range(len(parts)), 2), key=max)]


def _target_means(parts: tuple[Plain, ...], cv: CrossValidation) -> list[Lookup]:
    if cv.problem.outputs == 1:
        return [Lookup(parts, "target")]
    common = np.argsort(-np.bincount(cv.examples.target.astype(np.intp)), kind="stable")[:_MAX_LABELS]
    return [Lookup(parts, "target", int(label)) for label in common]


PROPOSERS: tuple[Proposer, ...] = (arithmetic, category_statistics, crosses)
