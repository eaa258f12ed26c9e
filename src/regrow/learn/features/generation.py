"""Generating features. Each generator returns the full new set, and cross-validation decides whether it is kept."""

import heapq
import math
from collections.abc import Iterable, Sequence

import numpy as np

from regrow.evaluate.signals import bins_of, strength, unexplained
from regrow.learn.features.importance import by_gain
from regrow.learn.features.screen import Screen
from regrow.learn.features.starting import linear_scores, target_encodings
from regrow.learn.lgbm.matrix import linear_parts
from regrow.learn.validation.incumbent import Incumbent
from regrow.tables.schema.encoding_features import OPERATORS, Combination, Feature, Plain, TargetEncoding

_Candidate = tuple[Feature, np.ndarray]

_BINS = 16
_TRIPLES, _KEPT_TRIPLES = 1500, 8
_TRENDS, _CROSSES = 2, 4
_MIN_STRENGTH = 3.2  # About the best of a thousand useless candidates.


def linear_score(incumbent: Incumbent, deadline: float) -> list[Feature]:
    """One smooth sum of all the columns, which trees could only approach in many small steps."""
    cv, problem = incumbent.cv, incumbent.cv.problem
    unfit = {
        *problem.settings.monotone,
        *(clock.column for clock in problem.clocks.rising if clock.reading != "time"),
    }
    parts = tuple(part for part in linear_parts(by_gain(cv, incumbent.best)) if part.column not in unfit)
    return [*cv.features, *(linear_scores(parts, cv.dataset) if len(parts) > 1 else ())]


def arithmetic(incumbent: Incumbent, deadline: float) -> list[Feature]:
    """The differences, ratios, sums and products that explain most of the residuals."""
    screen = Screen(incumbent, deadline)
    numbers = _numbers(screen)
    times = [part for part in screen.parts if part.reading == "time"]
    candidates = [Combination(pair, "-") for pair in _pairs(times)]
    candidates += [Combination(pair, operator) for pair in _pairs(numbers) for operator in OPERATORS]
    binned = _binned(screen, candidates)
    chosen = _pick(binned, screen.interactions, len(numbers) + len(times))
    # Even without an interaction, trees follow a trend in two columns better if it is one feature.
    chosen += _pick(binned, screen.residuals, _TRENDS)
    return [*incumbent.features, *chosen]


def triples(incumbent: Incumbent, deadline: float) -> list[Feature]:
    """Random arithmetic on three columns. There are too many to try them all."""
    screen = Screen(incumbent, deadline)
    numbers = _numbers(screen)
    random, signs = np.random.default_rng(len(screen.residuals)), list(OPERATORS)
    drawn = (
        Combination(
            tuple(numbers[index] for index in random.permutation(len(numbers))[:3]),
            *(signs[index] for index in random.integers(len(signs), size=2)),
        )
        for _ in range(min(_TRIPLES, 4 * math.perm(len(numbers), 3)))
    )
    binned = _binned(screen, drawn)
    return [
        *incumbent.features,
        *_pick(binned, screen.interactions, _KEPT_TRIPLES),
        *_pick(binned, screen.residuals, _KEPT_TRIPLES),
    ]


def crosses(incumbent: Incumbent, deadline: float) -> list[Feature]:
    """Target encodings of pairs of columns, with numbers in bins."""
    screen = Screen(incumbent, deadline)
    bins = {part: values for part, values in screen.bins.items() if part.reading != "time"}
    candidates = (
        (TargetEncoding((left, right), "target"), bins[left] * (bins[right].max() + 1) + bins[right])
        for left, right in _pairs(list(bins))
    )
    chosen = _pick(screen.in_time(candidates), screen.interactions, _CROSSES)
    return [
        *incumbent.features,
        *(encoding for cross in chosen for encoding in target_encodings(cross.parts, incumbent.cv.dataset)),
    ]


def _numbers(screen: Screen) -> list[Plain]:
    return [part for part in screen.parts if part.reading == "number" and screen.bins[part].max() > 2]


def _binned(screen: Screen, combinations: Iterable[Combination]) -> Sequence[_Candidate]:
    return screen.in_time(
        (each, bins_of(each.of_columns(*map(screen.values.__getitem__, each.parts)), _BINS))
        for each in combinations
    )


def _pick(candidates: Sequence[_Candidate], responses: np.ndarray, count: int) -> list[Feature]:
    """Picks the strongest candidates greedily. Each is measured on what the earlier ones leave unexplained."""
    queue = [(-strength(bins, responses), index) for index, (_, bins) in enumerate(candidates)]
    queue = sorted(queue)[: 5 * count]
    chosen: list[Feature] = []
    while queue and len(chosen) < count:
        index = heapq.heappop(queue)[1]
        feature, bins = candidates[index]
        # A strength only falls as others are taken, so one that still leads when measured again is best.
        now = strength(bins, responses)
        if queue and now < -queue[0][0]:
            heapq.heappush(queue, (-now, index))
        elif now > _MIN_STRENGTH:
            chosen.append(feature)
            responses = unexplained(bins, responses)
    return chosen


def _pairs(parts: list[Plain]) -> list[tuple[Plain, Plain]]:
    """Pairs of the most important parts come first, in case time runs out."""
    return [(first, second) for index, second in enumerate(parts) for first in parts[:index]]
