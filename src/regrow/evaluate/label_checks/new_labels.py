"""Tells broken labels from drift. A challenger that learned broken labels would win on them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, ndtri

from regrow.datasets.dataset import Dataset
from regrow.evaluate.bootstrap import blockings
from regrow.evaluate.signals import follows_order, measure_slope
from regrow.figures import figure, percent
from regrow.sampling import sample_rows

LEAST_ROWS, LEAST_NEW_ROWS = 20, 10
_STRONG = 0.8
_CLASS_SHARE_JUMP = 0.15  # among many classes, small ones come and go
_SIGN_DEVIATIONS, _STRETCH_GROUPS = 2, 15
_FILLED_SHARE, _FILLED_ODDS, _FILLED_ERROR, _FILLED_BLOCKS = 0.02, 8, 1.5, 5
_LUMPIER, _FEWEST_STRETCHES, _MOST_STRETCHES = 3, 4, 50
_FLOOD = 0.1
"""A share of one value that is too large even where it fits its rows well, as a mean does."""


class _Limits(NamedTuple):
    """What it takes to call labels broken."""

    odds_factor: float
    size_factor: float
    slope: float
    chance: float


# Seasons move a rate by less than the first. One stormy morning may not, so a part has to be far odder.
_IN_ALL = _Limits(odds_factor=4, size_factor=3, slope=-0.25, chance=1e-4)
_IN_A_PART = _Limits(odds_factor=30, size_factor=8, slope=-0.5, chance=1e-7)
_IN_A_STORM = _IN_A_PART._replace(slope=_IN_ALL.slope, chance=_IN_ALL.chance)
_IN_A_SEGMENT = _Limits(odds_factor=10, size_factor=8, slope=-0.5, chance=1e-4)


@dataclass(frozen=True)
class _Part:
    name: str
    rows: Dataset
    predictions: np.ndarray | None
    limits: _Limits = _IN_ALL

    def take(self, rows: np.ndarray, name: str, limits: _Limits) -> _Part:
        predictions = None if self.predictions is None else self.predictions[rows]
        return _Part(name, self.rows.take(rows), predictions, limits)


def check_new_labels(
    known: np.ndarray,
    new_rows: Dataset,
    holdout: np.ndarray,
    earlier_model: tuple[str, np.ndarray] | None,
    *,
    may_be_a_storm: bool = False,
) -> str | None:
    """A clause that says what looks wrong with the labels of new rows, or None.

    `known` holds the earlier labels, and `holdout` the positions of the holdout's rows among the new ones.
    `earlier_model` is the name of a model of the earlier rows, and its predictions for the new ones.
    """
    if len(new_rows) < LEAST_NEW_ROWS:
        return None
    noise = _noise(known if len(known) else new_rows.target, new_rows.classes)
    known = known[sample_rows(len(known), 200_000)]
    name, predictions = earlier_model or ("", None)
    whole = _Part(
        f"the {len(new_rows):,} new rows", new_rows, predictions, _IN_A_STORM if may_be_a_storm else _IN_ALL
    )
    # New rows pile up, so one bad batch may hide among good ones.
    for part in _parts(whole):
        if problem := _reversal(part, name, noise) or _swapped_classes(part, name) or _jump(part, known):
            return problem
    if (weights := new_rows.weights) is not None:
        order = np.argsort(-weights, kind="stable")
        heavy = order[: np.searchsorted(weights[order].cumsum(), weights.sum() / 2) + 1]
        part = whole.take(heavy, f"the {len(heavy):,} new rows that hold half of the weight", _IN_A_PART)
        if problem := _reversal(part, name, noise) or _swapped_classes(part, name):
            return problem
    latest = whole.take(holdout, f"the {len(holdout):,} held-out rows", _IN_ALL)
    problem = _no_signal(whole, name, noise) or _stuck(whole, known) or _filled_in(whole, known)
    return problem or (_no_signal(latest, name, noise) if len(holdout) >= LEAST_NEW_ROWS else None)


def check_segment(
    known: np.ndarray, rows: Dataset, name: str, earlier_model: tuple[str, np.ndarray] | None, segments: int
) -> str | None:
    """The same for one of several segments, whose own earlier labels are `known`."""
    model, predictions = earlier_model or ("", None)
    part = _Part(name, rows, predictions, _IN_A_SEGMENT._replace(chance=_IN_A_SEGMENT.chance / segments))
    problem = _reversal(
        part, model, _noise(known if len(known) >= LEAST_ROWS else rows.target, rows.classes)
    ) or _swapped_classes(part, model)
    return problem or _jump(part, known) or _stuck(part, known)


def check_label_shift(known: np.ndarray, rows: Dataset, name: str) -> str | None:
    """A clause if these rows' labels differ from the known ones by far, in their rates or their size."""
    return _jump(_Part(name, rows, None), known)


def _noise(target: np.ndarray, classes: int) -> float:
    if classes > 2:
        shares = np.bincount(target.astype(int), minlength=classes) / len(target)
        return float(np.sqrt(np.mean(shares * (1 - shares))))
    return float(target.std())


def _parts(whole: _Part) -> Iterator[_Part]:
    """All rows, then overlapping halves down to sixteenths, in order of time or else of arrival."""
    yield whole
    total = len(whole.rows)
    order = np.arange(total) if whole.rows.times is None else np.argsort(whole.rows.times, kind="stable")
    if _sorted_by_label(whole.rows.target[order]):
        return
    groups = whole.rows.groups if whole.rows.queries is None else None
    group_count = 0 if groups is None else len(np.unique(groups))
    for pieces in (2, 4, 8, 16):
        size = total // pieces
        for start in range(0, total - size + 1, size // 2) if size >= LEAST_ROWS else ():
            rows = order[start : start + size]
            # The rows of one group follow each other and may share their labels, as those of a storm do.
            if groups is not None and len(np.unique(groups[rows])) < min(_STRETCH_GROUPS, group_count / 1.5):
                continue
            name = f"new rows {start + 1:,} to {start + size:,} of {total:,}"
            yield whole.take(rows, name, _IN_A_PART)


def _sorted_by_label(target: np.ndarray) -> bool:
    """Parts of such rows look odd though nothing is wrong."""
    steps = np.diff(target)
    shares = np.unique(target, return_counts=True)[1] / len(target)
    if_shuffled = len(steps) * (1 - shares @ shares) / 2
    return bool(min(np.sum(steps > 0), np.sum(steps < 0)) < 0.1 * if_shuffled)


def _reversal(part: _Part, earlier_model: str, noise: float) -> str | None:
    if part.predictions is None:
        return None
    slope, error = measure_slope(part.rows, part.predictions, noise)
    if slope < min(part.limits.slope, ndtri(part.limits.chance) * error):
        return f"in {part.name} the labels run against the predictions of {earlier_model}, as if flipped"
    return None


def _swapped_classes(part: _Part, earlier_model: str) -> str | None:
    """Among many classes, two that trade names leave the slope of all positive. So each is checked in a pair."""
    target, predictions = part.rows.target, part.predictions
    if predictions is None or part.rows.task != "multiclass":
        return None
    for label in np.flatnonzero(np.bincount(target.astype(np.intp)) >= LEAST_ROWS):
        if (mistaken_for := predictions[target == label].mean(axis=0).argmax()) == label:
            continue
        rows = np.flatnonzero((target == label) | (target == mistaken_for))
        pair = replace(part.rows.take(rows), task="binary", classes=2, target=1.0 * (target[rows] == label))
        own, other = predictions[rows, label], predictions[rows, mistaken_for]
        both = _Part(part.name, pair, own / (own + other).clip(1e-12), part.limits)
        if _reversal(both, earlier_model, float(pair.target.std())):
            return f"in {part.name} two classes run against the predictions of {earlier_model}, as if swapped"
    return None


def _stuck(part: _Part, known: np.ndarray) -> str | None:
    """All labels have one value, where they used to vary."""
    target = part.rows.target
    if part.rows.classes or len(known) < LEAST_ROWS or np.ptp(target) or np.mean(known == target[0]) > 0.5:
        return None
    # The rows of one group may rightly share a label.
    if part.rows.groups is not None and len(np.unique(part.rows.groups)) < LEAST_ROWS:
        return None
    return f"all of {part.name} have the label {figure(target[0])}"


def _filled_in(part: _Part, known: np.ndarray) -> str | None:
    """Many labels of one value that was rare before and that their rows do not suggest, such as 0 for unknown."""
    target = part.rows.target
    if part.predictions is None or part.rows.task != "regression" or len(known) < LEAST_ROWS:
        return None
    values, counts = np.unique(target, return_counts=True)
    errors = np.abs(target - part.predictions)
    for value in values[(counts >= max(LEAST_ROWS, _FILLED_SHARE * len(target))) & (counts < len(target))]:
        filled, before = target == value, (np.sum(known == value) + 1) / len(known)
        expected, others = part.predictions[filled], part.predictions[~filled]
        # A value that is filled in falls on rows of all kinds, where a true one, such as a price, has its own.
        is_random = abs(expected.mean() - others.mean()) < others.std() / 4
        is_a_flood = filled.mean() > _FLOOD and _odds(filled.mean()) > _IN_A_PART.odds_factor * _odds(before)
        if (
            _odds(filled.mean()) > (_FILLED_ODDS if is_random else _IN_A_PART.odds_factor) * _odds(before)
            and expected.std() > others.std() / 2
            and filled.mean() > _LUMPIER * _largest_lump(known, len(target))
            and (errors[filled].mean() > _FILLED_ERROR * errors[~filled].mean() or (is_random and is_a_flood))
            # The rows of one day or one group may rightly share a label.
            and all(len(np.unique(blocks[filled])) >= _FILLED_BLOCKS for blocks in blockings(part.rows))
        ):
            return f"{percent(filled.mean())} of {part.name} have the label {figure(value)}, which was rare before"
    return None


def _largest_lump(known: np.ndarray, rows: int) -> float:
    """The largest share that a rare value has had in an earlier stretch of this many rows, as a season's price has."""
    _, codes, counts = np.unique(known, return_inverse=True, return_counts=True)
    is_rare = counts < _FILLED_SHARE * len(known)
    stretches = np.array_split(codes, np.clip(len(known) // rows, _FEWEST_STRETCHES, _MOST_STRETCHES))
    return max(np.bincount(stretch, is_rare[stretch]).max() / len(stretch) for stretch in stretches)


def _no_signal(part: _Part, earlier_model: str, noise: float) -> str | None:
    """Surely less than half the signal that was due, and no sign of any. A decayed champion keeps some."""
    if part.predictions is None:
        return None
    slope, error = measure_slope(part.rows, part.predictions, noise)
    # Labels that landed on the wrong rows keep no pattern by day or group, so each row counts alone.
    alone = replace(part.rows, times=None, groups=part.rows.queries)
    # A model that explains most of the labels' spread cannot lose all sign of it by decay.
    due = 0.9 if part.rows.task == "regression" and part.predictions.std() > _STRONG * noise else 0.5
    if slope + 3 * error < due and not follows_order(alone, part.predictions, 2.5):
        return f"on {part.name} {earlier_model} does no better than a constant"
    return None


def _jump(part: _Part, known: np.ndarray) -> str | None:
    if len(known) < LEAST_ROWS:
        return None
    if part.rows.classes:
        return _rate_jump(part, known)
    if labels := _size_jump(part, known) or _sign_jump(part, known):
        now, before = (figure(label, 3) for label in labels)
        return f"a typical label is {now} in {part.name}, against {before} before"
    return None


def _rate_jump(part: _Part, known: np.ndarray) -> str | None:
    target, classes = part.rows.target, part.rows.classes
    for label in range(classes) if classes > 2 else [1]:
        before, hits = float(np.mean(known == label)), int(np.sum(target == label))
        now = hits / len(target)
        if classes > 2 and abs(now - before) < _CLASS_SHARE_JUMP:
            continue
        # A jump that the champion foresaw comes from the features, not from the labels.
        expected = before
        if (predictions := part.predictions) is not None:
            expected = float(np.mean(predictions[:, label] if predictions.ndim == 2 else predictions))
        jumped = _beyond(_odds(now), _odds(before), _odds(expected), part.limits.odds_factor)
        nearer = min(before, expected) if now < before else max(before, expected)
        if jumped and _chance(hits, len(target), nearer, len(known)) < part.limits.chance:
            which = "one class is" if classes > 2 else "positives are"
            return f"{which} {percent(now)} of {part.name}, against {percent(before)} before"
    return None


def _size_jump(part: _Part, known: np.ndarray) -> tuple[float, float] | None:
    target, sizes = np.abs(part.rows.target), np.abs(known)
    if not sizes.any():
        return None
    before, now = _typical_size(sizes), _typical_size(target)
    expected = before
    if part.predictions is not None and part.rows.task == "regression":
        expected = _typical_size(np.abs(part.predictions))
    usual = np.quantile(sizes[sizes > 0], 0.5, method="lower")
    large = int(np.sum(target >= usual))
    chance = _chance(large, len(target), float(np.mean(sizes >= usual)), len(known))
    jumped = chance < part.limits.chance and _beyond(now, before, expected, part.limits.size_factor)
    return (now, before) if jumped else None


def _sign_jump(part: _Part, known: np.ndarray) -> tuple[float, float] | None:
    """Labels of the usual size, but far on the other side of 0."""
    before, now = float(np.median(known)), float(np.median(part.rows.target))
    expected = before if part.predictions is None else float(np.median(part.predictions))
    crossed = before * now < 0 and expected * now < 0
    return (now, before) if crossed and min(abs(before), abs(now)) > _SIGN_DEVIATIONS * known.std() else None


def _typical_size(sizes: np.ndarray) -> float:
    """A mean that a few huge values cannot move."""
    return float(sizes.clip(max=np.quantile(sizes[sizes > 0], 0.95)).mean()) if sizes.any() else 0.0


def _odds(rate: float) -> float:
    return rate / max(1 - rate, 1e-12)


def _beyond(now: float, before: float, expected: float, factor: float) -> bool:
    rose = now > factor * before and now > 2 * expected
    return rose or (now < before / factor and now < expected / 2)


def _chance(hits: int, rows: int, rate: float, measured_on: int) -> float:
    """The chance of so many or so few hits, given a rate that is itself an estimate."""
    doubt = 2 * np.sqrt((rate * (1 - rate) + 1 / measured_on) / measured_on)
    too_few = bdtr(hits, rows, max(rate - doubt, 0))
    too_many = bdtr(rows - hits, rows, max(1 - rate - doubt, 0))
    return float(min(too_few, too_many))
