"""Labelled rows, in the form that training and evaluation take."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from regrow.datasets.gap import Gap
from regrow.history.rows import RowHistory
from regrow.system.spill import rows_of, spilled_columns
from regrow.tables.arrays import compact, widened
from regrow.tables.kinds import Task
from regrow.tables.schema.history_features import HistoryFeature


@dataclass(frozen=True, eq=False)
class Dataset:
    task: Task
    columns: pa.Table
    """Parsed features: float64, string (a category) or timestamp[us], or their compact forms; null where missing."""
    target: np.ndarray
    """float64, never missing: a value, a relevance grade or a class index (1 is the positive class)."""
    classes: int = 0
    """How many classes there are; 0 for regression and ranking."""
    times: np.ndarray | None = None
    """float64: seconds since 1970, or the time column's own numbers."""
    groups: np.ndarray | None = None
    """int64 codes of rows that belong together; for ranking, the queries. In any order."""
    weights: np.ndarray | None = None
    ids: np.ndarray | None = None
    """int64: the caller's id for each row."""
    scratch: Path | None = None
    """Where a large selection of its rows goes, in place of memory."""
    gap: Gap = field(default_factory=Gap)
    entities: np.ndarray | None = None
    """int64 codes of what comes back at other times, such as customers."""
    segments: pa.Table | None = None
    """The columns by whose values labels and scores are checked."""
    history: RowHistory | None = None
    """Gives these rows their history features."""
    words: Collection[str] = ()
    """The string columns that are text to learn from, not categories."""

    def __len__(self) -> int:
        return len(self.target)

    @property
    def queries(self) -> np.ndarray | None:
        return self.groups if self.task == "ranking" else None

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def has_weight(self) -> np.ndarray:
        """A row of weight 0 may hold any label. If all weights are 0, all rows count, for training to refuse them."""
        weights = self.weights
        return weights != 0 if weights is not None and weights.any() else np.ones(len(self), bool)

    def widened(self) -> Self:
        return replace(self, columns=widened(self.columns))

    def without_columns(self) -> Self:
        return replace(self, columns=self.columns.select([]))

    def without_zero_weights(self) -> Self:
        kept = self.has_weight()
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions."""
        return replace(
            self,
            columns=rows_of(self.columns, rows, self.scratch),
            target=self.target[rows],
            times=None if self.times is None else self.times[rows],
            groups=None if self.groups is None else self.groups[rows],
            weights=None if self.weights is None else self.weights[rows],
            ids=None if self.ids is None else self.ids[rows],
            entities=None if self.entities is None else self.entities[rows],
            segments=None if self.segments is None else rows_of(self.segments, rows),
            history=None if self.history is None else self.history.take(rows),
        )

    def with_history(self, features: Mapping[str, HistoryFeature]) -> Self:
        """With a column for each of these features that it lacks."""
        present = set(self.columns.column_names)
        if not (lacking := {name: each for name, each in features.items() if name not in present}):
            return self
        assert self.history
        added = spilled_columns(map(compact, self.history.columns(list(lacking.values()))), self.scratch)
        return replace(
            self, columns=pa.table([*self.columns.columns, *added], [*self.columns.column_names, *lacking])
        )
