"""A loaded model: from a user's rows to predictions in the user's own labels."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from regrow.checks.profile import Profile, looks_broken
from regrow.errors import DataError
from regrow.history.computing import History
from regrow.history.scoring import Carried, HistoryReader
from regrow.notebook import facts_table
from regrow.score.bundle import Bundle
from regrow.score.documents import Metadata
from regrow.score.inputs import Inputs
from regrow.score.scorer import LightGBMScorer, Scorer
from regrow.tables.io.reading import read_raw
from regrow.tables.names import distinct
from regrow.tables.parse.columns import is_as_written
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import SideReader
from regrow.tables.schema.target import typed_labels

if TYPE_CHECKING:
    import pandas as pd
    from lightgbm import Booster

Rows = Any
"""A pandas, Polars or Arrow frame, a file's path, a list of dicts, or one row as a dict."""


class BrokenInputWarning(UserWarning):
    """Rows were scored, but they do not look like the training rows."""


class Model:
    def __init__(
        self,
        version: str,
        model_text: str,
        metadata: Metadata,
        profile: Profile | None,
        sides: SideReader | None = None,
        history: HistoryReader | None = None,
    ) -> None:
        self.version, self.metadata, self.profile, self.schema = version, metadata, profile, metadata.schema
        self.scorer = (Scorer if metadata.kernel_agrees else LightGBMScorer)(
            model_text, metadata.preprocessing
        )
        target = metadata.schema.target
        self.task = target.task
        self.classes = typed_labels(target.classes, is_as_written(target.name, metadata.schema.read))
        """In the order of `predict_proba`'s columns; of two, the positive one is last."""
        self.features = metadata.preprocessing.encoder.inputs
        self.inputs = Inputs(version, self.schema, self.features, sides, history)

    @classmethod
    def from_bundle(
        cls, bundle: Bundle, sides: SideReader | None = None, history: HistoryReader | None = None
    ) -> Self:
        """Without a `history`, it has the one that the bundle carries, if any."""
        history = history or (Carried(bundle.history) if bundle.history else None)
        return cls(bundle.version, bundle.model_text, bundle.metadata, bundle.profile, sides, history)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle leaves its project behind. As a bundle does, it takes its history along and asks for side columns.
        history = self.inputs.history and Carried(self.inputs.history.tables())
        return type(self), (self.version, self.scorer.model_text, self.metadata, self.profile, None, history)

    def __repr__(self) -> str:
        predicts = f"{self.schema.target.name!r} from {len(self.columns)} columns"
        return f"<regrow model {self.version}: {self.task}, {predicts}>"

    def _repr_html_(self) -> str:
        forest = self.scorer.forest
        facts: dict[str, str | list | None] = {
            "predicts": f"{self.schema.target.name} ({self.task})",
            "classes": self.classes.tolist(),
            "threshold": f"{self.metadata.preprocessing.threshold:.3g}" if self.task == "binary" else None,
            "columns": self.columns,
            "size": f"{forest.trees:,} trees, {forest.nodes:,} nodes",
        }
        return facts_table(f"regrow model {self.version}", facts)

    @property
    def columns(self) -> list[str]:
        """The columns that rows must have."""
        return self.inputs.columns

    @property
    def booster(self) -> Booster:
        """The LightGBM model. It reads the matrix that `encode` makes."""
        return self.scorer.booster

    def predict(self, rows: Rows, threads: int | None = None) -> Any:
        """Labels or values, as an array; for one row as a dict, the one label or value."""
        predictions = self._predictions(rows, threads)
        if len(self.classes):
            predictions = self.classes[self.class_indices(predictions)]
        return predictions.item(0) if _is_one_row(rows) else predictions

    def predict_proba(self, rows: Rows, threads: int | None = None) -> np.ndarray:
        """Each class's probability, in the order of `classes`: (rows, classes), or (classes,) for a dict."""
        if not len(self.classes):
            raise DataError(f"A {self.task} model gives no probabilities. Call predict.")
        predictions = self._predictions(rows, threads)
        if predictions.ndim == 1:
            predictions = np.array([1 - predictions, predictions]).T
        return predictions[0] if _is_one_row(rows) else predictions

    def explain(self, rows: Rows, threads: int | None = None) -> pd.DataFrame:
        """SHAP values by feature, and a last column `base`, or `base_2` if a feature has that name.

        Each row sums to its raw score. With more than two classes the columns have two levels: class, then feature.
        """
        import pandas as pd

        values = self.scorer.explain(self._inputs(rows), threads)
        names = distinct([*self.features, "base"])
        columns = names if values.ndim == 2 else pd.MultiIndex.from_product([self.classes, names])
        index = rows.index if isinstance(rows, pd.DataFrame) else None
        return pd.DataFrame(values.reshape(len(values), len(columns)), index=index, columns=columns)

    def encode(self, rows: Rows) -> np.ndarray:
        """The float64 matrix that `booster` reads."""
        return self.metadata.preprocessing.encoder.encode(self._inputs(rows))

    def class_indices(self, predictions: np.ndarray) -> np.ndarray:
        if predictions.ndim == 2:
            return predictions.argmax(axis=1)
        return (predictions >= self.metadata.preprocessing.threshold).view(np.uint8)

    def prepare(self, raw: RawTable, history: History | None = None) -> tuple[pa.Table, dict[str, str]]:
        """The model's inputs for each row, and warnings by topic about input that looks broken."""
        inputs, messages = self.inputs.of_table(raw, history)
        if raw.broken:
            messages["ragged"] = f"Some rows may be misread: {next(iter(raw.broken.values()))}."
        if self.profile:
            own = inputs.drop_columns([name for name in self.features if name in self.schema.history])
            messages |= {f"unlike {name}": text for name, text in looks_broken(self.profile, own).items()}
        return inputs, messages

    def _inputs(self, rows: Rows, stacklevel: int = 3) -> pa.Table:
        """Warnings point at the line that called the public method, `stacklevel` frames up."""
        if isinstance(rows, Mapping | list):
            import pandas as pd

            rows = pd.DataFrame([rows] if _is_one_row(rows) else rows, dtype=object)
        inputs, messages = self.prepare(read_raw(rows, self.schema.read))
        for message in messages.values():
            warnings.warn(message, BrokenInputWarning, stacklevel=stacklevel)
        return inputs

    def _predictions(self, rows: Rows, threads: int | None) -> np.ndarray:
        if _is_one_row(rows) and (values := self.inputs.of_row(rows, _warn_of_row)) is not None:
            return self.scorer.predict_matrix(
                self.metadata.preprocessing.encoder.encode_row(values)[None], threads
            )
        return self.scorer.predict(self._inputs(rows, stacklevel=4), threads)


def _warn_of_row(message: str) -> None:
    warnings.warn(message, BrokenInputWarning, skip_file_prefixes=(str(Path(__file__).parent),))


def _is_one_row(rows: Rows) -> bool:
    """True for a dict of values, and False for a dict of columns."""
    if not isinstance(rows, Mapping):
        return False
    return not rows or any(
        isinstance(cell, str | bytes) or not hasattr(cell, "__len__") for cell in rows.values()
    )
