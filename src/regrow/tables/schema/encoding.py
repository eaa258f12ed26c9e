"""From parsed columns to the matrix that LightGBM reads. Training and scoring both come through here."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from regrow.tables.arrays import widen
from regrow.tables.names import distinct
from regrow.tables.parse.labels import Spellings
from regrow.tables.schema.encoding_features import Feature, Plain, date_part, date_parts

_CHUNK_CELLS = 2_000_000
_TRANSPOSE_ROWS = 2048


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

    @property
    def sources(self) -> tuple[tuple[str, ...], ...]:
        """For each matrix column, the input columns that it comes from."""
        return tuple(tuple(dict.fromkeys(part.column for part in feature.parts)) for feature in self.features)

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
        return [(feature, [self._parts[part] for part in feature.parts]) for feature in self.features]

    def encode(self, columns: pa.Table) -> np.ndarray:
        """A float64 matrix in row order, NaN where missing. Other columns are ignored."""
        matrix = np.empty((len(columns), len(self.features)))
        step = max(_CHUNK_CELLS // len(self.features), _TRANSPOSE_ROWS)
        by_column = np.empty((len(self.features), min(step, len(columns))))
        for start in range(0, len(columns), step):
            chunk = columns.slice(start, step)
            parts = [self.read(part, chunk) for part in self._parts]
            filled, rows = by_column[:, : len(chunk)], matrix[start : start + step]
            for values, (feature, indexes) in zip(filled, self._steps, strict=True):
                values[:] = feature.of_columns(*[parts[index] for index in indexes])
            # Transposing a block at a time keeps both arrays in the cache.
            for first in range(0, len(chunk), _TRANSPOSE_ROWS):
                rows[first : first + _TRANSPOSE_ROWS] = filled[:, first : first + _TRANSPOSE_ROWS].T
        return matrix

    def encode_row(self, values: Mapping[str, Any]) -> np.ndarray:
        """One row of `encode`, as a vector, from parsed values: float, str, datetime or None."""
        parts = [self._read_value(part, values[part.column]) for part in self._parts]
        return np.array(
            [feature.of_row(*[parts[index] for index in indexes]) for feature, indexes in self._steps], float
        )

    def read(self, part: Plain, columns: pa.Table) -> np.ndarray:
        column = columns[part.column]
        if part.reading == "number":
            return widen(column).to_numpy()
        if part.reading == "category":
            return self.vocabularies[part.column].codes(column)
        return date_parts(column, part.reading)

    def by_input(self, values: np.ndarray) -> np.ndarray:
        """Sum values by input column. The value of a matrix column (the last axis) is split among its sources."""
        indexes = {name: index for index, name in enumerate(self.inputs)}
        totals = np.zeros((*values.shape[:-1], len(indexes)))
        for index, sources in enumerate(self.sources):
            for source in sources:
                totals[..., indexes[source]] += values[..., index] / len(sources)
        return totals

    def _read_value(self, part: Plain, value: Any) -> float:
        if value is None:
            return math.nan
        if part.reading == "number":
            return value
        if part.reading == "category":
            return self.vocabularies[part.column].code(value)
        return date_part(value, part.reading)
