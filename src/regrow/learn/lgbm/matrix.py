"""Fitting an encoder to the training rows."""

from collections.abc import Iterable, Sequence
from functools import cache

import lightgbm as lgb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import FOLDS, fold_numbers
from regrow.evaluate.signals import bin_edges
from regrow.learn.lgbm.clocks import latest_stretch
from regrow.system.spill import rows_of
from regrow.tables.arrays import is_numeric, widen
from regrow.tables.parse.labels import Spellings
from regrow.tables.schema.encoding import Encoder, Vocabulary
from regrow.tables.schema.encoding_features import Feature, Plain, TargetEncoding

Features = tuple[Feature, ...]
"""The features of a model, which need not be fitted yet."""

_MAX_LEVELS, _MAX_TWINS = 100_000, 10_000
_BINS = 32
_MIN_SMOOTHING, _MAX_SMOOTHING = 1, 50


def plain_features(columns: pa.Table) -> Features:
    features: list[Feature] = []
    for field in columns.schema:
        if pa.types.is_timestamp(field.type):
            features += [Plain(field.name, part) for part in ("time", "month", "day", "weekday", "hour")]
        else:
            features.append(Plain(field.name, "number" if is_numeric(field.type) else "category"))
    return tuple(features)


def columns_of(features: Iterable[Feature]) -> tuple[str, ...]:
    return Encoder(tuple(features)).inputs


def category_columns(features: Features) -> list[str]:
    return sorted({part.column for each in features for part in each.parts if part.reading == "category"})


class TrainingMatrix(lgb.Sequence):
    """The encoded training rows. They are encoded one slice at a time, which limits the memory used.

    Target encodings are out of fold here, so no row's features depend on its own label.
    """

    batch_size = 100_000

    def __init__(
        self, features: Features, dataset: Dataset, seed: int, fitted: Encoder | None = None
    ) -> None:
        """`fitted` is an encoder from other rows, to be used as it is."""
        self._dataset = dataset
        self._out_of_fold: dict[int, np.ndarray] = {}
        self._ceilings: dict[int, float] = {}
        if fitted:
            self.encoder = fitted
            return
        vocabularies = {name: _vocabulary(dataset.columns[name]) for name in category_columns(features)}
        self.encoder, encoded = Encoder(features, vocabularies), list(features)
        folds = cache(lambda: fold_numbers(dataset, seed))
        for index, feature in enumerate(features):
            if isinstance(feature, TargetEncoding):
                encoded[index] = self._fit_target_encoding(index, feature, folds())
        self.encoder = Encoder(tuple(encoded), vocabularies)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:  # type: ignore[override]
        columns = self._dataset.columns
        columns = columns[rows] if isinstance(rows, slice) else rows_of(columns, rows, self._dataset.scratch)
        matrix = self.encoder.encode(columns)
        for index, values in self._out_of_fold.items():
            matrix[:, index] = values[rows]
        for index, ceiling in self._ceilings.items():
            matrix[:, index] = np.minimum(matrix[:, index], ceiling)
        return matrix

    def stop_clocks(self, clocks: Sequence[Plain]) -> None:
        """No split can then lie within the latest stretch, so scoring needs no such step."""
        features, dataset = self.encoder.features, self._dataset
        if dataset.times is None:
            return
        for index in (index for index, feature in enumerate(features) if feature in clocks):
            values = self.encoder.read(features[index].parts[0], dataset.columns)[
                latest_stretch(dataset.times)
            ]
            if len(values := values[~np.isnan(values)]):
                self._ceilings[index] = np.quantile(values, 0.01, method="lower")  # a few may be far behind

    def _fit_target_encoding(self, index: int, encoding: TargetEncoding, folds: np.ndarray) -> TargetEncoding:
        dataset = self._dataset
        parts = [self.encoder.read(part, dataset.columns) for part in encoding.parts]
        edges = tuple(
            () if part.reading == "category" else tuple(bin_edges(values, _BINS).tolist())
            for part, values in zip(encoding.parts, parts, strict=True)
        )
        encoding = replace(encoding, edges=edges)
        located = pa.array(encoding.locate(*parts)).dictionary_encode()
        cells, of_rows = located.dictionary.to_numpy(), located.indices.to_numpy()
        if encoding.statistic == "frequency":
            values = np.bincount(of_rows) / len(dataset)
            prior = float(np.median(values[of_rows]))  # For a missing value, if these rows have none.
        else:
            target = dataset.target if encoding.label is None else dataset.target == encoding.label
            weights = dataset.row_weights / (dataset.row_weights.mean() or 1)
            prior, slots = float((target * weights).mean()), of_rows * FOLDS + folds
            sums, counts = (
                np.bincount(slots, amounts, len(cells) * FOLDS).reshape(-1, FOLDS)
                for amounts in (target * weights, weights)
            )
            smoothing = _smoothing(sums.sum(1), counts.sum(1), ((target - prior) ** 2 * weights).mean())
            values = (sums.sum(1) + smoothing * prior) / (counts.sum(1) + smoothing)
            sums, counts = sums.sum(1, keepdims=True) - sums, counts.sum(1, keepdims=True) - counts
            others = (sums + smoothing * prior) / (counts + smoothing)
            self._out_of_fold[index] = others.ravel()[slots]
        order = np.argsort(cells)
        return replace(
            encoding, cells=tuple(cells[order].tolist()), values=tuple(values[order].tolist()), default=prior
        )


def _smoothing(sums: np.ndarray, counts: np.ndarray, variance: float) -> float:
    """The smoothing: the overall mean counts as this many rows in each cell. It is variance within over between."""
    rows, cells = counts.sum(), np.count_nonzero(counts)
    if rows < cells + 1:
        return _MAX_SMOOTHING
    explained = ((sums - counts * sums.sum() / rows) ** 2 / np.maximum(counts, 1e-12)).sum()
    within = (variance * rows - explained) / (rows - cells)
    between = (explained - (cells - 1) * within) / rows
    return float(np.clip(within / between, _MIN_SMOOTHING, _MAX_SMOOTHING)) if between > 0 else _MAX_SMOOTHING


def _vocabulary(column: pa.ChunkedArray) -> Vocabulary:
    """A level that occurs once is treated as missing. That shows the model what unknown levels are like."""
    counted = pa.Table.from_struct_array(column.drop_null().value_counts())
    counted = counted.set_column(0, "values", widen(counted["values"]))
    repeated = counted.filter(pc.greater(counted["counts"], 1))
    ordered = repeated.sort_by([("counts", "descending"), ("values", "ascending")])
    common = ordered["values"][:_MAX_LEVELS].to_pylist()
    # Keep a rare "1.10" beside a common "1.1". Otherwise scoring would take it for another spelling of that.
    once = counted.filter(pc.equal(counted["counts"], 1))["values"][:_MAX_TWINS].to_pylist()
    known = Spellings(common, first_in_doubt=True)
    return Vocabulary((*common, *sorted(level for level in once if known.find(level) is not None)))
