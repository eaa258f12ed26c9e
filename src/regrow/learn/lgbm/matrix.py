"""Fitting an encoder to the training rows."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import lightgbm as lgb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import FOLDS, fold_numbers
from regrow.learn.encoders.linear import LINEAR_FOLDS, LinearFit, fit_linear
from regrow.learn.encoders.lookups import MATCH_FOLDS, fit_matches, fit_target_encoding
from regrow.learn.lgbm.clocks import latest_stretch
from regrow.learn.lgbm.raw_scores import Scale
from regrow.system.spill import rows_of
from regrow.tables.arrays import is_numeric, widen
from regrow.tables.parse.labels import Spellings
from regrow.tables.schema.encoding import Encoder, Vocabulary
from regrow.tables.schema.encoding_features import Feature, LinearScore, Matches, Plain, TargetEncoding

Features = tuple[Feature, ...]
"""The features of a model, which need not be fitted yet."""
Memory = dict[Hashable, Any]
"""What has been fitted to some rows, for other features on the same rows to use again."""

_MAX_LEVELS, _MAX_TWINS = 100_000, 10_000
_MOST_TERMS = 100


def plain_features(dataset: Dataset) -> Features:
    """Each column as it is, but words only by their length."""
    features: list[Feature] = []
    for field in dataset.columns.schema:
        if field.name in dataset.words:
            features.append(Plain(field.name, "length"))
        elif pa.types.is_timestamp(field.type):
            features += [Plain(field.name, part) for part in ("time", "month", "day", "weekday", "hour")]
        else:
            features.append(Plain(field.name, "number" if is_numeric(field.type) else "category"))
    return tuple(features)


def columns_of(features: Iterable[Feature]) -> tuple[str, ...]:
    return Encoder(tuple(features)).inputs


def narrowed(features: Iterable[Feature], is_kept: Callable[[Plain], bool]) -> Features:
    """Those that need only the kept parts. A linear score makes do with fewer."""
    fewer = (
        replace(each, parts=tuple(filter(is_kept, each.parts))) if isinstance(each, LinearScore) else each
        for each in features
    )
    return tuple(dict.fromkeys(each for each in fewer if each.parts and all(map(is_kept, each.parts))))


def category_columns(features: Features) -> list[str]:
    return sorted({part.column for each in features for part in each.parts if part.reading == "category"})


def linear_parts(features: Iterable[Feature]) -> tuple[Plain, ...]:
    """What a linear model of these features reads. A text is read once, by its words."""
    parts = dict.fromkeys(
        part for each in features for part in each.parts if part.reading not in ("time", "wording")
    )
    worded = {part.column for part in parts if part.reading == "words"}
    return tuple(part for part in parts if part.reading == "words" or part.column not in worded)[:_MOST_TERMS]


class TrainingMatrix(lgb.Sequence):
    """The encoded training rows. They are encoded one slice at a time, which limits the memory used.

    What is learned from the target is out of fold here, so no row's features depend on its own label.
    """

    batch_size = 100_000

    def __init__(
        self,
        features: Features,
        dataset: Dataset,
        seed: int,
        fitted: Encoder | None = None,
        memory: Memory | None = None,
    ) -> None:
        """`fitted` is an encoder from other rows, to be used as it is."""
        self.dataset, self._seed, self._memory = dataset, seed, {} if memory is None else memory
        self._out_of_fold: dict[int, np.ndarray] = {}
        self._ceilings: dict[int, float] = {}
        if fitted:
            self.encoder = fitted
            return
        vocabularies = {
            name: self._once(name, partial(_vocabulary, dataset.columns[name]))
            for name in category_columns(features)
        }
        self.encoder = Encoder(features, vocabularies)
        fits = [self._once(feature, partial(self._fit, feature)) for feature in features]
        self._out_of_fold = {index: values for index, (_, values) in enumerate(fits) if values is not None}
        scored = dict.fromkeys(feature.parts for feature in features if isinstance(feature, LinearScore))
        models = tuple(self._linear(parts).model for parts in scored)
        self.encoder = Encoder(tuple(feature for feature, _ in fits), vocabularies, models)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:  # type: ignore[override]
        columns = self.dataset.columns
        columns = columns[rows] if isinstance(rows, slice) else rows_of(columns, rows, self.dataset.scratch)
        matrix = self.encoder.encode(columns, leave_out=self._out_of_fold.keys())
        for index, values in self._out_of_fold.items():
            matrix[:, index] = values[rows]
        for index, ceiling in self._ceilings.items():
            matrix[:, index] = np.minimum(matrix[:, index], ceiling)
        return matrix

    def stop_clocks(self, clocks: Sequence[Plain]) -> None:
        """No split can then lie within the latest stretch, so scoring needs no such step."""
        features, dataset = self.encoder.features, self.dataset
        if dataset.times is None:
            return
        for index in (index for index, feature in enumerate(features) if feature in clocks):
            values = self.encoder.read(features[index].parts[0], dataset.columns)[
                latest_stretch(dataset.times)
            ]
            if len(values := values[~np.isnan(values)]):
                self._ceilings[index] = np.quantile(values, 0.01, method="lower")  # a few may be far behind

    def _fit(self, feature: Feature) -> tuple[Feature, np.ndarray | None]:
        """With what it has learned, and its values for the training rows if they differ from the encoder's."""
        if isinstance(feature, LinearScore):
            return feature, self._linear(feature.parts).out_of_fold[:, feature.label or 0]
        if not isinstance(feature, TargetEncoding | Matches):
            return feature, None
        parts = [self.encoder.read(part, self.dataset.columns) for part in feature.parts]
        if isinstance(feature, TargetEncoding):
            return fit_target_encoding(feature, parts, self.dataset, self._folds(FOLDS))
        residuals = self._residuals()[:, feature.label or 0] if feature.statistic == "residual" else None
        return fit_matches(feature, parts, residuals, self._folds(MATCH_FOLDS))

    def _linear(self, parts: tuple[Plain, ...]) -> LinearFit:
        return self._once(
            parts, lambda: fit_linear(parts, self.encoder, self.dataset, self._folds(LINEAR_FOLDS))
        )

    def _residuals(self) -> np.ndarray:
        """What a linear model of the other features misses. Only training needs that model."""
        features = self.encoder.features
        scores = (each.parts for each in features if isinstance(each, LinearScore) and len(each.parts) > 1)
        fit = self._linear(next(scores, ()) or linear_parts(features) or features[0].parts[:1])
        if not self.dataset.classes:
            return fit.targets - fit.out_of_fold
        return fit.targets - Scale(self.dataset.task).predictions(fit.out_of_fold)

    def _folds(self, count: int) -> np.ndarray:
        return self._once(count, lambda: fold_numbers(self.dataset, self._seed, count))

    def _once[T](self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._memory:
            self._memory[key] = make()
        return self._memory[key]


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
