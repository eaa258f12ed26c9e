"""The kernel's second half: from a block's answers to its leaves and scores."""

from typing import Any

import numpy as np

from regrow.score.kernel.answers import SCRATCH_BYTES, answer_questions
from regrow.score.kernel.masks import (
    BLOCK,
    MASK_BYTES,
    advance,
    aligned_bytes,
    cast,
    load,
    prefetch,
    repeat,
    start_of,
    store,
)
from regrow.score.kernel.permutes import add_permuted, most_permuted_leaves
from regrow.score.kernel.program import Program
from regrow.score.kernel.questions import Questions
from regrow.system.kernels import Kernel, helper

# Trees are added in batches, so that running totals stay in registers. A batch stays in the L1 cache.
_BATCH_TREES = 16
_BATCH_LEAVES = 1024
_FEW_ROWS = 128  # a batch adds only the rows that there are; a permutation adds a whole block
_BYTE_LEAVES = 256  # up to here, one byte names a leaf

# Every other bit, pair of bits and four bits of a word.
_BITS, _PAIRS, _NIBBLES = 0x5555555555555555, 0x3333333333333333, 0x0F0F0F0F0F0F0F0F

# A thread's work area, in bytes. The fences come last but for the answers.
_SCRATCH = 0
_TOTALS = _SCRATCH + SCRATCH_BYTES
_FIRST_SLOTS = _TOTALS + 8 * BLOCK
_CODES = _FIRST_SLOTS + 8 * _BATCH_TREES
_FENCES = _CODES + _BATCH_TREES * BLOCK


def work_area(questions: Questions, program: Program) -> np.ndarray:
    return aligned_bytes(_FENCES + (program.most_leaves + 1 + questions.masks) * MASK_BYTES)


@Kernel
def score_blocks(
    matrix: np.ndarray, questions: Questions, program: Program, trees: int, work: np.ndarray, out: np.ndarray
) -> None:
    """Each row's leaves are added one by one in LightGBM's order, which makes the sums equal to the bit."""
    area = start_of(work)
    totals = cast(advance(area, _TOTALS), np.float64)
    first_slots = cast(advance(area, _FIRST_SLOTS), np.int64)
    codes, fences = advance(area, _CODES), advance(area, _FENCES)
    answers = advance(fences, (program.most_leaves + 1) * MASK_BYTES)
    values, outputs = start_of(program.values), out.shape[1]
    for start in range(0, len(matrix), BLOCK):
        count = min(BLOCK, len(matrix) - start)
        answer_questions(matrix, start, count, questions, answers, area)
        for output in range(outputs):
            for row in range(BLOCK):
                totals[row] = 0.0
            position = output
            while position < trees:
                batch = leaves = np.int64(0)
                while position < trees and batch < _BATCH_TREES and leaves < _BATCH_LEAVES:
                    tree = program.trees[position]
                    is_permuted = tree.leaves <= most_permuted_leaves() and count > _FEW_ROWS
                    if batch and (is_permuted or tree.leaves > _BYTE_LEAVES):
                        break
                    if tree.leaves > _BYTE_LEAVES:
                        for slot in range(0, tree.leaves, 8):
                            prefetch(advance(values, tree.first_slot + slot))
                    _find_leaves(
                        tree, start_of(program.steps), answers, fences, advance(codes, batch * BLOCK)
                    )
                    position += outputs
                    if is_permuted:
                        add_permuted(advance(values, tree.first_slot), tree.leaves, codes, totals)
                    elif tree.leaves > _BYTE_LEAVES:
                        _add_large(advance(values, tree.first_slot), tree.leaves, codes, totals)
                    else:
                        first_slots[batch] = tree.first_slot
                        batch += 1
                        leaves += tree.leaves
                if batch:
                    _add_batch(values, first_slots, batch, codes, count, totals)
            for row in range(count):
                out[np.uint64(start + row), output] = totals[_offset(row)]


@Kernel
def leaves_of_blocks(
    matrix: np.ndarray, questions: Questions, program: Program, trees: int, work: np.ndarray, out: np.ndarray
) -> None:
    area = start_of(work)
    codes, fences = advance(area, _CODES), advance(area, _FENCES)
    answers = advance(fences, (program.most_leaves + 1) * MASK_BYTES)
    for start in range(0, len(matrix), BLOCK):
        count = min(BLOCK, len(matrix) - start)
        answer_questions(matrix, start, count, questions, answers, area)
        for position in range(trees):
            tree = program.trees[position]
            _find_leaves(tree, start_of(program.steps), answers, fences, codes)
            for row in range(count):
                slot = tree.first_slot + _code(codes, _offset(row), tree.leaves)
                out[start + row, position] = program.indexes[slot]


@helper
def _find_leaves(tree: Any, steps: Any, answers: Any, fences: Any, codes: Any) -> None:
    """Write the Gray code of each row's leaf: a block of low bytes, then of higher bytes if there are any."""
    end = tree.leaves * MASK_BYTES
    store(fences, 0, repeat(-1))
    store(fences, end, repeat(0))
    step = advance(steps, 4 * tree.first_step)
    for _ in range(tree.leaves - 1):
        store(fences, step[3], load(fences, step[2]) | (load(fences, step[1]) & load(answers, step[0])))
        step = advance(step, 4)

    first = np.int64(MASK_BYTES)
    while True:
        b0, b1 = _swap(_gray_bit(fences, first, end), _gray_bit(fences, first << 1, end), 1, _BITS)
        b2, b3 = _swap(_gray_bit(fences, first << 2, end), _gray_bit(fences, first << 3, end), 1, _BITS)
        b4, b5 = _swap(_gray_bit(fences, first << 4, end), _gray_bit(fences, first << 5, end), 1, _BITS)
        b6, b7 = _swap(_gray_bit(fences, first << 6, end), _gray_bit(fences, first << 7, end), 1, _BITS)
        b0, b2 = _swap(b0, b2, 2, _PAIRS)
        b1, b3 = _swap(b1, b3, 2, _PAIRS)
        b4, b6 = _swap(b4, b6, 2, _PAIRS)
        b5, b7 = _swap(b5, b7, 2, _PAIRS)
        _store_pair(codes, _swap(b0, b4, 4, _NIBBLES))
        _store_pair(advance(codes, MASK_BYTES), _swap(b1, b5, 4, _NIBBLES))
        _store_pair(advance(codes, 2 * MASK_BYTES), _swap(b2, b6, 4, _NIBBLES))
        _store_pair(advance(codes, 3 * MASK_BYTES), _swap(b3, b7, 4, _NIBBLES))
        first <<= 8
        if first >= end:
            return
        codes = advance(codes, BLOCK)


@helper
def _gray_bit(fences: Any, first: int, end: int) -> Any:
    """Bit `b` of a Gray code flips at the odd multiples of 2**b: it is the parity of those fences passed."""
    rows, fence = repeat(0), first
    while fence < end:
        rows = rows ^ load(fences, fence)
        fence += 2 * first
    return rows


@helper
def _swap(a: Any, b: Any, distance: int, pattern: int) -> tuple[Any, Any]:
    """One exchange of an 8 x 8 transposition of bits. Twelve turn eight masks into a byte for each row."""
    moved = ((a >> repeat(distance)) ^ b) & repeat(pattern)
    return a ^ (moved << repeat(distance)), b ^ moved


@helper
def _store_pair(codes: Any, pair: tuple[Any, Any]) -> None:
    store(codes, 0, pair[0])
    store(codes, 4 * MASK_BYTES, pair[1])


@helper
def _offset(row: int) -> int:
    """The transposition leaves row `8 * i + j` in byte `i` of mask `j`. Totals are kept in that order too."""
    return (row & 7) * MASK_BYTES + (row >> 3)


@helper
def _code(codes: Any, offset: int, leaves: int) -> np.int64:
    code = np.int64(codes[offset])
    if leaves > 1 << 8:
        code |= np.int64(codes[BLOCK + offset]) << 8
    if leaves > 1 << 16:
        code |= np.int64(codes[2 * BLOCK + offset]) << 16
    return code


@helper
def _add_large(values: Any, leaves: int, codes: Any, totals: Any) -> None:
    if leaves > 1 << 16:
        for offset in range(BLOCK):
            totals[offset] += values[_code(codes, offset, leaves)]
        return
    for offset in range(0, BLOCK, 8):
        low = cast(advance(codes, offset), np.int64)[0]
        high = cast(advance(codes, BLOCK + offset), np.int64)[0]
        for row in range(8):
            totals[offset + row] += values[(low >> 8 * row & 255) | (high >> 8 * row & 255) << 8]


@helper
def _add_batch(values: Any, first_slots: Any, batch: int, codes: Any, count: int, totals: Any) -> None:
    """Eight rows at a time, to hide the latency of addition."""
    for group in range(8 * ((count + 63) >> 6)):
        offset = (group & 7) * MASK_BYTES + (group & -8)
        t = advance(totals, offset)
        t0, t1, t2, t3, t4, t5, t6, t7 = t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7]
        for tree in range(batch):
            leaves = advance(values, first_slots[tree])
            word = cast(advance(codes, tree * BLOCK + offset), np.int64)[0]  # loads are the bottleneck
            t0 += leaves[word & 255]
            t1 += leaves[word >> 8 & 255]
            t2 += leaves[word >> 16 & 255]
            t3 += leaves[word >> 24 & 255]
            t4 += leaves[word >> 32 & 255]
            t5 += leaves[word >> 40 & 255]
            t6 += leaves[word >> 48 & 255]
            t7 += leaves[word >> 56 & 255]
        t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7] = t0, t1, t2, t3, t4, t5, t6, t7
