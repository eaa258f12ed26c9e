"""Feature selection: dropping the columns that do not improve the model."""

import zlib
from collections.abc import Mapping
from itertools import compress
from operator import itemgetter

import numpy as np
import pyarrow.compute as pc
from scipy.special import ndtri, stdtrit

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.evaluate.signals import bins_of, response, strength
from regrow.learn.features.importance import column_gains, feature_gains, null_gains, permutations
from regrow.learn.lgbm.clocks import Clocks
from regrow.learn.lgbm.matrix import Features, TrainingMatrix, columns_of
from regrow.learn.validation.incumbent import TOLERANCE, Incumbent
from regrow.learn.validation.loss import BLOCKS
from regrow.score.documents import CutOff, Selection
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Feature, Plain

_NOISE = "no more signal than noise has"
_SIGNAL, _SHARED_SIGNAL, _SURE_SIGNAL = 2.3, 3.0, 4.5
_MOSTLY_SIGNAL, _MAX_DOUBTFUL = 0.7, 5
_PERMUTATION_SIGNAL = 2.5
_FALSE_SIGNALS = 0.1
_NEGLIGIBLE_GAIN = 0.002
_CORRELATION, _CORRELATION_ROWS, _CORRELATION_FEATURES = 0.9995, 2000, 500
_SWEEP = (0.5, 0.75, 0.25, 0.9, 0.1)


class Selector:
    """Drops features from the incumbent, and remembers why each column was dropped."""

    def __init__(self, columns: list[str], seed: int) -> None:
        self._columns, self._seed = columns, seed
        self._reasons: dict[str, str] = {}
        self._doubtful: list[str] = []
        self._sweep: list[CutOff] = []
        self._actual: dict[str, float] = {}
        self._null: dict[str, tuple[float, ...]] = {}

    def selection(self, features: Features) -> Selection:
        kept = set(columns_of(features))
        return Selection(
            tuple(name for name in self._columns if name in kept),
            {name: self._reasons.get(name, "adds nothing") for name in self._columns if name not in kept},
            tuple(sorted(self._sweep, key=lambda point: point.columns)),
            self._null,
            self._actual,
        )

    def drop_columns(self, features: Features, reasons: Mapping[str, str]) -> Features:
        self._reasons |= reasons
        return tuple(feature for feature in features if feature.parts[0].column not in reasons) or features

    def drop_clocks(self, features: Features, clocks: Clocks, *, keep_numbers: bool) -> Features:
        """The rising ones may be taken back. If nothing else is left, all stay."""
        dropped = {
            clock
            for clock in (*clocks.rising, *clocks.premature)
            if not keep_numbers or clock.reading != "number"
        }
        kept = tuple(feature for feature in features if feature not in dropped)
        self._reasons |= dict.fromkeys(
            columns_of(clocks.premature), "a calendar part that has not come back yet"
        )
        self._reasons |= dict.fromkeys(
            columns_of(clocks.rising), "tells the time, which did not help on later rows"
        )
        return kept or features

    def drop_redundant(self, features: Features, dataset: Dataset) -> Features:
        """Drops plain features that are constant, id-like or copies."""
        encoder, kept = TrainingMatrix(features, dataset, self._seed).encoder, list[Feature]()
        reasons: dict[str, str] = {}
        by_checksum: dict[tuple[int, bool], Plain] = {}
        for feature in features:
            [part] = feature.parts
            values = encoder.read(part, dataset.columns)
            missing = np.isnan(values)
            twin = by_checksum.setdefault((zlib.crc32(values.tobytes()), part.reading == "category"), part)
            if missing.all():
                unique = part.reading == "category" and pc.count(dataset.columns[part.column]).as_py() > 0
                reasons.setdefault(part.column, "id-like: no value repeats" if unique else "always missing")
            elif not missing.any() and values.min() == values.max():
                reasons.setdefault(part.column, "constant")
            elif twin != part and np.array_equal(values, encoder.read(twin, dataset.columns), equal_nan=True):
                reasons.setdefault(part.column, f"a copy of {twin.name!r}")
            else:
                kept.append(feature)
        remaining = tuple(kept) or features[:1]  # LightGBM needs a column, if only to ignore it.
        self._reasons |= {
            name: reasons[name] for name in reasons.keys() - columns_of(remaining) - self._reasons.keys()
        }
        return remaining

    def keep_strongest(self, features: Features, dataset: Dataset, count: int) -> Features:
        """For a table too wide for its budget."""
        strongest = np.argsort(-self._plain_strengths(features, dataset), kind="stable")[:count]
        kept = tuple(features[index] for index in np.sort(strongest))
        return self._record_dropped(features, kept, "too weak a signal for this budget")

    def drop_noise(self, incumbent: Incumbent, dataset: Dataset, deadline: float) -> bool:
        """Drops columns that show no signal alone, unless shuffling them hurts the model, as in an interaction."""
        features, budget = incumbent.features, incumbent.cv.problem.budget
        # A feature that is learned from the target can be judged only on other rows.
        fold, is_plain = incumbent.cv.folds[0], np.array([isinstance(each, Plain) for each in features])
        strengths = (
            np.zeros(len(features)) if is_plain.all() else _strengths(fold.binned.encoder, fold.validation)
        )
        if is_plain.any():
            strengths[is_plain] = self._plain_strengths(tuple(compress(features, is_plain)), dataset)
        # The more columns are noise, the more one of them will stand out by chance.
        chance = _FALSE_SIGNALS / max(int((strengths < _SIGNAL).sum()), 1)
        min_z = max(-ndtri(chance / 2), _SIGNAL)
        min_rise = max(-stdtrit(BLOCKS - 1, chance), _PERMUTATION_SIGNAL)
        signal = set(columns_of(feature for feature, z in zip(features, strengths, strict=True) if z > min_z))
        gains = column_gains(incumbent.cv, incumbent.best)
        suspects = sorted(gains.keys() - signal, key=lambda name: (-gains[name], name))
        z_of = {
            each.parts[0].column: z
            for z, each in sorted(zip(strengths, features, strict=True), key=itemgetter(0))
        }
        # Noise has a mean of 0. Many weak columns can add up to a signal that none shows alone.
        if sum(z_of[name] for name in suspects) > _SHARED_SIGNAL * len(suspects) ** 0.5:
            suspects = [name for name in suspects if z_of[name] < 0]
        until = min(deadline, budget.spent + incumbent.trial_seconds if np.isfinite(deadline) else deadline)
        for name, rise, noise in permutations(incumbent.cv, incumbent.best, suspects[:30], until):
            if rise > min_rise * noise:
                suspects.remove(name)
        narrower = incumbent.without(set(suspects))
        if not incumbent.adopt_if_no_worse(narrower, deadline, errors=1.5):
            return False
        self._record_dropped(features, narrower, _NOISE)
        if len(narrower) < _MOSTLY_SIGNAL * len(features):
            weak = [name for name in columns_of(narrower) if z_of[name] < _SURE_SIGNAL]
            self._doubtful = sorted(weak, key=z_of.__getitem__)
        return True

    def drop_doubtful(self, incumbent: Incumbent, deadline: float) -> None:
        """Among many noise columns, some look like signal by chance. So each weak one is tested on its own."""
        for name in self._doubtful[:_MAX_DOUBTFUL]:
            if incumbent.adopt_if_no_worse(incumbent.without({name}), deadline):
                self._reasons[name] = _NOISE

    def drop_unimportant(self, incumbent: Incumbent, deadline: float) -> None:
        """Drops near copies, and the features that together give a negligible part of the gain."""
        features, gains = incumbent.features, feature_gains(incumbent.best)
        order = np.argsort(gains, kind="stable")
        weakest = order[:-1][gains[order].cumsum()[:-1] <= _NEGLIGIBLE_GAIN]
        unimportant = {features[index] for index in weakest}
        plain = tuple(feature for feature in unimportant if isinstance(feature, Plain))
        if plain and incumbent.cv.dataset.times is not None:
            # Forward folds cannot use a column that has only recently begun to matter, but the final fit can.
            latest = incumbent.cv.folds[0].validation
            strengths = self._plain_strengths(plain, latest, incumbent.best.predictions[: len(latest)])
            unimportant -= {feature for feature, z in zip(plain, strengths, strict=True) if z > _SIGNAL}
        narrower = tuple(feature for feature in features if feature not in unimportant)
        if incumbent.adopt_if_no_worse(narrower, deadline):
            self._record_dropped(features, narrower, "hardly used by the model")
        copies = _near_copies(incumbent.features, incumbent.cv.dataset, feature_gains(incumbent.best))
        if incumbent.adopt_if_no_worse(incumbent.without(set(copies)), deadline):
            self._reasons |= {name: f"almost a copy of {other!r}" for name, other in copies.items()}

    def sweep(self, incumbent: Incumbent, method: str, deadline: float) -> None:
        """Ranks the columns by one method, and keeps the fewest that do as well as any number of them."""
        budget, features = incumbent.cv.problem.budget, incumbent.features
        scores = self._scores(incumbent, method, (budget.spent + deadline) / 2)
        ranked = sorted(scores, key=lambda name: -scores[name])
        tried = {len(ranked): (incumbent.cv, incumbent.best)}
        for count in dict.fromkeys(max(round(share * len(ranked)), 1) for share in _SWEEP):
            if (attempt := incumbent.attempt(incumbent.without(set(ranked[count:])), deadline)) is not None:
                tried[count] = attempt
        self._sweep = [CutOff(len(columns_of(cv.features)), result.loss) for cv, result in tried.values()]
        limit = min(point.loss for point in self._sweep) * (1 + TOLERANCE)
        incumbent.cv, incumbent.best = tried[min(count for count in tried if tried[count][1].loss <= limit)]
        self._record_dropped(features, incumbent.features, f"low {method} importance")

    def _scores(self, incumbent: Incumbent, method: str, deadline: float) -> Mapping[str, float]:
        cv, best = incumbent.cv, incumbent.best
        if method == "permutation":
            gains = column_gains(cv, best)
            rises = permutations(cv, best, sorted(gains, key=lambda name: -gains[name]), deadline)
            # If time runs out, the columns with the least gain score 0.
            return dict.fromkeys(gains, 0.0) | {name: rise for name, rise, _ in rises}
        if method != "null":
            return column_gains(cv, best, method)
        names, (actual, null) = columns_of(cv.features), null_gains(cv, best, deadline)
        self._actual = dict(zip(names, actual.tolist(), strict=True))
        self._null = dict(zip(names, map(tuple, null.T.tolist()), strict=True))
        return dict(zip(names, np.log(1e-10 + actual / (1 + np.percentile(null, 75, axis=0))), strict=True))

    def _plain_strengths(
        self, features: Features, dataset: Dataset, predictions: np.ndarray | None = None
    ) -> np.ndarray:
        return _strengths(TrainingMatrix(features, dataset, self._seed).encoder, dataset, predictions)

    def _record_dropped(self, before: Features, after: Features, reason: str) -> Features:
        self._reasons |= dict.fromkeys(set(columns_of(before)) - set(columns_of(after)), reason)
        return after


def _strengths(encoder: Encoder, dataset: Dataset, predictions: np.ndarray | None = None) -> np.ndarray:
    """For each feature alone, a z-score for its link to the target, or to the residuals of `predictions`."""
    responses, strengths, categories = response(dataset, predictions), [], set(encoder.categorical)
    for index, values in enumerate(encoder.encode(dataset.columns).T):
        category = index in categories
        fine = bins_of(values, 16, category)
        strengths.append(strength(fine, responses))
        if not category and fine.max() > 8:  # Fewer bins show a weak trend better.
            strengths[-1] = max(strengths[-1], strength((fine + 5) // 6, responses))
    return np.array(strengths)


def _near_copies(features: Features, dataset: Dataset, gains: np.ndarray) -> dict[str, str]:
    """Maps each numeric column to a more important one that ranks the rows in almost the same order."""
    order = [features[index] for index in np.argsort(-gains)]
    names = [feature.name for feature in order if isinstance(feature, Plain) and feature.reading == "number"]
    names = names[:_CORRELATION_FEATURES]
    if len(names) < 2:
        return {}
    columns = sample(dataset, _CORRELATION_ROWS, 0).widened().columns
    values = [columns[name].to_numpy() for name in names]
    ranks = np.array([np.searchsorted(np.sort(column), column) for column in values])
    with np.errstate(all="ignore"):
        alike = np.tril(np.abs(np.corrcoef(ranks)) >= _CORRELATION, -1)
    return {names[index]: names[alike[index].argmax()] for index in np.flatnonzero(alike.any(axis=1))}
