"""The fast scorer, for any LightGBM model."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from regrow.errors import SpecError
from regrow.score.intermediate import to_treelite
from regrow.score.kernel.blocks import leaves_of_blocks, score_blocks, work_area
from regrow.score.kernel.curves import apply_curve
from regrow.score.kernel.masks import BLOCK
from regrow.score.kernel.program import Program, plan_program
from regrow.score.kernel.questions import Questions, plan_questions
from regrow.score.kernel.walk import Paths, plan_paths, score_rows, walk_area
from regrow.score.links import Curve, link_of
from regrow.score.matrices import checked_matrix, in_slices
from regrow.score.nodes import read_nodes
from regrow.score.text import parse_model, text_of


class Forest:
    """A LightGBM model on the vector kernel. Raw scores equal LightGBM's bit for bit.

    Threads can share one, and it can be pickled.
    """

    def __init__(self, model_text: str) -> None:
        model = parse_model(model_text)
        self.features = model.features
        self.outputs = model.outputs
        self.trees = len(model.trees)
        self.iterations = self.trees // self.outputs
        self.nodes = model.nodes
        self._text = model_text
        self._link = link_of(model)
        self._linear = model.linear
        if not self._linear:
            self._nodes = read_nodes(to_treelite(model, number_leaves=True))
        # A block pays for every node however few its rows are; a walk pays for each row's path.
        size = self.nodes / self.trees
        self._most_walked = int(3 + size / (9 * np.log2(size + 1)))
        self._row_nanoseconds = 2 * self.features + 0.3 * self.trees + self.nodes / BLOCK

    @classmethod
    def from_lightgbm(cls, model: Any) -> Self:
        """From a Booster, a fitted scikit-learn estimator of LightGBM's, or the path of a text model."""
        return cls(text_of(model))

    @classmethod
    def from_text(cls, model_text: str) -> Self:
        return cls(model_text)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._text,)

    def __repr__(self) -> str:
        return f"<Forest: {self.trees:,} trees, {self.nodes:,} nodes, {self.features:,} features>"

    def predict(
        self, matrix: Any, raw_score: bool = False, threads: int | None = None, trees: int | None = None
    ) -> np.ndarray:
        """Shape (rows,), or (rows, outputs) with several. `trees` keeps the first so many iterations."""
        matrix, iterations = checked_matrix(matrix, self.features), self._iterations(trees)
        out = np.empty((len(matrix), self.outputs))
        curve, slope, averaged = self._link

        def fill(rows: np.ndarray, scores: np.ndarray) -> None:
            self._sum(rows, iterations, scores)
            if not raw_score and (averaged or curve is not Curve.IDENTITY):
                apply_curve(scores, int(curve), slope, iterations if averaged else 1, scores)

        in_slices(fill, matrix, out, threads, self._row_nanoseconds)
        return out if self.outputs > 1 else out.ravel()

    def leaves(self, matrix: Any, threads: int | None = None, trees: int | None = None) -> np.ndarray:
        """The leaf that each row reaches in each tree, as `Booster.predict(pred_leaf=True)` numbers them."""
        matrix, iterations = checked_matrix(matrix, self.features), self._iterations(trees)
        out = np.empty((len(matrix), iterations * self.outputs), np.int32)

        def fill(rows: np.ndarray, leaves: np.ndarray) -> None:
            if self._linear:
                self._ask_lightgbm(rows, iterations, leaves, pred_leaf=True)
            else:
                leaves_of_blocks(rows, *self._blocks, out.shape[1], work_area(*self._blocks), leaves)

        in_slices(fill, matrix, out, threads, self._row_nanoseconds)
        return out

    def _iterations(self, trees: int | None) -> int:
        if trees is None:
            return self.iterations
        if not isinstance(trees, int | np.integer) or trees < 1:
            raise SpecError(f"trees is {trees!r}. Give a whole number from 1 up, or None for all of them.")
        return min(int(trees), self.iterations)

    def _sum(self, rows: np.ndarray, iterations: int, out: np.ndarray) -> None:
        if self._linear:
            self._ask_lightgbm(rows, iterations, out, raw_score=True)
        elif min(len(rows), BLOCK) <= self._most_walked:
            score_rows(rows, self._paths, iterations * self.outputs, walk_area(self._paths), out)
        else:
            score_blocks(rows, *self._blocks, iterations * self.outputs, work_area(*self._blocks), out)

    def _ask_lightgbm(self, rows: np.ndarray, iterations: int, out: np.ndarray, **what: bool) -> None:
        if len(rows):
            out[:] = self._booster.predict(rows, num_iteration=iterations, num_threads=1, **what).reshape(
                out.shape
            )

    @cached_property
    def _blocks(self) -> tuple[Questions, Program]:
        questions, answer = plan_questions(self._nodes, self.features)
        return questions, plan_program(self._nodes, answer)

    @cached_property
    def _paths(self) -> Paths:
        return plan_paths(self._nodes)

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self._text)
