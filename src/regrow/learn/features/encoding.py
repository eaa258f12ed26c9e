"""Fitting an encoder to the learning rows."""

from collections.abc import Iterable

import lightgbm as lgb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import FOLDS, fold_numbers
from regrow.sampling import sample_rows
from regrow.system.spill import rows_of
from regrow.tables.compact import is_numeric, widen
from regrow.tables.parse.labels import Spellings
from regrow.tables.schema.encoding import Encoder, Vocabulary
from regrow.tables.schema.encoding_features import Feature, Plain, TargetEncoding

Plan = tuple[Feature, ...]
"""The features of a model, before anything about them is learned."""

_MAX_LEVELS, _MAX_TWINS = 100_000, 10_000
_BANDS = 32
_LEAST_PULL, _MOST_PULL = 1, 50


def plain_features(columns: pa.Table) -> Plan:
    features: list[Feature] = []
    for field in columns.schema:
        if pa.types.is_timestamp(field.type):
            features += [Plain(field.name, part) for part in ("time", "month", "day", "weekday", "hour")]
        else:
            features.append(Plain(field.name, "number" if is_numeric(field.type) else "category"))
    return tuple(features)


def columns_of(features: Iterable[Feature]) -> tuple[str, ...]:
    return Encoder(tuple(features)).inputs


def band_edges(values: np.ndarray, bands: int) -> np.ndarray:
    """Upper edges of bands of about equal size; few distinct values get a band each."""
    some = values[sample_rows(len(values), 64 * bands)]
    some = np.sort(some[np.isfinite(some)])
    distinct = np.unique(some)
    return (
        distinct[:-1] if len(distinct) <= bands else np.unique(some[np.arange(1, bands) * len(some) // bands])
    )


class LearningMatrix(lgb.Sequence):
    """The learning rows under an encoder fitted to them, made a slice at a time to bound memory.

    Target statistics are out of fold here, so that no row's features know its label.
    """

    batch_size = 100_000

    def __init__(self, plan: Plan, dataset: Dataset, seed: int, fitted: Encoder | None = None) -> None:
        """`fitted` is an encoder to use as it is, which learned from other rows."""
        self._examples = dataset
        self._out_of_fold: dict[int, np.ndarray] = {}
        if fitted:
            self.encoder = fitted
            return
        categories = {part.column for feature in plan for part in feature.parts if part.reading == "category"}
        self.encoder = Encoder(
            plan, {name: _vocabulary(dataset.columns[name]) for name in sorted(categories)}
        )
        if any(isinstance(feature, TargetEncoding) for feature in plan):
            folds = fold_numbers(dataset, seed)
            features = [
                self._fit_lookup(place, feature, folds) if isinstance(feature, TargetEncoding) else feature
                for place, feature in enumerate(plan)
            ]
            self.encoder = Encoder(tuple(features), self.encoder.vocabularies)

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:  # type: ignore[override]
        columns = self._examples.columns
        matrix = self.encoder.encode(columns[rows] if isinstance(rows, slice) else rows_of(columns, rows))
        for place, values in self._out_of_fold.items():
            matrix[:, place] = values[rows]
        return matrix

    def _fit_lookup(self, place: int, lookup: TargetEncoding, folds: np.ndarray) -> TargetEncoding:
        dataset = self._examples
        parts = [self.encoder.read(part, dataset.columns) for part in lookup.parts]
        edges = tuple(
            () if part.reading == "category" else tuple(band_edges(values, _BANDS).tolist())
            for part, values in zip(lookup.parts, parts, strict=True)
        )
        lookup = replace(lookup, edges=edges)
        located = pa.array(lookup.locate(*parts)).dictionary_encode()
        cells, of_rows = located.dictionary.to_numpy(), located.indices.to_numpy()
        if lookup.statistic == "frequency":
            values = np.bincount(of_rows) / len(dataset)
            prior = float(np.median(values[of_rows]))  # For an empty cell, if these rows have none.
        else:
            target = dataset.target if lookup.label is None else dataset.target == lookup.label
            weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
            weights = weights / (weights.mean() or 1)
            prior, slots = float((target * weights).mean()), of_rows * FOLDS + folds
            sums, counts = (
                np.bincount(slots, amounts, len(cells) * FOLDS).reshape(-1, FOLDS)
                for amounts in (target * weights, weights)
            )
            pull = _prior_weight(sums.sum(1), counts.sum(1), float(((target - prior) ** 2 * weights).mean()))
            values = (sums.sum(1) + pull * prior) / (counts.sum(1) + pull)
            sums, counts = sums.sum(1, keepdims=True) - sums, counts.sum(1, keepdims=True) - counts
            others = (sums + pull * prior) / (counts + pull)
            self._out_of_fold[place] = others.ravel()[slots]
        order = np.argsort(cells)
        return replace(
            lookup, cells=tuple(cells[order].tolist()), values=tuple(values[order].tolist()), default=prior
        )


def _prior_weight(sums: np.ndarray, counts: np.ndarray, variance: float) -> float:
    """How many rows the overall mean counts for in a cell: the variance within cells over that between."""
    rows, cells = counts.sum(), np.count_nonzero(counts)
    if rows < cells + 1:
        return _MOST_PULL
    explained = ((sums - counts * sums.sum() / rows) ** 2 / np.maximum(counts, 1e-12)).sum()
    within = (variance * rows - explained) / (rows - cells)
    between = (explained - (cells - 1) * within) / rows
    return float(np.clip(within / between, _LEAST_PULL, _MOST_PULL)) if between > 0 else _MOST_PULL


def _vocabulary(column: pa.ChunkedArray) -> Vocabulary:
    """A level seen once teaches nothing, and as missing it shows the model what unseen levels are like."""
    counted = pa.Table.from_struct_array(column.drop_null().value_counts())
    counted = counted.set_column(0, "values", widen(counted["values"]))
    repeated = counted.filter(pc.greater(counted["counts"], 1))
    ordered = repeated.sort_by([("counts", "descending"), ("values", "ascending")])
    common = ordered["values"][:_MAX_LEVELS].to_pylist()
    # Left out, "1.10" would be matched loosely with "1.1", though these rows tell them apart.
    once = counted.filter(pc.equal(counted["counts"], 1))["values"][:_MAX_TWINS].to_pylist()
    known = Spellings(common, first_in_doubt=True)
    return Vocabulary((*common, *sorted(level for level in once if known.place(level) is not None)))
