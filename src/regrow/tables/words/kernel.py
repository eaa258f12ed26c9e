"""Hashes the n-grams of UTF-8 texts. Models store these hashes, so the rule must never change.

export/c/ngrams.c has the same rule, and docs/export.md describes it.
"""

import numpy as np

from regrow.system.kernels import BYTES, Kernel, helper
from regrow.tables.words.letters import BUCKET_BITS, LONGEST, OF_WORDS, SKIPPED, SPACE

_PRIME, _MIXER, _MASK = 16_777_619, 0x2C1B3C6D, 0xFFFFFFFF
_WORD, _PAIR, _WHOLE, _GRAM = 0x811C9DC5, 2, 3, 4


@helper
def _step(state: int, value: int) -> int:
    return ((state ^ value) * _PRIME) & _MASK


@helper
def _bucket(state: int) -> int:
    return (((state ^ state >> 15) * _MIXER) & _MASK) >> (33 - BUCKET_BITS)


@helper
def _is_unspaced(letter: int) -> bool:
    """Thai, Lao, Tibetan, Burmese and Khmer, and all from the symbols on, with Chinese, Japanese and Korean."""
    return 0xE00 <= letter < 0x10A0 or 0x1780 <= letter < 0x1800 or letter >= 0x2070


def _hash_texts(
    data: np.ndarray, offsets: np.ndarray, folded: np.ndarray, buckets: np.ndarray, ends: np.ndarray
) -> None:
    count = 0
    for row in range(len(offsets) - 1):
        at, end, read = offsets[row], offsets[row + 1], 0
        word, earlier_word, whole = _WORD, 0, _WHOLE
        last, one, two, three = SPACE, _step(_GRAM, SPACE), 0, 0
        is_over = False
        while not is_over:
            letter, is_over = SPACE, at >= end or read >= LONGEST
            if not is_over:
                letter = int(np.int64(data[at]))
                more = (letter >= 0xC0) + (letter >= 0xE0) + (letter >= 0xF0)
                letter &= 0x3F >> more if more else 0x7F
                for place in range(at + 1, min(at + 1 + more, end)):
                    letter = letter << 6 | data[place] & 0x3F
                at += 1 + more
                letter = folded[letter] if letter < len(folded) else letter
                read += letter != SKIPPED
            if letter == SKIPPED or letter == last == SPACE:
                continue
            # The hashes of the last one to four letters; 0 until there are so many.
            four = _step(three, letter) if three else 0
            three = _step(two, letter) if two else 0
            two, one = _step(one, letter), _step(_GRAM, letter)
            if _is_unspaced(letter):
                buckets[count], buckets[count + 1] = _bucket(one), _bucket(two)
                count, four = count + 2, 0
            for gram in (three, four):
                if gram:
                    buckets[count] = _bucket(gram)
                    count += 1
            last, whole = letter, _step(whole, letter)
            if letter != SPACE:
                word = _step(word, letter)
                continue
            buckets[count] = OF_WORDS + _bucket(word)
            count += 1
            if earlier_word:
                buckets[count] = OF_WORDS + _bucket(_step(_step(_PAIR, earlier_word), word))
                count += 1
            word, earlier_word = _WORD, word
        buckets[count] = OF_WORDS + _bucket(whole)
        count += 1
        ends[row + 1] = count


hash_texts = Kernel(_hash_texts, BYTES)
