"""The learned features that the first model has: without them, text and large categories would be lost."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.datasets.dataset import Dataset
from regrow.learn.lgbm.matrix import Features
from regrow.sampling import sample_rows
from regrow.tables.arrays import is_numeric
from regrow.tables.schema.encoding_features import Feature, LinearScore, Matches, Plain, TargetEncoding
from regrow.tables.words.detection import holds_words

_MANY_LEVELS = 40
_COMMON_LEVELS, _MANY_RARE = 200, 0.2
_MOST_ENCODED_CLASSES, _MOST_SCORED_CLASSES = 4, 30
_SAMPLE = 100_000


def starting_features(plain: Features, dataset: Dataset, *, learns: bool) -> Features:
    """Unless it `learns` features, only the columns that are listed as words get any."""
    features = list(plain)
    for field in dataset.columns.schema:
        name, coded = field.name, Plain(field.name, "category")
        if name in dataset.words:
            features += _of_words(name, dataset)
            features += [Matches((Plain(name, "wording"),), "count")] * (learns and dataset.times is None)
        elif learns and not (is_numeric(field.type) or pa.types.is_timestamp(field.type)):
            cells = dataset.columns[name].take(sample_rows(len(dataset), _SAMPLE)).drop_null()
            counts = np.sort(pc.value_counts(cells).field("counts").to_numpy())[::-1]
            if len(counts) > _MANY_LEVELS and holds_words(name, cells):
                features += [*_of_words(name, dataset), Plain(name, "length")]
            if coded in plain and counts[_COMMON_LEVELS:].sum() > _MANY_RARE * len(cells):
                features.remove(coded)
                features += [TargetEncoding((coded,), "frequency"), *target_encodings((coded,), dataset)]
    return tuple(features)


def target_encodings(parts: tuple[Plain, ...], dataset: Dataset) -> list[Feature]:
    return [TargetEncoding(parts, "target", label) for label in labels_of(dataset, _MOST_ENCODED_CLASSES)]


def linear_scores(parts: tuple[Plain, ...], dataset: Dataset) -> list[Feature]:
    return [LinearScore(parts, label) for label in labels_of(dataset, _MOST_SCORED_CLASSES)]


def labels_of(dataset: Dataset, most: int) -> list[int | None]:
    """The commonest classes, or None if there is one output."""
    if dataset.task != "multiclass":
        return [None]
    return np.argsort(-np.bincount(dataset.target.astype(np.intp)), kind="stable")[:most].tolist()


def _of_words(name: str, dataset: Dataset) -> list[Feature]:
    return linear_scores((Plain(name, "words"),), dataset)
