"""The recent level, to which a numeric target may be learned as a difference or a ratio."""

from typing import Literal

import numpy as np
from msgspec import Struct


class Level(Struct, frozen=True):
    column: str
    form: Literal["difference", "ratio"]
    fallback: float
    """For a row that has no level, such as a new entity's."""
    cushion: float = 0
    """For a ratio, it is added to the level, which may be 0."""

    @property
    def in_words(self) -> str:
        return f"{'difference from' if self.form == 'difference' else 'ratio to'} {self.column!r}"

    def of(self, cells: np.ndarray) -> np.ndarray:
        levels = np.where(np.isnan(cells), self.fallback, cells)
        return levels if self.form == "difference" else np.maximum(levels, 0) + self.cushion

    def relative(self, target: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return target - self.of(cells) if self.form == "difference" else target / self.of(cells)

    def restored(self, relative: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return relative + self.of(cells) if self.form == "difference" else relative * self.of(cells)
