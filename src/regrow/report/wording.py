"""The names under which the report shows regrow's terms."""

from datetime import UTC, datetime

from regrow.tables.schema.schema import Label

_METRICS = {"logloss": "log loss", "average_precision": "average precision", "r2": "R²"}
_ACRONYMS = ("auc", "f1", "rmse", "mae", "mape", "ndcg")
_BASELINES = {"constant": "constant guess", "linear": "linear model", "default_lightgbm": "default LightGBM"}


def metric_name(metric: str) -> str:
    return metric.upper() if metric.partition("@")[0] in _ACRONYMS else _METRICS.get(metric, metric)


def metric_title(metric: str, higher_is_better: bool) -> str:
    return f"{metric_name(metric)} ({'higher' if higher_is_better else 'lower'} is better)"


def rival_name(name: str) -> str:
    return _BASELINES.get(name, name)


def class_name(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def moment(at: datetime) -> str:
    """In UTC, since a report is passed around."""
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
