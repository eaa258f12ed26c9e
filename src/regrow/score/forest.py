"""The fast scorer for any LightGBM model, and LightGBM's own scoring behind the same methods."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from regrow.errors import SpecError
from regrow.score.matrices import as_float64, checked_matrix
from regrow.score.nodes import read_nodes
from regrow.score.text import ModelText, link_of, parse_model, text_of
from regrow.system.threads import default_threads

if TYPE_CHECKING:
    from lightgbm import Booster

    from regrow.score.kernel.trees import KernelTrees


class LightGBMForest:
    """A model that LightGBM itself scores."""

    def __init__(self, model_text: str) -> None:
        model = parse_model(model_text)
        self.features = model.features
        self.outputs = model.outputs
        self.trees = len(model.trees)
        self.iterations = self.trees // self.outputs
        self.nodes = model.nodes
        self._text = model_text
        self._prepare(model)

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
        outputs = self._ask_lightgbm(matrix, threads, trees, raw_score=raw_score)
        return outputs if self.outputs > 1 else outputs.ravel()

    def leaves(self, matrix: Any, threads: int | None = None, trees: int | None = None) -> np.ndarray:
        return self._ask_lightgbm(matrix, threads, trees, pred_leaf=True)

    def _prepare(self, model: ModelText) -> None:
        """LightGBM reads the text for itself."""

    def _iterations(self, trees: int | None) -> int:
        if trees is None:
            return self.iterations
        if not isinstance(trees, int | np.integer) or trees < 1:
            raise SpecError(f"trees is {trees!r}. Give a whole number from 1 up, or None for all of them.")
        return min(int(trees), self.iterations)

    def _ask_lightgbm(self, matrix: Any, threads: int | None, trees: int | None, **what: Any) -> np.ndarray:
        """Of shape (rows, values). LightGBM gives no width for an empty matrix, so one row stands in."""
        matrix = checked_matrix(matrix, self.features, threads)
        rows = as_float64(matrix) if len(matrix) else np.zeros((1, self.features))
        found = self._booster.predict(
            rows, num_iteration=self._iterations(trees), num_threads=threads or default_threads(), **what
        )
        return np.asarray(found).reshape(len(rows), -1)[: len(matrix)]

    @cached_property
    def _booster(self) -> Booster:
        from lightgbm import Booster

        return Booster(model_str=self._text)


class Forest(LightGBMForest):
    """A LightGBM model on the vector kernel. Raw scores equal LightGBM's bit for bit.

    Threads can share one, and it can be pickled. LightGBM scores a model with linear trees. It also takes
    over, with a warning, if numba cannot import or compile the kernel.
    """

    _kernel: KernelTrees | None = None

    def predict(
        self, matrix: Any, raw_score: bool = False, threads: int | None = None, trees: int | None = None
    ) -> np.ndarray:
        """Shape (rows,), or (rows, outputs) with several. `trees` keeps the first so many iterations."""
        matrix, iterations = checked_matrix(matrix, self.features, threads), self._iterations(trees)
        if kernel := self._kernel:
            try:
                return kernel.predict(matrix, raw_score, threads, iterations)
            except Exception as error:  # noqa: BLE001
                self._give_up_kernel(error)
        return super().predict(matrix, raw_score, threads, iterations)

    def leaves(self, matrix: Any, threads: int | None = None, trees: int | None = None) -> np.ndarray:
        """The leaf that each row reaches in each tree, as `Booster.predict(pred_leaf=True)` numbers them."""
        matrix, iterations = checked_matrix(matrix, self.features, threads), self._iterations(trees)
        if kernel := self._kernel:
            try:
                return kernel.leaves(matrix, threads, iterations)
            except Exception as error:  # noqa: BLE001
                self._give_up_kernel(error)
        return super().leaves(matrix, threads, iterations)

    def _prepare(self, model: ModelText) -> None:
        nodes, link = read_nodes(model), link_of(model)
        if not model.linear:
            try:
                from regrow.score.kernel.trees import KernelTrees

                self._kernel = KernelTrees(nodes, link, self.features, self.outputs)
            except Exception as error:  # noqa: BLE001
                self._give_up_kernel(error)

    def _give_up_kernel(self, error: Exception) -> None:
        """The kernel uses numba's low-level interfaces, so another numba may raise any kind of error."""
        if isinstance(error, MemoryError):
            raise error
        self._kernel = None
        warnings.warn(
            f"regrow's fast kernel failed with {error!r:.200}. LightGBM gives the same scores, but more "
            "slowly. Check that numba is installed and fits this version of NumPy.",
            RuntimeWarning,
            stacklevel=3,
        )
