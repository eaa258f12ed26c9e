"""Tests of features that need no model: which are redundant, and which show no signal."""

import zlib

import numpy as np
import pyarrow.compute as pc

from regrow.datasets.dataset import Dataset
from regrow.datasets.splits import sample
from regrow.evaluate.signals import bands_of, response, strength
from regrow.learn.lgbm.matrix import Features, TrainingMatrix, columns_of
from regrow.tables.schema.encoding_features import Feature

_CORRELATION = 0.9995
_CORRELATION_ROWS = 2000
_CORRELATION_FEATURES = 500


def without_redundant(features: Features, dataset: Dataset, seed: int) -> tuple[Features, dict[str, str]]:
    """Drops plain features that are constant, id-like or copies, and gives the reason for each dropped column."""
    encoder = TrainingMatrix(features, dataset, seed).encoder
    kept: list[Feature] = []
    reasons: dict[str, str] = {}
    seen: dict[tuple[int, bool], Feature] = {}
    for feature in features:
        [part] = feature.parts
        values = encoder.read(part, dataset.columns)
        missing = np.isnan(values)
        twin = seen.setdefault((zlib.crc32(values.tobytes()), part.reading == "category"), feature)
        if missing.all():
            unique = part.reading == "category" and pc.count(dataset.columns[part.column]).as_py() > 0
            reasons.setdefault(part.column, "id-like: no value repeats" if unique else "always missing")
        elif not missing.any() and values.min() == values.max():
            reasons.setdefault(part.column, "constant")
        elif twin != feature and np.array_equal(
            values, encoder.read(twin.parts[0], dataset.columns), equal_nan=True
        ):
            reasons.setdefault(part.column, f"a copy of {twin.name!r}")
        else:
            kept.append(feature)
    remaining = tuple(kept) or features[:1]  # LightGBM needs a column, if only to ignore it.
    needed = set(columns_of(remaining))
    return remaining, {column: reason for column, reason in reasons.items() if column not in needed}


def signal_strengths(
    features: Features, dataset: Dataset, seed: int, predictions: np.ndarray | None = None
) -> np.ndarray:
    """For each plain feature alone, a z-score for its link to the target, or to the residuals of `predictions`."""
    encoder, responses = TrainingMatrix(features, dataset, seed).encoder, response(dataset, predictions)
    strengths = []
    for feature in features:
        [part] = feature.parts
        category = part.reading == "category"
        fine = bands_of(encoder.read(part, dataset.columns), 16, codes=category)
        strengths.append(strength(fine, responses))
        if not category and fine.max() > 8:  # Fewer bins show a weak trend better.
            strengths[-1] = max(strengths[-1], strength((fine + 5) // 6, responses))
    return np.array(strengths)


def near_copies(features: Features, dataset: Dataset, gains: np.ndarray) -> dict[str, str]:
    """Maps each numeric column to a more important one that ranks the rows in almost the same order."""
    order = [features[index] for index in np.argsort(-gains)]
    names = [
        feature.name for feature in order if len(feature.parts) == 1 and feature.parts[0].reading == "number"
    ]
    names = names[:_CORRELATION_FEATURES]
    if len(names) < 2:
        return {}
    columns = sample(dataset, _CORRELATION_ROWS, 0).widened().columns
    values = [columns[name].to_numpy() for name in names]
    ranks = np.array([np.searchsorted(np.sort(column), column) for column in values])
    with np.errstate(all="ignore"):
        alike = np.tril(np.abs(np.corrcoef(ranks)) >= _CORRELATION, -1)
    return {names[index]: names[alike[index].argmax()] for index in np.flatnonzero(alike.any(axis=1))}
