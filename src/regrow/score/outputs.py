"""The columns that `regrow predict` writes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from regrow.score.model import Model
from regrow.tables.names import distinct


@dataclass(frozen=True)
class Outputs:
    """What to write beside the prediction."""

    keep: tuple[str, ...] = ()
    explain: bool = False
    raw: bool = False
    leaves: bool = False
    trees: int | None = None


def score_columns(
    model: Model, inputs: pa.Table, outputs: Outputs, threads: int | None, *, as_text: bool
) -> tuple[np.ndarray, dict[str, object]]:
    """The predictions for prepared rows, and the output columns. `as_text` writes labels as the data did."""
    scorer = model.scorer
    matrix = scorer.preprocessing.encoder.encode(inputs)
    predictions = scorer.predict_matrix(matrix, threads, outputs.trees)
    columns = prediction_columns(model, predictions, as_text=as_text)
    columns["model_version"] = pa.repeat(model.version, len(matrix))
    if outputs.raw:
        raw = scorer.raw_scores(matrix, threads, outputs.trees)
        columns |= _by_class("raw_score", raw, model)
    if outputs.explain:
        values = scorer.explain(inputs, threads)
        parts = [
            part
            for index, name in enumerate(distinct([*model.features, "base"]))
            for part in _by_class(f"shap_{name}", values[..., index], model).items()
        ]
        # The feature a with the class b_c would get the same name as the feature a_b with the class c.
        columns |= zip(distinct([name for name, _ in parts]), (part for _, part in parts), strict=True)
    if outputs.leaves:
        leaves = scorer.forest.leaves(matrix, threads=threads, trees=outputs.trees)
        columns |= {f"leaf_{tree}": column for tree, column in enumerate(leaves.T)}
    return predictions, columns


def prediction_columns(model: Model, predictions: np.ndarray, *, as_text: bool) -> dict[str, object]:
    if not (labels := model.schema.target.classes):
        return {"prediction": predictions}
    as_written = as_text and all(isinstance(label, str) for label in labels)
    classes = pa.array(labels if as_written else model.classes.tolist())
    return {
        "prediction": classes.take(model.class_indices(predictions)),
        **_by_class("probability", predictions, model),
    }


def _by_class(name: str, values: np.ndarray, model: Model) -> dict[str, object]:
    if values.ndim == 1:
        return {name: values}
    labels = model.schema.target.classes
    return {f"{name}_{label}": column for label, column in zip(labels, values.T, strict=True)}
