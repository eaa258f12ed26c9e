"""The rows that a model came from, as they were then, and how today's rows stand to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from regrow.datasets.dataset import Dataset
from regrow.tables.arrays import widen


@dataclass(frozen=True, eq=False)
class Past:
    rows: Dataset
    known: np.ndarray
    """The positions of those among `rows` that count."""
    earlier_positions: np.ndarray
    """For each of today's rows, the position in `rows` of what it was; -1 if it is new."""

    @classmethod
    def unchanged(cls, today: Dataset, is_known: np.ndarray) -> Self:
        """Where these of today's rows are all the past, and are still as they were."""
        return cls(today, np.flatnonzero(is_known), np.where(is_known, np.arange(len(today)), -1))

    def differs(self, today: Dataset, rows: np.ndarray, columns: Sequence[str]) -> np.ndarray:
        """For each of these rows of today, none of them new, whether one of the columns has changed."""
        changed = np.zeros(len(rows), bool)
        for name in columns if self.rows is not today and len(rows) else ():
            was = widen(self.rows.columns[name].take(self.earlier_positions[rows]))
            now = widen(today.columns[name].take(rows))
            changed |= pc.coalesce(pc.not_equal(was, now), pc.xor(was.is_null(), now.is_null())).to_numpy()
        return changed
