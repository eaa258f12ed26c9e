"""LightGBM's text format, split into fields. `nodes.read_nodes` reads and checks the trees' numbers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from regrow.errors import DataError

Fields = dict[str, str]

# LightGBM reads any value this close to zero as zero. It is 1e-35 as a float32.
ZERO = 1.0000000180025095e-35

# The bits of a split's decision_type.
CATEGORICAL, MISSING_GOES_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8


@dataclass(frozen=True)
class ModelText:
    header: Fields
    trees: list[Fields]
    features: int
    outputs: int

    @property
    def linear(self) -> bool:
        return any(tree.get("is_linear") == "1" for tree in self.trees)

    @property
    def nodes(self) -> int:
        return sum(2 * int(tree["num_leaves"]) - 1 for tree in self.trees)


def text_of(model: Any) -> str:
    """The text of a Booster, of a fitted scikit-learn estimator of LightGBM's, or in a model file."""
    if isinstance(model, str | os.PathLike):
        try:
            return Path(model).read_text(encoding="utf-8", errors="replace")
        except OSError as error:
            raise DataError(f"Cannot read the model file {str(model)[:200]!r}: {error.strerror}.") from error
    booster = getattr(model, "booster_", model)
    if not hasattr(booster, "model_to_string"):
        raise DataError(
            f"This {type(model).__name__} is not a trained LightGBM model. "
            "Pass a Booster, a fitted estimator, or the path of a file from Booster.save_model."
        )
    return booster.model_to_string()


def parse_model(text: str) -> ModelText:
    """Each `name=value` line becomes a field. A line with no `=`, such as `average_output`, has the value ""."""
    body, end, _ = text.partition("\nend of trees")
    header, *trees = map(_fields, body.split("\nTree="))
    with reading_fields():
        if not end:
            raise ValueError("it has no line 'end of trees'")
        features, outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
        if min(len(trees), features, outputs) < 1 or len(trees) % outputs:
            raise ValueError("it has no trees or no features, or not as many trees for each class")
        if min(int(tree["num_leaves"]) for tree in trees) < 1:
            raise ValueError("a tree has no leaves")
    return ModelText(header, trees, features, outputs)


@contextmanager
def reading_fields() -> Iterator[None]:
    """Turn the errors from a missing or malformed field into a DataError."""
    try:
        yield
    except (KeyError, ValueError) as error:
        why = f"the field {error} is missing" if isinstance(error, KeyError) else error
        raise DataError(
            f"This is not a whole LightGBM text model: {why}. Write it with Booster.save_model."
        ) from error


def numbers(field: str, dtype: type = np.int64) -> np.ndarray:
    return np.fromstring(field, dtype, sep=" ")


def _fields(block: str) -> Fields:
    return dict(line.partition("=")[::2] for line in block.splitlines())
