"""Tells text that can be learned from, such as names, codes and prose, from ids."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.sampling import sample_rows
from regrow.tables.arrays import widen

_SAMPLE, _READ = 2000, 150
_SHARED, _CONSTANT, _TELLING = 3, 0.9, 0.3
_MOSTLY, _DENSE, _FEW_WORDS = 0.9, 4, 4
_PLACES = (0, 1, -1, -2)
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid|key|hash|token)$|[a-z](?:ID|Id)$").search
_RANDOM = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{10,}")
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\ud7ff"
# A character of a script without spaces, the letters before a number, or a word that has a letter.
_PIECES = re.compile(
    rf"[{_UNSPACED}]|(?<![^\W_])[^\W\d_]+(?=\d+(?![^\W_]))|\d*[^\W\d_](?:(?![{_UNSPACED}])[^\W_])*"
).findall
_NUMBERS = re.compile(r"\d{1,15}").findall


def holds_words(name: str, cells: pa.ChunkedArray) -> bool:
    """Whether different cells share words. The letters of an id are random, the same in all, or few beside a serial."""
    if _ID_NAME(name) or not (texts := _ends_of_some(cells)):
        return False
    pieces = list(map(pieces_of, texts))
    counts = Counter(piece for own in pieces for piece in own)
    telling = {piece for piece, count in counts.items() if _SHARED <= count <= _CONSTANT * len(texts)}
    if np.mean([not telling.isdisjoint(own) for own in pieces]) < _TELLING:
        return False
    return counts.total() > _FEW_WORDS * len(texts) or not has_serial_numbers(cells)


def pieces_of(text: str) -> set[str]:
    """Its words in lower case, without numbers and hashes."""
    return set(_PIECES(_RANDOM.sub(" ", text).lower()))


def has_serial_numbers(cells: pa.ChunkedArray) -> bool:
    """As in ORDER-1041-EU, where a number gives away the order of the rows."""
    by_text = list(map(_NUMBERS, _ends_of_some(cells)))
    for place in _PLACES:
        numbers = np.array([int(own[place]) for own in by_text if -len(own) <= place < len(own)])
        if len(np.unique(numbers)) > max(_MOSTLY * len(by_text), _SHARED):
            rising = np.mean(np.diff(numbers) > 0)
            if np.ptp(numbers) <= _DENSE * len(cells) or max(rising, 1 - rising) >= _MOSTLY:
                return True
    return False


def _ends_of_some(cells: pa.ChunkedArray) -> list[str]:
    """Distinct texts, in the order of the rows. The start alone may be a form's heading."""
    distinct = pc.unique(widen(cells.take(sample_rows(len(cells), 10 * _SAMPLE)))).drop_null()
    texts = distinct.take(sample_rows(len(distinct), _SAMPLE)).to_pylist()
    return [text if len(text) <= 2 * _READ else f"{text[:_READ]} {text[-_READ:]}" for text in texts]
