"""Tells text that can be learned from, such as names, codes and prose, from ids."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.sampling import sample_rows
from regrow.tables.arrays import widen

_SAMPLE, _READ = 2000, 200
_SHARED, _CONSTANT, _TELLING = 3, 0.9, 0.3
_MOSTLY, _DENSE, _FEW_WORDS = 0.9, 4, 3
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid|key|hash|token)$|[a-z](?:ID|Id)$").search
_RANDOM = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{10,}")
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\ud7ff"
# A character of a script without spaces, the letters before a number, or a word that has a letter.
_PIECES = re.compile(
    rf"[{_UNSPACED}]|(?<![^\W_])[^\W\d_]+(?=\d+(?![^\W_]))|\d*[^\W\d_](?:(?![{_UNSPACED}])[^\W_])*"
).findall
_LAST_NUMBER = re.compile(r"(\d{1,15})\D*$").search


def holds_words(name: str, cells: pa.ChunkedArray) -> bool:
    """Whether different cells share words. The letters of an id are either random or the same in all."""
    distinct = pc.unique(widen(cells.take(sample_rows(len(cells), 10 * _SAMPLE)))).drop_null()
    texts = [text[:_READ] for text in distinct.take(sample_rows(len(distinct), _SAMPLE)).to_pylist()]
    if _ID_NAME(name) or not texts:
        return False
    pieces = list(map(pieces_of, texts))
    counts = Counter(piece for own in pieces for piece in own)
    telling = {piece for piece, count in counts.items() if _SHARED <= count <= _CONSTANT * len(texts)}
    is_shared = np.mean([not telling.isdisjoint(own) for own in pieces]) >= _TELLING
    return bool(is_shared) and not _has_serial_numbers(texts, max(len(distinct), len(cells) // 10))


def pieces_of(text: str) -> set[str]:
    """Its words in lower case, without numbers and hashes."""
    return set(_PIECES(_RANDOM.sub(" ", text).lower()))


def _has_serial_numbers(texts: list[str], cells: int) -> bool:
    """As in ORDER-EU-1041, where the number gives away the order of the rows."""
    matches = (_LAST_NUMBER(text) for text in texts if text.count(" ") < _FEW_WORDS)
    numbers = np.array([int(found[1]) for found in matches if found])
    if len(np.unique(numbers)) < _MOSTLY * len(texts):
        return False
    steps = np.diff(numbers)
    return bool(np.ptp(numbers) <= _DENSE * cells or max(np.mean(steps > 0), np.mean(steps < 0)) >= _MOSTLY)
