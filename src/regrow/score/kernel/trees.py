"""A model's trees on the kernels. Each kernel's tables are planned when that kernel is first used."""

import math
from functools import cached_property

import numpy as np

from regrow.score.kernel.blocks import leaves_of_blocks, score_blocks, work_area
from regrow.score.kernel.masks import BLOCK
from regrow.score.kernel.program import Program, plan_program
from regrow.score.kernel.questions import Questions, plan_questions
from regrow.score.kernel.walk import Paths, plan_paths, score_rows, walk_area
from regrow.score.matrices import in_slices
from regrow.score.nodes import Nodes
from regrow.score.text import Curve, Link
from regrow.system.kernels import Kernel


class KernelTrees:
    def __init__(self, nodes: Nodes, link: Link, features: int, outputs: int) -> None:
        self._nodes, self._link, self._features, self._outputs = nodes, link, features, outputs
        trees, node_count = len(nodes.roots), len(nodes.left) + len(nodes.value)
        # A block pays for every node however few its rows are; a walk pays for each row's path.
        size = node_count / trees
        self._most_walked = int(3 + size / (9 * np.log2(size + 1)))
        self._row_nanoseconds = 2 * features + 0.3 * trees + node_count / BLOCK

    def predict(
        self, matrix: np.ndarray, raw_score: bool, threads: int | None, iterations: int
    ) -> np.ndarray:
        out, trees = np.empty((len(matrix), self._outputs)), iterations * self._outputs
        curve, slope, averaged = self._link

        def fill(rows: np.ndarray, scores: np.ndarray) -> None:
            if min(len(rows), BLOCK) <= self._most_walked:
                score_rows(rows, self._paths, trees, walk_area(self._paths), scores)
            else:
                score_blocks(rows, *self._blocks, trees, work_area(*self._blocks), scores)
            if not raw_score and (averaged or curve is not Curve.IDENTITY):
                apply_curve(scores, int(curve), slope, iterations if averaged else 1, scores)

        in_slices(fill, matrix, out, threads, self._row_nanoseconds)
        return out if self._outputs > 1 else out.ravel()

    def leaves(self, matrix: np.ndarray, threads: int | None, iterations: int) -> np.ndarray:
        out = np.empty((len(matrix), iterations * self._outputs), np.int32)

        def fill(rows: np.ndarray, leaves: np.ndarray) -> None:
            leaves_of_blocks(rows, *self._blocks, out.shape[1], work_area(*self._blocks), leaves)

        in_slices(fill, matrix, out, threads, self._row_nanoseconds)
        return out

    @cached_property
    def _blocks(self) -> tuple[Questions, Program]:
        questions, answer = plan_questions(self._nodes, self._features)
        return questions, plan_program(self._nodes, answer)

    @cached_property
    def _paths(self) -> Paths:
        return plan_paths(self._nodes)


@Kernel
def apply_curve(raw: np.ndarray, curve: int, slope: float, divisor: int, out: np.ndarray) -> None:
    """Raw scores to predictions, by the same operations as LightGBM. `out` may be `raw` itself."""
    outputs = raw.shape[1]
    for row in range(len(raw)):
        highest = -np.inf
        for output in range(outputs):
            score = raw[row, output] / divisor
            if curve == Curve.SIGMOID.value:
                score = 1.0 / (1.0 + math.exp(-slope * score))
            elif curve == Curve.EXPONENTIAL.value:
                score = math.exp(score)
            elif curve == Curve.SOFTPLUS.value:
                score = math.log1p(math.exp(score))
            elif curve == Curve.SIGNED_SQUARE.value:
                score *= abs(score)
            out[row, output] = score
            highest = score if score > highest else highest
        if curve == Curve.SOFTMAX.value:
            total = 0.0
            for output in range(outputs):
                out[row, output] = math.exp(out[row, output] - highest)
                total += out[row, output]
            for output in range(outputs):
                out[row, output] /= total
