"""Tells broken labels from drift. A challenger that learned broken labels would win on them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr

from regrow.checks.figures import figure, percent
from regrow.learn.examples import Examples
from regrow.learn.signal import measure_signal

_CHANCE = 1e-4
_SURE = 4  # standard errors
_LEAST_ROWS = 20
# How many times larger or smaller is a jump. Seasons move rates by less; one stormy week may not.
_ODDS_JUMP = 4
_SIZE_JUMP = 3
_JUMP_IN_A_PART = 8
_CLASS_SHARE_JUMP = 0.15  # among many classes, small ones come and go


@dataclass(frozen=True)
class LabelHistory:
    known: Examples
    """What the champion learned from. Only the labels are read; it may be empty."""
    fresh: Examples
    """All fair rows; without times, in the order of their arrival."""
    champion_on_fresh: np.ndarray


@dataclass(frozen=True)
class _Part:
    name: str
    rows: Examples
    predictions: np.ndarray


def label_fault(
    history: LabelHistory, champion: str, holdout: Examples, champion_on_holdout: np.ndarray
) -> str | None:
    """A clause that says what looks wrong with the new labels, or None."""
    known, fresh = history.known.target, _labels_only(history.fresh)
    if len(fresh) < _LEAST_ROWS:
        return None
    noise = _noise(known if len(known) else fresh.target, fresh.classes)
    whole = _Part(f"the {len(fresh):,} new rows", fresh, history.champion_on_fresh)
    latest = _Part(f"the {len(holdout):,} held-out rows", holdout, champion_on_holdout)
    if fault := _reversal(whole, champion, noise) or _jump(whole, known):
        return fault
    # Fair rows pile up, so one bad batch may hide among good ones.
    for part in _parts(whole):
        fault = _reversal(part, champion, noise)
        if not fault and _moves_the_whole(part.rows, fresh, known):
            fault = _jump(part, known, _JUMP_IN_A_PART)
        if fault:
            return fault
    return _no_signal(whole, champion, noise) or _no_signal(latest, champion, noise)


def _labels_only(examples: Examples) -> Examples:
    """Cheap to take rows from."""
    return replace(examples, columns=examples.columns.select([]))


def _noise(target: np.ndarray, classes: int) -> float:
    if classes > 2:
        shares = np.bincount(target.astype(int), minlength=classes) / len(target)
        return float(np.sqrt(np.mean(shares * (1 - shares))))
    return float(target.std())


def _parts(whole: _Part) -> Iterator[_Part]:
    """Halves, quarters and eighths of the rows, in order of time or else of arrival."""
    total = len(whole.rows)
    order = np.arange(total) if whole.rows.times is None else np.argsort(whole.rows.times, kind="stable")
    for pieces in (2, 4, 8):
        size = total // pieces
        for start in range(0, size * pieces, size) if size >= _LEAST_ROWS else ():
            rows = order[start : start + size]
            name = f"new rows {start + 1:,} to {start + size:,} of {total:,}"
            yield _Part(name, whole.rows.take(rows), whole.predictions[rows])


def _moves_the_whole(part: Examples, whole: Examples, known: np.ndarray) -> bool:
    """False where other rows make up for an odd part, as they do in a file that is sorted by its label."""

    def level(target: np.ndarray) -> np.ndarray:
        if whole.classes:
            return np.bincount(target.astype(int), minlength=whole.classes) / len(target)
        return np.abs(target).mean(keepdims=True)

    if len(known) == 0:
        return False
    usual = level(known)
    moved = level(part.target) - usual
    at = np.abs(moved).argmax()
    by_part, in_all = moved[at] * len(part) / len(whole), (level(whole.target) - usual)[at]
    return bool(in_all * by_part > 0.5 * by_part**2)


def _reversal(part: _Part, champion: str, noise: float) -> str | None:
    signal = measure_signal(part.rows, part.predictions, noise)
    if signal.slope < min(-0.25, -_SURE * signal.error):
        return f"in {part.name} the labels run against {champion}'s predictions, as if flipped"
    return None


def _no_signal(part: _Part, champion: str, noise: float) -> str | None:
    """Surely less than half the signal that was due, and no sign of any. A decayed champion keeps some."""
    signal = measure_signal(part.rows, part.predictions, noise)
    if signal.slope + 3 * signal.error < 0.5 and signal.slope < 3 * signal.error:
        return f"on {part.name} {champion} does no better than a constant"
    return None


def _jump(part: _Part, known: np.ndarray, factor: float | None = None) -> str | None:
    if len(known) < _LEAST_ROWS:
        return None
    if part.rows.classes:
        return _rate_jump(part, known, factor or _ODDS_JUMP)
    return _size_jump(part, known, factor or _SIZE_JUMP)


def _rate_jump(part: _Part, known: np.ndarray, factor: float) -> str | None:
    target, classes = part.rows.target, part.rows.classes
    for label in range(classes) if classes > 2 else [1]:
        before, hits = float(np.mean(known == label)), int(np.sum(target == label))
        now = hits / len(target)
        if classes > 2 and abs(now - before) < _CLASS_SHARE_JUMP:
            continue
        # A jump that the champion foresaw comes from the features, not from the labels.
        foreseen = float(
            np.mean(part.predictions[:, label] if part.predictions.ndim == 2 else part.predictions)
        )
        jumped = _beyond(_odds(now), _odds(before), _odds(foreseen), factor)
        if jumped and _unlikely(hits, len(target), before, len(known)):
            which = "one class is" if classes > 2 else "positives are"
            return f"{which} {percent(now)} of {part.name}, against {percent(before)} before"
    return None


def _size_jump(part: _Part, known: np.ndarray, factor: float) -> str | None:
    target, sizes = np.abs(part.rows.target), np.abs(known)
    if not sizes.any():
        return None
    before, now = _typical_size(sizes), _typical_size(target)
    foreseen = _typical_size(np.abs(part.predictions)) if part.rows.task == "regression" else before
    usual = np.quantile(sizes[sizes > 0], 0.5, method="lower")
    large = int(np.sum(target >= usual))
    if _beyond(now, before, foreseen, factor) and _unlikely(
        large, len(target), np.mean(sizes >= usual), len(known)
    ):
        return f"the target's typical size is {figure(now, 3)} in {part.name}, against {figure(before, 3)} before"
    return None


def _typical_size(sizes: np.ndarray) -> float:
    """A mean that a few huge values cannot move."""
    return float(sizes.clip(max=np.quantile(sizes[sizes > 0], 0.95)).mean()) if sizes.any() else 0.0


def _odds(rate: float) -> float:
    return rate / max(1 - rate, 1e-12)


def _beyond(now: float, before: float, foreseen: float, factor: float) -> bool:
    rose = now > factor * before and now > 2 * foreseen
    return rose or (now < before / factor and now < foreseen / 2)


def _unlikely(hits: int, rows: int, rate: float, measured_on: int) -> bool:
    """Whether so many or so few hits are beyond chance, given a rate that is itself an estimate."""
    doubt = 2 * np.sqrt((rate * (1 - rate) + 1 / measured_on) / measured_on)
    too_few = bdtr(hits, rows, max(rate - doubt, 0))
    too_many = bdtr(rows - hits, rows, max(1 - rate - doubt, 0))
    return bool(min(too_few, too_many) < _CHANCE)
