"""Texts as lists of buckets: one for each word, pair of words and run of a few letters, and one for the whole."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from regrow.tables.arrays import in_one_piece, widen
from regrow.tables.words.letters import folded_letters

_SLICE_BYTES, _SLICE_ROWS = 2**21, 2**16
_MOST_PER_BYTE, _MOST_AT_END = 3, 4


class Texts(NamedTuple):
    """A column, with each text once."""

    distinct: pa.Array
    indices: np.ndarray

    @classmethod
    def of(cls, cells: pa.ChunkedArray) -> Self:
        coded = in_one_piece(widen(cells).fill_null("").cast(pa.large_string())).dictionary_encode()
        return cls(coded.dictionary, coded.indices.to_numpy())

    def lengths(self) -> np.ndarray:
        """In n-grams, so that case, accents and punctuation make no difference."""
        return self._by_row(np.diff(ends) for _, ends in ngrams_by_slice(self.distinct))

    def wordings(self) -> np.ndarray:
        """The bucket of the whole text."""
        return self._by_row(buckets[ends[1:] - 1] for buckets, ends in ngrams_by_slice(self.distinct))

    def _by_row(self, slices: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.empty(0), *slices])[self.indices]


def ngrams_of_text(text: str) -> np.ndarray:
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    return _hashed(data, np.array([0, len(data)]))[0]


def ngrams_by_slice(texts: pa.Array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each slice of the texts, their buckets end to end, and where each starts and the last ends."""
    texts = texts.cast(pa.large_string())
    _, offset_bytes, text_bytes = texts.buffers()
    offsets = np.frombuffer(offset_bytes, np.int64)[texts.offset : texts.offset + len(texts) + 1].copy()
    data, start = np.frombuffer(text_bytes or b"", np.uint8), 0
    while start < len(texts):
        fitting = int(offsets.searchsorted(offsets[start] + _SLICE_BYTES, "right")) - 1
        end = min(max(fitting, start + 1), start + _SLICE_ROWS)
        yield _hashed(data, offsets[start : end + 1])
        start = end


def _hashed(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from regrow.tables.words.kernel import hash_texts

    room = _MOST_PER_BYTE * (offsets[-1] - offsets[0]) + _MOST_AT_END * len(offsets)
    buckets, ends = np.empty(room, np.int32), np.zeros(len(offsets), np.int32)
    hash_texts(data, offsets, folded_letters(), buckets, ends)
    return buckets[: ends[-1]], ends


def commonest_ngrams(texts: pa.Array, most: int) -> np.ndarray:
    buckets = np.concatenate([np.empty(0, np.int32), *(own for own, _ in ngrams_by_slice(texts))])
    distinct, counts = np.unique(buckets, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return np.sort(distinct[order[counts[order] > 1]])


def shares_among(texts: pa.Array, wanted: np.ndarray) -> np.ndarray:
    """The share of each text's n-grams that are in these buckets."""
    shares = (
        np.add.reduceat(np.isin(buckets, wanted), ends[:-1], dtype=float) / np.diff(ends)
        for buckets, ends in ngrams_by_slice(texts)
    )
    return np.concatenate([np.empty(0), *shares])
