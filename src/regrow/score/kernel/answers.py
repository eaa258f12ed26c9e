"""The kernel's first half: from a block of rows to one mask for each question."""

from typing import Any

import numpy as np

from regrow.score.kernel.compiled import helper
from regrow.score.kernel.masks import (
    BLOCK,
    MASK_BYTES,
    WORDS,
    advance,
    cast,
    exceeding,
    load,
    repeat,
    start_of,
    store,
)
from regrow.score.kernel.questions import EVERY_ROW, MOST_COMPARED, Questions
from regrow.score.text import ZERO

# One column of a block as float64, then its cells as int32.
SCRATCH_BYTES = BLOCK * 12


@helper
def answer_questions(
    matrix: np.ndarray, start: int, count: int, questions: Questions, answers: Any, scratch: Any
) -> None:
    """The bits of rows past `count` are arbitrary. Such rows still reach a leaf, and are never read."""
    column = cast(scratch, np.float64)
    for row in range(BLOCK):
        column[row] = 0.0
    store(answers, EVERY_ROW, repeat(-1))
    for position in range(len(questions.features)):
        feature = questions.features[position]
        for row in range(count):
            column[row] = matrix[np.uint64(start + row), np.uint64(feature.column)]
        if feature.zero_is_missing:
            for row in range(count):
                column[row] = np.nan if abs(column[row]) <= ZERO else column[row]
        cuts = advance(start_of(questions.cuts), feature.first_padded)
        masks = advance(answers, feature.first_cut * MASK_BYTES)
        if feature.cuts <= MOST_COMPARED:
            _compare(column, count, cuts, feature.cuts, masks)
        else:
            _look_up(
                column, count, cuts, feature, advance(start_of(questions.cells), feature.first_cell), masks
            )
    _combine(questions, answers)


@helper
def _compare(column: Any, count: int, cuts: Any, cut_count: int, masks: Any) -> None:
    parts = cast(masks, np.uint32)
    for part in range((count + 31) >> 5):
        for cut in range(cut_count):
            parts[cut * (BLOCK // 32) + part] = exceeding(advance(column, 32 * part), cuts[cut])


@helper
def _look_up(column: Any, count: int, cuts: Any, feature: Any, grid: Any, masks: Any) -> None:
    """Mark each row in the mask of the last cut that it passes, then add each mask to the one before it."""
    low, scale, last, first_step = feature.low, feature.scale, feature.cells - 2.0, feature.step
    cells = cast(advance(column, BLOCK), np.int32)
    for row in range(BLOCK):
        place = (column[row] - low) * scale
        place = 0.0 if place < 0.0 else place
        place = last if place > last else place
        cells[row] = np.int32(place if place == place else last + 1.0)
    for cut in range(feature.cuts):
        store(masks, cut * MASK_BYTES, repeat(0))

    # Rows that pass no cut land in the mask before this feature's, which is put back afterwards.
    before = load(masks, -MASK_BYTES)
    words = cast(advance(masks, -MASK_BYTES), np.int64)
    for bit in range(64):
        for word in range(WORDS):  # neighbours in this loop never wait for each other's stores
            value = column[64 * word + bit]
            passed = np.int64(grid[cells[64 * word + bit]])
            step = first_step
            while step:
                passed += step * (cuts[passed + step - 1] < value)
                step >>= 1
            words[passed * WORDS + word] |= 1 << bit
    store(masks, -MASK_BYTES, before)

    rows = repeat(0)
    for cut in range(feature.cuts - 1, -1, -1):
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
