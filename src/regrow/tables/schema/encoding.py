"""From parsed columns to the matrix that LightGBM reads. Training and scoring both come through here."""

import math
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from regrow.tables.arrays import widen
from regrow.tables.names import distinct
from regrow.tables.parse.labels import Spellings
from regrow.tables.schema.encoding_features import Feature, LinearScore, Plain, date_part, date_parts
from regrow.tables.schema.linear import LinearModel
from regrow.tables.words.ngrams import Texts, ngrams_of_text

_CHUNK_CELLS = 2_000_000
_TRANSPOSE_ROWS = 2048
_OF_TEXT = ("words", "length", "wording")
_CANCELLING = 0.1


class Vocabulary(Struct, frozen=True, dict=True):
    """A category's levels, most frequent first. A level's code is its position; any other value is missing."""

    levels: tuple[str, ...]

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.levels, first_in_doubt=True)

    @cached_property
    def _array(self) -> pa.Array:
        return pa.array(self.levels, pa.string())

    def code(self, value: str) -> float:
        index = self.spellings.find(value)
        return math.nan if index is None else index

    def codes(self, values: pa.ChunkedArray) -> np.ndarray:
        if pa.types.is_dictionary(values.type):
            coded = values.combine_chunks()
            if len(coded.dictionary) < len(coded):
                of_levels = pa.array(self.codes(pa.chunked_array([coded.dictionary])))
                return of_levels.take(coded.indices).to_numpy(zero_copy_only=False)
            values = widen(values)
        exact = pc.index_in(values, self._array)
        codes = exact.cast(pa.float64()).to_numpy()
        if exact.null_count > values.null_count:
            unmatched = pc.and_(exact.is_null(), values.is_valid())
            others = values.filter(unmatched).combine_chunks().dictionary_encode()
            found = np.array([self.code(other) for other in others.dictionary.to_pylist()])
            codes = codes.copy()
            codes[unmatched.to_numpy()] = found[others.indices.to_numpy()]
        return codes


class Encoder(Struct, frozen=True, dict=True):
    features: tuple[Feature, ...]
    vocabularies: dict[str, Vocabulary] = {}
    linear: tuple[LinearModel, ...] = ()
    """The models behind its linear scores."""

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that it needs."""
        return tuple(dict.fromkeys(part.column for part in self._parts))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A unique name for each matrix column: an input called "a - b" keeps its name beside the difference."""
        names = [feature.name for feature in self.features]
        own = {index for index, name in enumerate(names) if name == self.features[index].parts[0].column}
        return tuple(distinct(names, own))

    @cached_property
    def text_columns(self) -> tuple[str, ...]:
        """The inputs whose n-grams it reads."""
        return tuple(dict.fromkeys(part.column for part in self._parts if part.reading in _OF_TEXT))

    @property
    def categorical(self) -> list[int]:
        """The matrix columns that hold category codes."""
        return [
            index
            for index, feature in enumerate(self.features)
            if isinstance(feature, Plain) and feature.reading == "category"
        ]

    @cached_property
    def _parts(self) -> dict[Plain, int]:
        parts = dict.fromkeys(part for feature in self.features for part in feature.parts)
        return {part: index for index, part in enumerate(parts)}

    @cached_property
    def _steps(self) -> list[tuple[Any, list[int]]]:
        """Each feature, with the places of its inputs among the parts and, after them, the linear scores."""
        models = {model.parts: len(self._parts) + index for index, model in enumerate(self.linear)}
        return [
            (each, [models[each.parts]] if isinstance(each, LinearScore) else self._places(each.parts))
            for each in self.features
        ]

    @cached_property
    def _linear_steps(self) -> list[tuple[LinearModel, list[int]]]:
        return [(model, self._places(model.parts)) for model in self.linear]

    def _places(self, parts: tuple[Plain, ...]) -> list[int]:
        return [self._parts[part] for part in parts]

    def encode(self, columns: pa.Table, leave_out: Collection[int] = ()) -> np.ndarray:
        """A float64 matrix in row order, NaN where missing. Other columns are ignored.

        The caller has to fill in the matrix columns that it leaves out.
        """
        matrix = np.empty((len(columns), len(self.features)))
        step = max(_CHUNK_CELLS // max(len(self.features), len(self._parts)), _TRANSPOSE_ROWS)
        by_column = np.empty((len(self.features), min(step, len(columns))))
        steps = [(index, *each) for index, each in enumerate(self._steps) if index not in leave_out]
        needed = {place for _, _, places in steps for place in places}
        for start in range(0, len(columns), step):
            chunk = columns.slice(start, step)
            parts = [self.read(part, chunk) for part in self._parts]
            for model, places in self._linear_steps:
                parts.append(
                    model.of_columns(*[parts[at] for at in places]) if len(parts) in needed else None
                )
            filled, rows = by_column[:, : len(chunk)], matrix[start : start + step]
            for index, feature, places in steps:
                filled[index] = feature.of_columns(*[parts[at] for at in places])
            # Transposing a block at a time keeps both arrays in the cache.
            for first in range(0, len(chunk), _TRANSPOSE_ROWS):
                rows[first : first + _TRANSPOSE_ROWS] = filled[:, first : first + _TRANSPOSE_ROWS].T
        return matrix

    def encode_row(self, values: Mapping[str, Any]) -> np.ndarray:
        """One row of `encode`, as a vector, from parsed values: float, str, datetime or None."""
        ngrams = {name: ngrams_of_text(values[name] or "") for name in self.text_columns}
        parts = [self._read_value(part, values[part.column], ngrams) for part in self._parts]
        for model, places in self._linear_steps:
            parts.append(model.of_row(*[parts[at] for at in places]))
        return np.array(
            [feature.of_row(*[parts[at] for at in places]) for feature, places in self._steps], float
        )

    def read(self, part: Plain, columns: pa.Table) -> Any:
        """An array of floats, or the `Texts` of words."""
        column = columns[part.column]
        if part.reading == "number":
            return widen(column).to_numpy()
        if part.reading == "category":
            return self.vocabularies[part.column].codes(column)
        if part.reading not in _OF_TEXT:
            return date_parts(column, part.reading)
        texts = Texts.of(column)
        return (
            texts
            if part.reading == "words"
            else texts.lengths()
            if part.reading == "length"
            else texts.wordings()
        )

    def scores(self, model: LinearModel, columns: pa.Table) -> np.ndarray:
        step = _CHUNK_CELLS // len(model.parts)
        chunks = (columns.slice(start, step) for start in range(0, len(columns), step))
        return np.concatenate(
            [model.of_columns(*[self.read(part, chunk) for part in model.parts]) for chunk in chunks]
        )

    def by_input(self, values: np.ndarray, columns: pa.Table | None = None) -> np.ndarray:
        """Sum values by input column. The value of a matrix column (the last axis) is split among its parts.

        A linear score is split by the size of its terms: in each row of `columns`, or else in training.
        """
        indexes = {name: index for index, name in enumerate(self.inputs)}
        totals = np.zeros((*values.shape[:-1], len(indexes)))
        shares = {model.parts: self._term_shares(model, columns) for model in self.linear}
        for index, feature in enumerate(self.features):
            own: Any = [1 / len(feature.parts)] * len(feature.parts)
            if isinstance(feature, LinearScore):
                own = (
                    shares[feature.parts]
                    if columns is None
                    else shares[feature.parts][..., [feature.label or 0]]
                )
            for part, share in zip(feature.parts, own, strict=True):
                totals[..., indexes[part.column]] += values[..., index] * share
        return totals

    def _term_shares(self, model: LinearModel, columns: pa.Table | None) -> np.ndarray:
        """They sum to 1 over the first axis. A term that pulls against the others has a share below 0."""
        if columns is None:
            sizes = np.square([term.spread for term in model.terms]) + 1e-30
            return sizes / sizes.sum()
        terms = np.array([model.term_of(at, self.read(part, columns)) for at, part in enumerate(model.parts)])
        sizes, total = np.square(terms) + 1e-30, terms.sum(0)
        # Where the terms nearly cancel, their shares of the sum would be huge.
        shares = terms * total + _CANCELLING * sizes
        return shares / shares.sum(0)

    def _read_value(self, part: Plain, value: Any, ngrams: Mapping[str, np.ndarray]) -> Any:
        if part.reading in _OF_TEXT:
            buckets = ngrams[part.column]
            return (
                buckets
                if part.reading == "words"
                else float(len(buckets) if part.reading == "length" else buckets[-1])
            )
        if value is None:
            return math.nan
        if part.reading == "number":
            return value
        if part.reading == "category":
            return self.vocabularies[part.column].code(value)
        return date_part(value, part.reading)
