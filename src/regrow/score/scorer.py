"""A model ready to score parsed columns: its LightGBM text and the preprocessing of its inputs."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
from msgspec import Struct

from regrow.errors import DataError
from regrow.score.forest import Forest, LightGBMForest
from regrow.score.text import ModelText, parse_model
from regrow.system.threads import default_threads
from regrow.tables.schema.encoding import Encoder

if TYPE_CHECKING:
    from lightgbm import Booster

_CHUNK_CELLS = 8_000_000


class Preprocessing(Struct, frozen=True):
    """All that a model needs beside its LightGBM text."""

    encoder: Encoder
    threshold: float = 0.5
    """For two classes, the probability from which a row is called positive."""
    transform: Literal["log1p"] | None = None
    """The function that was applied to the target before training."""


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
        return np.expm1(outputs) if self.preprocessing.transform else outputs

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
            found = self.booster.predict(
                encoder.encode(columns), pred_contrib=True, num_threads=threads or default_threads()
            )
            values = np.asarray(found).reshape(values.shape)
        values = np.concatenate([encoder.by_input(values[..., :-1]), values[..., -1:]], axis=-1)
        return values if outputs > 1 else values[:, 0]


class LightGBMScorer(Scorer):
    """Scores with LightGBM itself, for example a model on which the vector kernel disagreed with it."""

    @cached_property
    def forest(self) -> LightGBMForest:
        return LightGBMForest(self.model_text)
