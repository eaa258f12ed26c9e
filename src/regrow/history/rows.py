"""Some rows together with the history that gives them their features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from regrow.history.computing import History
from regrow.history.sources import ROW, Source, without_labels
from regrow.system.spill import rows_of
from regrow.tables.schema.history_features import Term


@dataclass(frozen=True, eq=False)
class RowHistory:
    history: History
    table: pa.Table
    """Parsed rows with the column TIME."""
    positions: np.ndarray | None = None
    """Which of them are meant, if not all."""

    @property
    def rows(self) -> pa.Table:
        return self.table if self.positions is None else rows_of(self.table, self.positions)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, positions=rows if self.positions is None else self.positions[rows])

    def without_labels_of(self, row_ids: np.ndarray) -> Self:
        """With a history that lacks the labels of these stored rows."""
        table = self.history.sources[None].table
        source = Source(without_labels(table, np.isin(table[ROW].to_numpy(), row_ids)))
        return replace(self, history=History(self.history.schema, {**self.history.sources, None: source}))

    def columns(self, terms: Sequence[Term]) -> Iterator[pa.ChunkedArray]:
        return map(as_column, self.history.compute(terms, self.rows))


def as_column(values: np.ndarray) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(values, from_pandas=True)])
