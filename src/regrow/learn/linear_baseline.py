"""The linear baseline."""

import warnings
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from regrow.datasets.dataset import Dataset
from regrow.evaluate.metrics import Metric
from regrow.learn.lgbm.matrix import Features, TrainingMatrix
from regrow.learn.lgbm.units import capped_weights

type Design = np.ndarray | sparse.csr_array

_REWEIGHTINGS, _NEAR = 20, 0.05
_ONE_HOT_LEVELS = 50
_MAX_DEVIATIONS = 5
_CHUNK_CELLS = 2_000_000
_SHOWN_COEFFICIENTS = 30
_STEPS, _ITERATIONS_PER_STEP = 8, 15


class Linear:
    """Ridge, quantile or logistic regression, on standardised numbers and one-hot categories."""

    def __init__(
        self, metric: Metric, features: Features, dataset: Dataset, is_late: Callable[[], bool]
    ) -> None:
        self._task, self._classes, self._is_late = dataset.task, dataset.classes, is_late
        rows = TrainingMatrix(features, dataset, 0)
        self._encoder = encoder = rows.encoder
        matrix = rows[0 : len(rows)]
        self._numbers = np.setdiff1d(np.arange(len(features)), encoder.categorical)
        vocabularies = [encoder.vocabularies[encoder.names[index]] for index in encoder.categorical]
        self._levels = [vocabulary.levels[:_ONE_HOT_LEVELS] for vocabulary in vocabularies]
        numbers = np.clip(matrix[:, self._numbers], -1e100, 1e100)
        known = np.abs(numbers) < 1e100
        count = np.maximum(known.sum(axis=0), 1)
        self._mean = numbers.sum(axis=0, where=known) / count
        self._spread = np.sqrt(np.square(numbers - self._mean).sum(axis=0, where=known) / count)
        self._spread[self._spread == 0] = np.inf
        design = self._design(matrix)
        weights = capped_weights(dataset.weights)
        if not dataset.classes:
            self._model = Ridge(solver="lsqr", max_iter=100).fit(design, dataset.target, weights)
            if as_quantile := metric.as_quantile(dataset.target, weights):
                self._fit_quantile(design, dataset.target, *as_quantile)
            return
        self._model = LogisticRegression(max_iter=_ITERATIONS_PER_STEP, warm_start=True, tol=1e-3)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            for _ in range(_STEPS):
                self._model.fit(design, dataset.target.astype(np.intp), weights)
                if self._model.n_iter_.max() < _ITERATIONS_PER_STEP or is_late():
                    break

    def __call__(self, columns: pa.Table) -> np.ndarray:
        step = max(_CHUNK_CELLS // len(self._encoder.features), 1)
        return np.concatenate([self._predict(columns.slice(at, step)) for at in range(0, len(columns), step)])

    def coefficients(self) -> dict[str, float]:
        """The largest coefficients. With several classes, each input gives its largest."""
        encoder, found = self._encoder, np.atleast_2d(self._model.coef_)
        names = [encoder.names[index] for index in self._numbers]
        for index, levels in zip(encoder.categorical, self._levels, strict=True):
            names += [f"{encoder.names[index]} = {level}" for level in (*levels, "(other)")]
        values = found[np.abs(found).argmax(axis=0), np.arange(len(names))]
        return {names[at]: float(values[at]) for at in np.argsort(-np.abs(values))[:_SHOWN_COEFFICIENTS]}

    def _fit_quantile(self, design: Design, target: np.ndarray, level: float, weights: np.ndarray) -> None:
        """By reweighted least squares. scikit-learn's exact solver takes minutes on a large table."""
        for step in range(_REWEIGHTINGS + 1):
            residuals = target - self._model.predict(design)
            shift = np.quantile(residuals, level, weights=weights, method="inverted_cdf")
            self._model.intercept_ += shift
            residuals -= shift
            near = _NEAR * np.average(np.abs(residuals), weights=weights)
            if step == _REWEIGHTINGS or not near or self._is_late():
                break
            slopes = np.where(residuals > 0, level, 1 - level)
            reweighted = weights * slopes / np.maximum(np.abs(residuals), near)
            self._model.fit(design, target, reweighted / reweighted.mean())

    def _predict(self, columns: pa.Table) -> np.ndarray:
        design = self._design(self._encoder.encode(columns))
        if not self._classes:
            return self._model.predict(design)
        shares = np.full((len(columns), self._classes), 1e-4)  # For a class with no training rows.
        shares[:, self._model.classes_] = self._model.predict_proba(design)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares[:, 1] if self._task == "binary" else shares

    def _design(self, matrix: np.ndarray) -> Design:
        with np.errstate(all="ignore"):
            numbers = (matrix[:, self._numbers] - self._mean) / self._spread
        numbers = np.nan_to_num(numbers.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS), copy=False)
        if not self._levels:
            return numbers
        others = np.array([len(levels) for levels in self._levels])
        positions = np.fmin(matrix[:, self._encoder.categorical], others) + (others + 1).cumsum() - others - 1
        starts = np.arange(len(matrix) + 1) * len(others)
        ones = (np.ones(positions.size), positions.ravel().astype(np.int32), starts.astype(np.int32))
        one_hot = sparse.csr_array(ones, (len(matrix), (others + 1).sum()))
        return sparse.hstack([sparse.csr_array(numbers), one_hot], format="csr")
