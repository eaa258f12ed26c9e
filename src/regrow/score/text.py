"""LightGBM's text format: its fields, and the link that turns an objective's raw scores into predictions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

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


class Curve(IntEnum):
    IDENTITY = 0
    SIGMOID = 1
    SOFTMAX = 2
    EXPONENTIAL = 3
    SOFTPLUS = 4
    SIGNED_SQUARE = 5


_CURVES = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), Curve.IDENTITY),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), Curve.IDENTITY),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), Curve.SIGMOID),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), Curve.EXPONENTIAL),
    "multiclass": Curve.SOFTMAX,
    "cross_entropy_lambda": Curve.SOFTPLUS,
}


class Link(NamedTuple):
    curve: Curve
    slope: float  # of the sigmoid
    averaged: bool  # a random forest: divide by the number of iterations first


def link_of(model: ModelText) -> Link:
    name, *options = model.header.get("objective", "").split() or ["custom"]
    if name not in _CURVES:
        raise DataError(f"The model's objective {name!r} is not one of LightGBM's: {', '.join(_CURVES)}.")
    squared = "sqrt" in options and _CURVES[name] is Curve.IDENTITY
    slope = dict(option.partition(":")[::2] for option in options).get("sigmoid", 1)
    return Link(
        Curve.SIGNED_SQUARE if squared else _CURVES[name], float(slope), "average_output" in model.header
    )
