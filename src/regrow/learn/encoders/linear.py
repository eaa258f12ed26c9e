"""Fitting the linear model behind a score feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from regrow.checks.values import finite
from regrow.datasets.dataset import Dataset
from regrow.evaluate.signals import centred
from regrow.learn.encoders.solver import solve
from regrow.sampling import sample_rows
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Plain
from regrow.tables.schema.linear import LinearModel, Term
from regrow.tables.words.detection import has_serial_numbers
from regrow.tables.words.letters import BUCKET_BITS, OF_WORDS
from regrow.tables.words.ngrams import Texts, ngrams_by_slice

LINEAR_FOLDS = 7

_MOST_NGRAMS, _MOST_WEIGHTS, _MOST_SCORES, _MOST_CELLS = 20_000_000, 250_000, 300_000, 4_000_000
_NGRAMS_PER_BYTE, _FEWEST_ROWS = 2.5, 2
# How freely each kind of weight may grow. Rare n-grams and whole words say more.
_RARITY_POWER, _WORD_SCALE, _CATEGORY_SCALE, _NUMBER_SCALE = 1.5, 3, 0.7, 0.4
_KNOTS = np.linspace(0.002, 0.998, 9)
_WIDE_SPREAD, _OUTLIERS = 0.4, 0.002


@dataclass(frozen=True)
class LinearFit:
    model: LinearModel
    out_of_fold: np.ndarray
    targets: np.ndarray
    """What the scores estimate, for each row and output: 0 or 1 for a class, whose scores are log odds."""


@dataclass(frozen=True)
class _Design:
    """One part's columns: `rows @ cells`. `to_slots` turns their weights into those of the term."""

    rows: sparse.csr_array
    cells: sparse.csr_array
    to_slots: sparse.csr_array
    knots: tuple[float, ...] = ()
    buckets: bytes = b""


def fit_linear(parts: tuple[Plain, ...], encoder: Encoder, dataset: Dataset, folds: np.ndarray) -> LinearFit:
    """A large table is sampled. The other rows are then scored by the model, which has not seen them."""
    targets = _targets(dataset)
    outputs, taken = targets.shape[1], sample_rows(len(dataset), _affordable_rows(parts, dataset, targets))
    rows = dataset.take(taken) if len(taken) < len(dataset) else dataset
    values = [encoder.read(part, rows.columns) for part in parts]
    designs = [_design(part, cells, outputs) for part, cells in zip(parts, values, strict=True)]
    solution = solve(
        sparse.hstack([design.rows for design in designs], "csr"),
        _diagonal([design.cells for design in designs]),
        targets[taken],
        rows.row_weights / (rows.row_weights.mean() or 1),
        folds[taken],
        are_classes=bool(dataset.classes),
    )
    ends = np.cumsum([design.cells.shape[1] for design in designs])[:-1]
    terms, intercepts = [], solution.intercepts.astype(float)
    for design, weights in zip(designs, np.split(solution.weights, ends), strict=True):
        added, slots = design.rows @ (design.cells @ weights), design.to_slots @ weights
        if not design.buckets:  # An explanation needs each term's distance from its mean.
            slots, intercepts = slots - added.mean(0), intercepts + added.mean(0)
        terms.append(
            Term(slots.astype("<f4").tobytes(), float(added.std(0).mean()), design.knots, design.buckets)
        )
    model, scores = LinearModel(parts, tuple(terms), tuple(intercepts.tolist())), solution.out_of_fold
    if len(taken) < len(dataset):
        scores = encoder.scores(model, dataset.columns).astype(np.float32)
        scores[taken] = solution.out_of_fold
    return LinearFit(model, scores, targets)


def _targets(dataset: Dataset) -> np.ndarray:
    target = dataset.target[:, None]
    if dataset.classes:
        return target == (np.arange(dataset.classes) if dataset.task == "multiclass" else 1)
    if dataset.queries is not None:
        target = centred(target, dataset)
    elif target.min() > 0 and target.std() > _WIDE_SPREAD * target.mean():
        target = np.log(target)
    low, high = np.quantile(target, [_OUTLIERS, 1 - _OUTLIERS])
    target = target.clip(low, high) if low < high else target
    return (target - target.mean()) / (target.std() or 1)


def _affordable_rows(parts: Sequence[Plain], dataset: Dataset, targets: np.ndarray) -> int:
    size = sum(dataset.columns[part.column].nbytes for part in parts if part.reading == "words")
    by_text = _MOST_NGRAMS * len(dataset) / (_NGRAMS_PER_BYTE * size + 1)
    return int(max(min(by_text, _MOST_SCORES / targets.shape[1], _MOST_CELLS / len(parts)), 100))


def _design(part: Plain, values: Any, outputs: int) -> _Design:
    if isinstance(values, Texts):
        return _of_words(values, int(_MOST_WEIGHTS / outputs**0.5))
    if part.reading != "category":
        return _of_number(values)
    levels = int(np.nanmax(values, initial=-1)) + 1
    scale = _scaling(np.full(levels + 1, _CATEGORY_SCALE))
    return _Design(_one_hot(np.fmin(values, levels), levels + 1), scale, scale)


def _of_words(texts: Texts, most: int) -> _Design:
    """An n-gram of a single row is left out: it could only be learned by heart."""
    slices = list(ngrams_by_slice(texts.distinct))
    buckets = np.concatenate([own for own, _ in slices])
    sizes = np.concatenate([np.diff(ends) for _, ends in slices])
    repeats = np.bincount(texts.indices, minlength=len(sizes))
    counts = np.bincount(buckets, np.repeat(repeats, sizes), 2**BUCKET_BITS)
    kept = np.flatnonzero(counts >= _FEWEST_ROWS)
    if has_serial_numbers(pa.chunked_array([texts.distinct])):  # Ids are never learned from.
        without_digits = pc.replace_substring_regex(texts.distinct, r"\d", "\ufffd")
        kept = kept[np.isin(kept, np.concatenate([own for own, _ in ngrams_by_slice(without_digits)]))]
    kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:most]]) if len(kept) > most else kept
    kept = kept if len(kept) else buckets[:1]
    scales = np.log1p(len(texts.indices) / counts[kept]) ** _RARITY_POWER * np.where(
        kept >= OF_WORDS, _WORD_SCALE, 1
    )
    stored = kept.astype("<i4").tobytes()
    slots = Term(b"", 0, buckets=stored).slot_of[buckets]
    amounts = np.append(scales, 0).astype(np.float32)[slots] * np.repeat(sizes**-0.5, sizes).astype(
        np.float32
    )
    unit = np.float32(np.sqrt(len(sizes) / np.square(amounts).sum(dtype=float)))
    starts = np.r_[0, sizes.cumsum()].astype(np.int32)
    cells = sparse.csr_array((amounts * unit, slots, starts), (len(sizes), len(kept) + 1))
    cells.eliminate_zeros()
    return _Design(
        _one_hot(texts.indices, len(sizes)), cells, _scaling(np.append(scales, 0) * unit), buckets=stored
    )


def _of_number(values: np.ndarray) -> _Design:
    """Each weight is the rise from one knot to the next, so that small weights make a smooth curve."""
    known = finite(values)
    knots = np.unique(np.quantile(known, _KNOTS, method="nearest")) if len(known) else np.zeros(1)
    size, is_missing = len(knots), np.isnan(values)
    place = np.where(is_missing, size, np.interp(values, knots, np.arange(size)))
    below = place.astype(np.int32)
    shares = np.c_[1 + below - place, place - below].astype(np.float32)
    slots, starts = np.c_[below, np.minimum(below + 1, size)], np.arange(len(values) + 1, dtype=np.int32) * 2
    rows = sparse.csr_array((shares.ravel(), slots.ravel(), starts), (len(values), size + 1))
    ramps = np.tri(size + 1, k=-1)[:, :size]
    ramps[-1] = np.r_[ramps[size // 2, :-1], 1]  # A missing value starts as the median.
    cells = sparse.csr_array(ramps * _NUMBER_SCALE, dtype=np.float32)
    return _Design(rows, cells, cells, tuple(knots.tolist()))


def _one_hot(indices: np.ndarray, size: int) -> sparse.csr_array:
    starts = np.arange(len(indices) + 1, dtype=np.int32)
    return sparse.csr_array(
        (np.ones(len(indices), np.float32), indices.astype(np.int32), starts), (len(indices), size)
    )


def _scaling(factors: np.ndarray) -> sparse.csr_array:
    return sparse.diags_array(factors.astype(np.float32), format="csr")


def _diagonal(blocks: Sequence[sparse.csr_array]) -> sparse.csr_array:
    return blocks[0] if len(blocks) == 1 else sparse.block_diag(blocks, "csr")
