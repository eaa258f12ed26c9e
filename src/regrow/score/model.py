"""A loaded model: from a user's rows to predictions in the user's own labels."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from regrow.checks.profile import Profile, looks_broken
from regrow.errors import DataError
from regrow.notebook import facts_table
from regrow.score.bundle import Bundle
from regrow.score.documents import Metadata
from regrow.score.scorer import LightGBMScorer, Scorer
from regrow.tables.io.reading import read_raw
from regrow.tables.names import distinct, match_columns
from regrow.tables.parse.columns import is_as_written, parse_value
from regrow.tables.raw import RawTable, with_conventions_of
from regrow.tables.schema.preparing import SideReader, parse_table, require_columns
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
        self._sides = sides
        self._types = metadata.schema.all_types()
        self._reads_only_columns = set(self.features) <= self.schema.types.keys()

    @classmethod
    def from_bundle(cls, bundle: Bundle, sides: SideReader | None = None) -> Self:
        return cls(bundle.version, bundle.model_text, bundle.metadata, bundle.profile, sides)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle leaves its project behind, so it asks its caller for side columns, as a bundle does.
        return type(self), (self.version, self.scorer.model_text, self.metadata, self.profile)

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

    @cached_property
    def columns(self) -> list[str]:
        """The columns that rows must have."""
        return self.columns_among(())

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

    def columns_among(self, present: Sequence[str]) -> list[str]:
        """The columns that it needs from a table. Side columns that the table has are not looked up."""
        schema = self.schema
        supplied = []
        for side in schema.sides_for(self.features):
            wanted = schema.side_columns(side).keys() & set(schema.closure(self.features))
            if self._sides is None or match_columns(wanted, present).keys() == wanted:
                supplied.append(side)
        return schema.columns_for(self.features, supplied)

    def prepare(self, raw: RawTable) -> tuple[pa.Table, dict[str, str]]:
        """The model's inputs for each row, and warnings by topic about input that looks broken."""
        raw = with_conventions_of(raw, self._types)
        present = [*raw.cells.column_names, *raw.unread]
        needed = self.columns_among(present)
        require_columns(
            raw.source, present, needed, f"Model {self.version} needs each by name; cells may be empty."
        )
        parsed = parse_table(raw, {name: self._types[name] for name in needed}, self.schema.read)
        inputs = parsed.features(self.schema, self.features, self._sides)
        messages = parsed.warnings(self._types)
        if raw.broken:
            messages["ragged"] = f"Some rows may be misread: {next(iter(raw.broken.values()))}."
        if self.profile:
            messages |= {f"unlike {name}": text for name, text in looks_broken(self.profile, inputs).items()}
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
        if self._reads_only_columns and _is_one_row(rows) and (encoded := self._encode_row(rows)) is not None:
            return self.scorer.predict_matrix(encoded[None], threads)
        return self.scorer.predict(self._inputs(rows, stacklevel=4), threads)

    def _encode_row(self, row: Mapping[str, Any]) -> np.ndarray | None:
        """A fast path for one row. None if a cell cannot be read: the row is then scored as a table."""
        if not row.keys() >= set(self.features):
            fix = f"Model {self.version} needs each of model.columns; a value may be None."
            by_name = {str(name): value for name, value in row.items()}
            row = {
                name: by_name[given]
                for name, given in require_columns("The row", list(by_name), self.features, fix).items()
            }
        types, options = self._types, self.schema.read
        try:
            values = {name: parse_value(row[name], types[name], options, name) for name in self.features}
        except DataError:
            return None
        return self.metadata.preprocessing.encoder.encode_row(values)


def _is_one_row(rows: Rows) -> bool:
    """True for a dict of values, and False for a dict of columns."""
    if not isinstance(rows, Mapping):
        return False
    return not rows or any(
        isinstance(cell, str | bytes) or not hasattr(cell, "__len__") for cell in rows.values()
    )
