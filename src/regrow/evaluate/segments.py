"""Segments: the rows of each value of a column, and their scores."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from regrow.datasets.dataset import Dataset
from regrow.evaluate.metrics import Metric
from regrow.evaluate.verdicts import SegmentScore
from regrow.tables.arrays import widen

_FEWEST_ROWS, _MOST_LEVELS = 20, 60


class Segment(NamedTuple):
    column: str
    value: str | None
    rows: np.ndarray

    def __str__(self) -> str:
        return f"where {self.column!r} is {'empty' if self.value is None else repr(self.value[:60])}"


def segments_of(dataset: Dataset) -> Iterator[Segment]:
    """Those that are large enough to judge: column by column, the largest first."""
    if (table := dataset.segments) is None or not len(dataset):
        return
    for name in table.column_names:
        coded = pc.dictionary_encode(widen(table[name]), "encode").combine_chunks()
        values, codes = coded.dictionary.cast("string"), coded.indices.to_numpy()
        sizes = np.bincount(codes)
        for code in np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]:
            if sizes[code] >= _FEWEST_ROWS:
                yield Segment(name, values[code].as_py(), np.flatnonzero(codes == code))


def segment_scores(
    metric: Metric, dataset: Dataset, predictions: np.ndarray, champion: np.ndarray | None = None
) -> tuple[SegmentScore, ...]:
    def score(scored: np.ndarray | None, rows: np.ndarray) -> float | None:
        if scored is None:
            return None
        groups = None if dataset.groups is None else dataset.groups[rows]
        value = metric(dataset.target[rows], scored[rows], weights[rows], groups)
        return float(value) if math.isfinite(value) else None

    weights = dataset.row_weights
    return tuple(
        SegmentScore(column, value, len(rows), score(predictions, rows), score(champion, rows))
        for column, value, rows in segments_of(dataset)
    )
