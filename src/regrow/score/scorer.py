"""A model ready to score parsed columns: its LightGBM text and the preprocessing of its inputs."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
from msgspec import Struct

from regrow.errors import DataError
from regrow.score.forest import Forest, LightGBMForest
from regrow.score.text import Curve, ModelText, link_of, parse_model
from regrow.system.threads import default_threads
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Plain
from regrow.tables.schema.level import Level

if TYPE_CHECKING:
    from lightgbm import Booster

_CHUNK_CELLS = 8_000_000


class Preprocessing(Struct, frozen=True, dict=True):
    """All that a model needs beside its LightGBM text."""

    encoder: Encoder
    threshold: float = 0.5
    """For two classes, the probability from which a row is called positive."""
    transform: Literal["log1p"] | None = None
    """The function that was applied to the target before training."""
    level: Level | None = None
    """The trees predict the target's difference from it, or its ratio to it."""

    @cached_property
    def level_index(self) -> int:
        """The matrix column that holds the level."""
        assert self.level
        return self.encoder.features.index(Plain(self.level.column, "number"))


class Scorer:
    def __init__(self, model_text: str, preprocessing: Preprocessing) -> None:
        self.model_text = model_text
        self.preprocessing = preprocessing

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model_text, self.preprocessing)

    @cached_property
    def forest(self) -> LightGBMForest:
        return Forest(self.model_text)

    @cached_property
    def parsed(self) -> ModelText:
        return parse_model(self.model_text)

    @cached_property
    def booster(self) -> Booster:
        from lightgbm import Booster

        return Booster(model_str=self.model_text)

    def predict(self, columns: pa.Table, threads: int | None = None) -> np.ndarray:
        """P(positive), a value or a ranking score for each row; for several classes, (rows, classes)."""
        encoder = self.preprocessing.encoder
        step = max(_CHUNK_CELLS // len(encoder.features), 1)
        chunks = (columns.slice(start, step) for start in range(0, max(len(columns), 1), step))
        return np.concatenate([self.predict_matrix(encoder.encode(chunk), threads) for chunk in chunks])

    def predict_matrix(
        self, matrix: np.ndarray, threads: int | None = None, trees: int | None = None
    ) -> np.ndarray:
        outputs = self.forest.predict(matrix, False, threads, trees)
        if level := self.preprocessing.level:
            return level.restored(outputs, matrix[:, self.preprocessing.level_index])
        return np.expm1(outputs) if self.preprocessing.transform else outputs

    def raw_scores(
        self, matrix: np.ndarray, threads: int | None = None, trees: int | None = None
    ) -> np.ndarray:
        """Before the link, and with the level."""
        raw = self.forest.predict(matrix, raw_score=True, threads=threads, trees=trees)
        factors, addends = self._level_terms(matrix)
        return raw * factors + addends if self.preprocessing.level else raw

    def _level_terms(self, matrix: np.ndarray) -> tuple[Any, Any]:
        """What each row's level multiplies the trees' raw score by, and what it adds."""
        if (level := self.preprocessing.level) is None:
            return 1, 0
        levels = level.of(matrix[:, self.preprocessing.level_index])
        if level.form == "difference":
            return 1, levels
        return (1, np.log(levels)) if link_of(self.parsed).curve is Curve.EXPONENTIAL else (levels, 0)

    def explain(self, columns: pa.Table, threads: int | None = None) -> np.ndarray:
        """SHAP values by `encoder.inputs`, then the base value; they sum to the raw score.

        The shape is (rows, inputs + 1), or (rows, classes, inputs + 1).
        """
        if self.parsed.linear:
            raise DataError(
                "LightGBM has no SHAP values for linear trees. Score without explanations, or train the model "
                "with linear_tree = false."
            )
        encoder, outputs = self.preprocessing.encoder, self.booster.num_model_per_iteration()
        values = np.empty((len(columns), outputs, len(encoder.features) + 1))
        if len(columns):
            matrix = encoder.encode(columns)
            found = self.booster.predict(matrix, pred_contrib=True, num_threads=threads or default_threads())
            values = np.asarray(found).reshape(values.shape)
            if self.preprocessing.level:
                self._add_level(values[:, 0], matrix)
        values = np.concatenate([encoder.by_input(values[..., :-1], columns), values[..., -1:]], axis=-1)
        return values if outputs > 1 else values[:, 0]

    def _add_level(self, values: np.ndarray, matrix: np.ndarray) -> None:
        """The base value is that of a row with the usual level, and the level's feature gets the rest."""
        (factors, addends), usual = (
            self._level_terms(matrix),
            self._level_terms(np.full_like(matrix[:1], np.nan)),
        )
        base = values[:, -1] * usual[0] + usual[1]
        values *= np.reshape(factors, (-1, 1))
        values[:, self.preprocessing.level_index] += values[:, -1] + addends - base
        values[:, -1] = base


class LightGBMScorer(Scorer):
    """Scores with LightGBM itself, for example a model on which the vector kernel disagreed with it."""

    @cached_property
    def forest(self) -> LightGBMForest:
        return LightGBMForest(self.model_text)
