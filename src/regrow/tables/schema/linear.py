"""A linear model whose scores are features. Each column adds a term: by its words, its category or its value."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from regrow.tables.schema.encoding_features import Plain
from regrow.tables.words.letters import BUCKET_BITS
from regrow.tables.words.ngrams import Texts, ngrams_by_slice

GRAIN = 2.0**-20
"""Scores are rounded to this, so that the order of a sum makes no difference."""


class Term(Struct, frozen=True, dict=True, omit_defaults=True):
    weights: bytes
    """float32, by slot and then by output. The last slot is for what is missing or unknown."""
    spread: float
    """Its standard deviation in the training rows."""
    knots: tuple[float, ...] = ()
    """For a number, each slot's value. Values between two knots get a mix of both."""
    buckets: bytes = b""
    """For words, each slot's bucket, as sorted int32. For a category, the slot is its code."""

    @cached_property
    def slot_of(self) -> np.ndarray:
        buckets = np.frombuffer(self.buckets, "<i4")
        slots = np.full(2**BUCKET_BITS, len(buckets), np.int32)
        slots[buckets] = np.arange(len(buckets))
        return slots


class LinearModel(Struct, frozen=True, dict=True):
    parts: tuple[Plain, ...]
    terms: tuple[Term, ...]
    intercepts: tuple[float, ...]
    """One for each output."""

    @cached_property
    def tables(self) -> list[np.ndarray]:
        """Each term's weights, of shape (slots, outputs)."""
        return np.split(self._weights, self._ends[:-1])

    @cached_property
    def _weights(self) -> np.ndarray:
        joined = b"".join(term.weights for term in self.terms)
        return np.frombuffer(joined, "<f4").astype(float).reshape(-1, len(self.intercepts))

    @cached_property
    def _ends(self) -> list[int]:
        return np.cumsum([len(term.weights) // 4 // len(self.intercepts) for term in self.terms]).tolist()

    def of_columns(self, *columns: Any) -> np.ndarray:
        """(rows, outputs)."""
        scores = sum(self.term_of(*each) for each in enumerate(columns)) + np.array(self.intercepts)
        return np.rint(scores / GRAIN) * GRAIN

    def term_of(self, index: int, values: Any) -> np.ndarray:
        """What one part adds to each row's scores."""
        term, table = self.terms[index], self.tables[index]
        if isinstance(values, Texts):
            return _word_sums(values.distinct, term.slot_of, table)[values.indices]
        if self.parts[index].reading == "category":
            return table.take(np.fmin(values, len(table) - 1).astype(np.intp), axis=0)
        known = np.column_stack([np.interp(values, term.knots, weights) for weights in table[:-1].T])
        known[np.isnan(values)] = table[-1]
        return known

    def of_row(self, *values: Any) -> list[float]:
        slots: list[int] = []
        shares: list[float] = []
        sums, start = [self.intercepts], 0
        for term, end, value in zip(self.terms, self._ends, values, strict=True):
            if isinstance(value, np.ndarray):
                weights = self._weights[start:end].take(term.slot_of.take(value), 0)
                sums.append((np.add.reduce(weights) / math.sqrt(len(value))).tolist())
            elif term.knots and value == value:
                slot, share = _between(term.knots, value)
                slots += start + slot, start + slot + 1
                shares += 1 - share, share
            else:
                slots.append(start + int(value) if value < end - start else end - 1)
                shares.append(1)
            start = end
        if slots:
            sums.append(np.dot(shares, self._weights.take(slots, 0)).tolist())
        return [round(sum(terms) / GRAIN) * GRAIN for terms in zip(*sums, strict=True)]


def _between(knots: Sequence[float], value: float) -> tuple[int, float]:
    """The last knot at or below the value, and how far the value is on its way to the next."""
    if not knots[0] < value < knots[-1]:
        return (len(knots) - 1) * (value > knots[0]), 0
    slot = bisect_right(knots, value) - 1
    return slot, (value - knots[slot]) / (knots[slot + 1] - knots[slot])


def _word_sums(texts: pa.Array, slot_of: np.ndarray, table: np.ndarray) -> np.ndarray:
    sums = [np.empty((0, table.shape[1]))]
    for buckets, ends in ngrams_by_slice(texts):
        slots = slot_of[buckets]
        added = np.column_stack([np.add.reduceat(weights[slots], ends[:-1]) for weights in table.T])
        sums.append(added / np.sqrt(np.diff(ends))[:, None])
    return np.concatenate(sums)
