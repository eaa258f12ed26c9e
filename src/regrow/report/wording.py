"""How numbers, metrics, classes and times are written in the report."""

import math
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from regrow.figures import figure, percent
from regrow.score.documents import Evaluation
from regrow.tables.schema.schema import Label

Unit = Literal["number", "count", "share", "time"]
"""A count has whole ticks, a share is shown in percent, and a time is seconds since 1970."""

_METRICS = {"logloss": "log loss", "average_precision": "average precision", "r2": "R²"}
_ACRONYMS = ("auc", "f1", "rmse", "mae", "mape", "ndcg")
_BASELINES = {"constant": "constant guess", "linear": "linear model", "default_lightgbm": "default LightGBM"}
_BASELINES |= {"last_value": "last value", "seasonal": "value a season ago"}


def shown(value: float | None, unit: Unit = "number", digits: int = 4) -> str:
    """One value, for a label, a tooltip or a table."""
    if value is None or not math.isfinite(value):
        return "–"
    if unit == "time":
        return str(np.datetime64(int(value), "s"))[:10]
    if unit == "share":
        text = f"{value:.1%}" if 0.001 <= abs(value) < 0.999 else percent(value)
    else:
        may_be_a_year = unit == "number" and 1800 <= value < 2200
        text = f"{value:.0f}" if may_be_a_year else figure(value, digits)
    return "−" + text[1:] if text[0] == "-" else text


def metric_name(metric: str) -> str:
    return metric.upper() if metric.partition("@")[0] in _ACRONYMS else _METRICS.get(metric, metric)


def metric_title(metric: str, higher_is_better: bool) -> str:
    return f"{metric_name(metric)} ({'higher' if higher_is_better else 'lower'} is better)"


def loss_title(evaluation: Evaluation) -> str:
    return "1 − " * evaluation.higher_is_better + metric_name(evaluation.metric)


def reference_name(name: str) -> str:
    return _BASELINES.get(name, name)


def class_name(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def utc_time(at: datetime) -> str:
    """In UTC, since a report is passed around."""
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
