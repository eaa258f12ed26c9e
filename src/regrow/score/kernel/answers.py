"""The kernel's first half: from a block of rows to one mask for each question."""

from typing import Any

import numpy as np

from regrow.score.kernel.masks import (
    BLOCK,
    MASK_BYTES,
    WORDS,
    advance,
    cast,
    exceeding,
    load,
    prefetch,
    repeat,
    start_of,
    store,
)
from regrow.score.kernel.questions import EVERY_ROW, MOST_COMPARED, Questions
from regrow.score.text import ZERO
from regrow.system.kernels import helper

# Columns are copied out of the matrix a cache line's worth at a time. Padding keeps them in different sets.
_COLUMNS = 8
_COLUMN_STRIDE = BLOCK + 8
SCRATCH_BYTES = _COLUMNS * _COLUMN_STRIDE * 8 + BLOCK * 4


@helper
def answer_questions(
    matrix: np.ndarray, start: int, count: int, questions: Questions, answers: Any, scratch: Any
) -> None:
    """The bits of rows past `count` are arbitrary. Such rows still reach a leaf, and are never read."""
    columns = cast(scratch, np.float64)
    passed = cast(advance(columns, _COLUMNS * _COLUMN_STRIDE), np.uint32)
    store(answers, EVERY_ROW, repeat(-1))
    for position in range(len(questions.features)):
        if position % _COLUMNS == 0:
            _copy_columns(matrix, start, count, questions.features, position, columns)
        feature, column = questions.features[position], advance(columns, position % _COLUMNS * _COLUMN_STRIDE)
        for row in range(count, (count + 31) & -32):
            column[row] = 0.0
        if feature.zero_is_missing:
            for row in range(count):
                column[row] = np.nan if abs(column[row]) <= ZERO else column[row]
        cuts = advance(start_of(questions.cuts), feature.first_padded)
        masks = advance(answers, feature.first_cut * MASK_BYTES)
        if feature.cuts <= MOST_COMPARED:
            _compare(column, count, cuts, feature.cuts, masks)
        else:
            _rank(
                column, count, cuts, feature, advance(start_of(questions.cells), feature.first_cell), passed
            )
            _mark(passed, count, feature.cuts, masks)
    _combine(questions, answers)


@helper
def _copy_columns(
    matrix: np.ndarray, start: int, count: int, features: np.ndarray, first: int, out: Any
) -> None:
    down, across = matrix.strides[0] >> 3, matrix.strides[1] >> 3
    row = advance(start_of(matrix), start * down)
    c0, c1 = _column(features, first) * across, _column(features, first + 1) * across
    c2, c3 = _column(features, first + 2) * across, _column(features, first + 3) * across
    c4, c5 = _column(features, first + 4) * across, _column(features, first + 5) * across
    c6, c7 = _column(features, first + 6) * across, _column(features, first + 7) * across
    for _ in range(count):
        prefetch(advance(row, 24 * down + c7))
        out[0], out[_COLUMN_STRIDE] = row[c0], row[c1]
        out[2 * _COLUMN_STRIDE], out[3 * _COLUMN_STRIDE] = row[c2], row[c3]
        out[4 * _COLUMN_STRIDE], out[5 * _COLUMN_STRIDE] = row[c4], row[c5]
        out[6 * _COLUMN_STRIDE], out[7 * _COLUMN_STRIDE] = row[c6], row[c7]
        row, out = advance(row, down), advance(out, 1)


@helper
def _column(features: np.ndarray, position: int) -> int:
    return features[min(position, len(features) - 1)].column


@helper
def _compare(column: Any, count: int, cuts: Any, cut_count: int, masks: Any) -> None:
    parts = cast(masks, np.uint32)
    for part in range((count + 31) >> 5):
        for cut in range(cut_count):
            parts[cut * (BLOCK // 32) + part] = exceeding(advance(column, 32 * part), cuts[cut])


@helper
def _rank(column: Any, count: int, cuts: Any, feature: Any, grid: Any, passed: Any) -> None:
    """How many cuts each value passes. Every loop is over rows, so no row waits for its own last step."""
    bias, low, high = np.float32(feature.bias), np.int32(feature.low), np.int32(feature.high)
    shift = np.int32(feature.shift & 31)
    for row in range(count):
        value = np.float32(column[row])
        key = np.int32(np.float32(abs(value) + bias).view(np.int32) - np.float32(bias).view(np.int32))
        key = min(max(np.int32(-key) if value < 0 else key, low), high)
        cell = np.int32(key >> shift) if value == value else np.int32((high >> shift) + 1)
        passed[row] = cell - (low >> shift)
    step = feature.step
    ahead = advance(cuts, step - 1)
    for row in range(count):
        first = grid[passed[row]]
        passed[row] = first + (step & -np.int64(ahead[first] < column[row]))
    while step > 1:
        step >>= 1
        ahead = advance(cuts, step - 1)
        for row in range(count):
            passed[row] += step & -np.int64(ahead[passed[row]] < column[row])


@helper
def _mark(passed: Any, count: int, cuts: int, masks: Any) -> None:
    """Mark each row in the mask of the last cut that it passes, then add each mask to the one before it."""
    for cut in range(cuts):
        store(masks, cut * MASK_BYTES, repeat(0))
    # Rows that pass no cut land in the mask before this feature's, which is put back afterwards.
    before = load(masks, -MASK_BYTES)
    words = cast(advance(masks, -MASK_BYTES), np.int64)
    if count == BLOCK:
        for bit in range(64):
            for word in range(WORDS):  # neighbours in this loop never wait for each other's stores
                words[np.int64(passed[64 * word + bit]) * WORDS + word] |= 1 << bit
    else:
        for row in range(count):
            words[np.int64(passed[row]) * WORDS + (row >> 6)] |= 1 << (row & 63)
    store(masks, -MASK_BYTES, before)

    rows = repeat(0)
    for cut in range(cuts - 1, -1, -1):
        rows = rows | load(masks, cut * MASK_BYTES)
        store(masks, cut * MASK_BYTES, rows)


@helper
def _combine(questions: Questions, answers: Any) -> None:
    terms = start_of(questions.terms)
    target = questions.first_combination * MASK_BYTES
    for group in range(len(questions.groups)):
        length = questions.groups[group, 1]
        for _ in range(questions.groups[group, 0]):
            rows = repeat(0)
            for term in range(length):
                rows = rows ^ load(answers, terms[term])
            store(answers, target, rows)
            terms = advance(terms, length)
            target += MASK_BYTES
