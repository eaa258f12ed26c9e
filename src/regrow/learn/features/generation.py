"""Generating features. Each generator returns the full new set, and cross-validation decides whether it is kept."""

import heapq
import itertools
from collections.abc import Iterable

import numpy as np

from regrow.datasets.splits import sample
from regrow.evaluate.signals import bins_of, response, strength, unexplained
from regrow.learn.features.importance import feature_gains
from regrow.learn.validation.incumbent import Incumbent
from regrow.tables.schema.encoding_features import OPERATORS, Combination, Feature, Plain, TargetEncoding

_Candidate = tuple[Feature, np.ndarray]

_MANY_LEVELS, _TOO_MANY_LEVELS = 8, 40
_MANY_UNSEEN = 0.2
_MAX_LABELS = 4
_TOP_FEATURES = 16
_SCREEN_ROWS, _SCREEN_CELLS = 16_000, 120_000
_BINS = 16
_TRENDS, _CROSSES = 2, 4
_MIN_STRENGTH = 3.2  # About the best of a thousand useless candidates.


def has_unseen_levels(incumbent: Incumbent) -> bool:
    """Whether LightGBM sees only some of a category's levels, and misses those of many rows."""
    fold = incumbent.cv.folds[0]
    parts = [part for part in incumbent.features if isinstance(part, Plain) and part.reading == "category"]
    codes = ((part, fold.binned.encoder.read(part, fold.validation.columns)) for part in parts)
    return any(np.mean(values >= part.levels) > _MANY_UNSEEN for part, values in codes)


def category_statistics(incumbent: Incumbent, deadline: float) -> list[Feature]:
    """Frequency and target encodings. For a category with very many levels, they replace its codes."""
    vocabularies = incumbent.cv.folds[0].binned.encoder.vocabularies
    features: list[Feature] = []
    for feature in incumbent.features:
        coded = isinstance(feature, Plain) and feature.reading == "category"
        levels = len(vocabularies[feature.parts[0].column].levels) if coded else 0
        if levels <= _TOO_MANY_LEVELS:
            features.append(feature)
        if levels > _MANY_LEVELS:
            features += [TargetEncoding(feature.parts, "frequency"), *_encodings(feature, incumbent)]
    return features


def arithmetic(incumbent: Incumbent, deadline: float) -> list[Feature]:
    """The differences, ratios, sums and products that explain most of the residuals."""
    screen = _Screen(incumbent, deadline)
    numbers = [part for part in screen.parts if part.reading == "number" and screen.bins[part].max() > 2]
    times = [part for part in screen.parts if part.reading == "time"]
    candidates = [Combination(pair, "-") for pair in _pairs(times)]
    candidates += [Combination(pair, operator) for pair in _pairs(numbers) for operator in OPERATORS]
    binned = screen.in_time(
        (feature, bins_of(feature.of_columns(*map(screen.values.__getitem__, feature.parts)), _BINS))
        for feature in candidates
    )
    chosen = _pick(binned, screen.interactions, len(numbers) + len(times))
    # Even without an interaction, trees follow a trend in two columns better if it is one feature.
    chosen += _pick(binned, screen.residuals, _TRENDS)
    return [*incumbent.features, *chosen]


def crosses(incumbent: Incumbent, deadline: float) -> list[Feature]:
    """Target encodings of pairs of columns, with numbers in bins."""
    screen = _Screen(incumbent, deadline)
    bins = {part: values for part, values in screen.bins.items() if part.reading != "time"}
    candidates = (
        (TargetEncoding((left, right), "target"), bins[left] * (bins[right].max() + 1) + bins[right])
        for left, right in _pairs(list(bins))
    )
    chosen = _pick(screen.in_time(candidates), screen.interactions, _CROSSES)
    return [*incumbent.features, *(encoding for cross in chosen for encoding in _encodings(cross, incumbent))]


class _Screen:
    """A half-trained model's residuals on the first fold's training rows, and what no single column explains of them.

    The validation rows are left out, because they must be a fair test of the features chosen here.
    """

    def __init__(self, incumbent: Incumbent, deadline: float) -> None:
        cv, best = incumbent.cv, incumbent.best
        problem, encoder = cv.problem, cv.folds[0].binned.encoder
        self._budget, self._deadline = problem.budget, deadline
        ranked = [cv.features[index] for index in np.argsort(-feature_gains(best), kind="stable")]
        rows = sample(cv.folds[0].training, min(_SCREEN_ROWS, _SCREEN_CELLS // problem.outputs), 0)
        rounds = min(max(best.rounds // 3, 1), 40)
        predictions = problem.restored(
            best.boosters[0].predictions(encoder.encode(rows.columns), rounds), rows.columns
        )
        parts = dict.fromkeys(part for feature in ranked for part in feature.parts)
        self.parts = [part for part in parts if part.column not in problem.settings.monotone][:_TOP_FEATURES]
        # The time since another date is safe, even where the time itself is not.
        self.parts += [
            part for part in problem.clocks.rising if part.reading == "time" and part not in self.parts
        ]
        self.values = {part: encoder.read(part, rows.columns) for part in self.parts}
        self.bins = {part: bins_of(self.values[part], 32, part.reading == "category") for part in self.parts}
        self.residuals = self.interactions = response(rows, predictions)
        for bins in self.bins.values():
            self.interactions = unexplained(bins, self.interactions)

    def in_time(self, candidates: Iterable[_Candidate]) -> list[_Candidate]:
        return list(itertools.takewhile(lambda _: self._budget.spent < self._deadline, candidates))


def _pick(candidates: list[_Candidate], responses: np.ndarray, count: int) -> list[Feature]:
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


def _encodings(feature: Feature, incumbent: Incumbent) -> list[TargetEncoding]:
    parts, cv = feature.parts, incumbent.cv
    if cv.problem.outputs == 1:
        return [TargetEncoding(parts, "target")]
    common = np.argsort(-np.bincount(cv.dataset.target.astype(np.intp)), kind="stable")[:_MAX_LABELS]
    return [TargetEncoding(parts, "target", int(label)) for label in common]
