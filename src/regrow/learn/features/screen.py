"""What generated features are screened on: a half-trained model's residuals on the first fold's training rows."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from regrow.datasets.splits import sample
from regrow.evaluate.signals import bins_of, response, unexplained
from regrow.learn.features.importance import by_gain
from regrow.learn.validation.incumbent import Incumbent

_ROWS, _CELLS, _PARTS, _ROUNDS = 16_000, 120_000, 16, 40


class Screen:
    """The validation rows are left out, because they must be a fair test of the features chosen here."""

    def __init__(
        self, incumbent: Incumbent, deadline: float, rows: int = _ROWS, parts: int = _PARTS, rounds: int = 0
    ) -> None:
        cv, best = incumbent.cv, incumbent.best
        problem, matrix = cv.problem, cv.folds[0].binned.matrix
        self._budget, self._deadline = problem.budget, deadline
        numbered = replace(matrix.dataset, ids=np.arange(len(matrix)))
        self.rows = taken = sample(numbered, min(rows, _CELLS // problem.outputs), 0)
        assert taken.ids is not None
        predictions = best.boosters[0].predictions(
            matrix[taken.ids], rounds or min(max(best.rounds // 3, 1), _ROUNDS)
        )
        self.residuals = response(taken, predictions)
        usable = dict.fromkeys(
            part
            for feature in by_gain(cv, best)
            for part in feature.parts
            if part.column not in problem.settings.monotone
            and part.column not in taken.words
            and part.reading != "words"
        )
        self.parts = list(usable)[:parts]
        # The time since another date is safe, even where the time itself is not.
        self.parts += [
            part for part in problem.clocks.rising if part.reading == "time" and part not in self.parts
        ]
        self.values = {part: matrix.encoder.read(part, taken.columns) for part in self.parts}
        self.bins = {part: bins_of(self.values[part], 32, part.reading == "category") for part in self.parts}

    @cached_property
    def interactions(self) -> np.ndarray:
        """What no single column explains of the residuals."""
        left = self.residuals
        for bins in self.bins.values():
            left = unexplained(bins, left)
        return left

    def in_time[T](self, candidates: Iterable[T]) -> list[T]:
        return list(itertools.takewhile(lambda _: self._budget.spent < self._deadline, candidates))
