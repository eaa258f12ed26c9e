"""regrow's training as scikit-learn estimators. They need no project and no Prefect."""

import warnings
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from types import FunctionType
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from regrow.datasets.dataset import Dataset
from regrow.datasets.gap import Gap
from regrow.errors import DataError, SpecError
from regrow.evaluate.metrics import get_metric
from regrow.learn.learner import Learner
from regrow.learn.settings import LearnSettings
from regrow.learn.validate_settings import validate_settings
from regrow.score.model import BrokenInputWarning
from regrow.tables.arrays import is_numeric
from regrow.tables.io.reading import read_raw
from regrow.tables.kinds import ColumnType, Task, words_among
from regrow.tables.options import ReadOptions, seconds
from regrow.tables.parse.inference import infer_options, infer_types
from regrow.tables.raw import RawTable, with_conventions_of
from regrow.tables.schema.preparing import parse_table, require_columns


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):
    """The parameters are settings of regrow.toml: `metric`, `label_delay`, `horizon`, and those under [learn]."""

    _task: ClassVar[Task]

    budget: float = 60
    threads: int | None = None
    _: KW_ONLY
    metric: str | None = None
    label_delay: str | float | None = None
    horizon: str | float | None = None
    trials: int | None = None
    seed: int = 0
    max_nodes: int | None = None
    params: dict[str, Any] | None = None
    monotone: dict[str, int] | None = None
    tuner: str = "tpe"
    space: dict[str, Any] | None = None
    selection: str = "auto"
    learn_features: bool = True
    threshold: float | str | None = None
    transform_target: str | None = None
    """The setting `transform`. scikit-learn keeps that name for a method."""
    categories: str = "native"
    folds: int | None = None
    by_round: dict[str, Any] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        tags.non_deterministic = self.trials is None
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
        entities: Any = None,
    ) -> Self:
        """X is an array, or a pandas, Polars or Arrow frame. It may hold text and dates.

        In cross-validation, rows with the same value in `groups` stay together. With `times`, the folds run forward,
        with the gap of `label_delay` and `horizon`. Where such folds do not fit, they keep `entities` apart.
        """
        settings, columns = self._settings(), self._training_columns(X)
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        if missing := int(pd.isna(y).sum()):
            raise DataError(f"y is missing (NaN) in {missing:,} rows. Leave those rows out.")
        check_consistent_length(np.empty(len(columns)), y, groups, times, entities)
        if len(y) < 2:
            raise DataError(f"Cannot learn from {len(y)} sample. Pass more rows.")
        task, target, classes = self._target(y)
        if task == "ranking" and groups is None:
            raise DataError("Ranker needs each row's query: call fit(X, y, groups=queries).")
        moments, gap = _times_and_gap(times, self.label_delay, self.horizon)
        dataset = Dataset(
            task,
            columns,
            target,
            classes,
            times=moments,
            gap=gap,
            words=words_among(self._types),
            entities=None if entities is None else _entity_codes(entities),
            groups=None if groups is None else _codes(groups),
            weights=None if sample_weight is None else _weights(sample_weight, len(y)),
        )
        metric = get_metric(self.metric, task)
        numbers = [field.name for field in columns.schema if is_numeric(field.type)]
        validate_settings(settings, task, classes, metric, numbers)
        learner = Learner(dataset, settings, metric)
        learner.tune()
        learner.select()
        self.scorer_, self.summary_, self.trials_ = learner.train(), learner.summary(), learner.trials
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain."""
        check_is_fitted(self)
        gains = {importance.column: importance.gain for importance in self.summary_.importances}
        return np.array([gains.get(name, 0.0) for name in self._types])

    def _target(self, y: np.ndarray) -> tuple[Task, np.ndarray, int]:
        return self._task, check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), 0

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        raw = _read(X) if self._by_name and _is_frame(X) else self._read_array(X, reset=False)
        columns = self._parsed(raw, self.scorer_.preprocessing.encoder.inputs)
        return self.scorer_.predict(columns, self.threads)

    def _settings(self) -> LearnSettings:
        given = {name: value for name, value in self.get_params().items() if value is not None}
        given = {
            name: value for name, value in given.items() if name not in ("metric", "label_delay", "horizon")
        }
        given["transform"] = given.pop("transform_target", None)
        try:
            # Parameter grids contain numpy numbers.
            plain = msgspec.to_builtins(
                given, builtin_types=[FunctionType], enc_hook=lambda value: np.asarray(value).tolist()
            )
            return msgspec.convert(plain, LearnSettings).with_functions(Path())
        except msgspec.ValidationError as error:
            raise SpecError(f"{type(self).__name__}: {error}".replace("$.", "")) from None

    def _training_columns(self, X: Any) -> pa.Table:
        self._by_name = _is_frame(X)
        raw = _read(X) if self._by_name else self._read_array(X, reset=True)
        self._types: dict[str, ColumnType] = infer_types(raw)
        if self._by_name:
            self.n_features_in_ = len(self._types)
            self.feature_names_in_ = np.array(list(self._types), object)
        else:  # Whatever its values, a column of a numeric array is a number.
            self._types |= {field.name: "number" for field in raw.cells.schema if is_numeric(field.type)}
        self._options: ReadOptions = infer_options(raw, types=self._types)
        self.unused_ = {
            name: "is empty" if raw.cells[name].null_count == len(raw.cells) else "holds ids"
            for name, kind in self._types.items()
            if kind == "text"
        }
        if self.unused_ and len(raw.cells):
            listed = "; ".join(f"{name!r} {why}" for name, why in list(self.unused_.items())[:8])
            advice = "To learn from a column of labels all the same, give it the category type."
            if len(self.unused_) == len(self._types):
                raise DataError(f"X has no column to learn from: {listed}. {advice}")
            warnings.warn(f"Not learned from: {listed}. {advice}", stacklevel=3)
        return self._parsed(raw, tuple(name for name in self._types if name not in self.unused_))

    def _read_array(self, X: Any, *, reset: bool) -> RawTable:
        """Columns by position."""
        if isinstance(X, list | tuple):
            X = np.array(X, object)  # Otherwise one text would make text of every number.
        matrix = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        if not self._by_name:
            validate_data(self, X, reset=reset, skip_check_array=True)
        elif matrix.shape[1] != self.n_features_in_:
            raise DataError(f"X has {matrix.shape[1]} features, but {self.n_features_in_} are expected.")
        names = [f"x{index}" for index in range(matrix.shape[1])] if reset else list(self._types)
        if matrix.dtype.kind not in "biuf":
            return _read(pd.DataFrame(matrix, columns=names))
        columns = [pa.array(column.astype(np.float64), from_pandas=True) for column in matrix.T]
        return RawTable(pa.table(columns, names), "X")

    def _parsed(self, raw: RawTable, names: tuple[str, ...]) -> pa.Table:
        require_columns(
            "X", raw.cells.column_names, names, "The model needs each by name; cells may be empty."
        )
        parsed = parse_table(
            with_conventions_of(raw, self._types), {name: self._types[name] for name in names}, self._options
        )
        for message in parsed.warnings(self._types).values():
            warnings.warn(message, BrokenInputWarning, stacklevel=4)
        return parsed.table


class Classifier(ClassifierMixin, _Estimator):
    """Tunes, selects and trains a LightGBM classifier within `budget` seconds."""

    def predict_proba(self, X: Any) -> np.ndarray:
        found = super().predict(X)
        return found if found.ndim == 2 else np.column_stack([1 - found, found])

    def predict(self, X: Any) -> np.ndarray:
        found = super().predict(X)
        indexes = found.argmax(axis=1) if found.ndim == 2 else found >= self.scorer_.preprocessing.threshold
        return self.classes_[indexes.astype(np.intp)]

    def _target(self, y: np.ndarray) -> tuple[Task, np.ndarray, int]:
        check_classification_targets(y)
        self.classes_, target = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError("y has only one class, so there is nothing to learn. Add rows of another.")
        return "binary" if len(self.classes_) == 2 else "multiclass", target.astype(float), len(self.classes_)


class Regressor(RegressorMixin, _Estimator):
    """Tunes, selects and trains a LightGBM regressor within `budget` seconds."""

    _task = "regression"


class Ranker(_Estimator):
    """Tunes, selects and trains a LightGBM ranker. `groups` gives each row's query. The best row scores highest."""

    _task = "ranking"

    def score(self, X: Any, y: Any, groups: Any) -> float:
        """NDCG, at the depth of `metric`."""
        metric = get_metric(self.metric, "ranking")
        return metric(np.asarray(y, float), self.predict(X), groups=_codes(groups))


def _weights(given: Any, rows: int) -> np.ndarray:
    given = np.full(rows, given) if np.isscalar(given) else given
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise DataError(
            f"sample_weight has the shape {weights.shape}. Pass one weight for each of the {rows:,} rows."
        )
    return weights


def _times_and_gap(given: Any, *lengths: str | float | None) -> tuple[np.ndarray | None, Gap]:
    """Dates become seconds. Other times that are no numbers give only an order. A missing time is the oldest."""
    named = {name: length for name, length in zip(("label_delay", "horizon"), lengths, strict=True) if length}
    if given is None:
        if named:
            raise SpecError(f"{next(iter(named))} needs each row's time: call fit(X, y, times=dates).")
        return None, Gap()
    times = pd.Series(np.asarray(given))
    if pd.api.types.is_numeric_dtype(times):
        for name, length in named.items():
            if isinstance(length, str) or not 0 <= length < np.inf:
                raise SpecError(
                    f"{name} is {length!r}, but the times are plain numbers. Give a number of 0 or more in their unit."
                )
        values, gap = times.astype(float), Gap(**named)  # type: ignore[arg-type]
    else:
        gap = Gap(**{name: seconds(length, name) for name, length in named.items()})
        dates = pd.to_datetime(times, errors="coerce", utc=True, format="ISO8601")
        values = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        if values.count() < times.count():
            if named:
                raise DataError(
                    f"{next(iter(named))} needs times that are dates or numbers. Convert them first."
                )
            values = times.rank(method="dense")
    return values.fillna(values.min()).to_numpy() if values.count() else None, gap


def _entity_codes(given: Any) -> np.ndarray:
    """Of one column, or of the combinations of several."""
    frame = pd.DataFrame(np.asarray(given))
    return frame.groupby(list(frame), sort=False, dropna=False).ngroup().to_numpy()


def _codes(groups: Any) -> np.ndarray:
    return pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]


def _is_frame(X: Any) -> bool:
    return hasattr(X, "__arrow_c_stream__") and not hasattr(X, "dtype")


def _read(frame: Any) -> RawTable:
    """In scikit-learn an index is never a feature."""
    return read_raw(frame.reset_index(drop=True) if isinstance(frame, pd.DataFrame) else frame)
