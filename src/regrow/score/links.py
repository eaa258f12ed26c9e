"""The link of each LightGBM objective: what turns raw scores into predictions."""

from enum import IntEnum
from typing import NamedTuple

from regrow.errors import DataError
from regrow.score.text import ModelText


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
