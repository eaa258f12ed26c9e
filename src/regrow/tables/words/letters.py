"""Which characters are letters, and which count as the same one. Stored models depend on it."""

from functools import cache
from unicodedata import ucd_3_2_0 as unicode  # frozen, where Python's own tables follow each new release

import numpy as np

BUCKET_BITS = 21
OF_WORDS = 2 ** (BUCKET_BITS - 1)
"""The buckets from this one on hold words, and those before it runs of letters."""
LONGEST = 5000
"""Only so many characters of a cell are read."""
SKIPPED, SPACE = 0, 32

_TABLE_SIZE, _ACCENTS = 0x3040, range(0x300, 0x370)


@cache
def folded_letters() -> np.ndarray:
    """What each character is read as: in lower case and without its accent. Those beyond the table stay."""
    return np.array([_folded(chr(point)) for point in range(_TABLE_SIZE)], np.int32)


def _folded(character: str) -> int:
    kind, parts = unicode.category(character), unicode.normalize("NFD", character)
    if ord(character) in _ACCENTS or kind == "Cf" or character == "\N{SOFT HYPHEN}":
        return SKIPPED
    if kind[0] in "PZ" or kind == "Cc":
        return SPACE
    base = parts[0] if all(ord(mark) in _ACCENTS for mark in parts[1:]) else character
    return ord(base.lower()[0] if kind in ("Lu", "Lt") else base)
