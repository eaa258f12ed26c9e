"""LightGBM's parameters: their aliases, and those that regrow cannot allow."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import lightgbm as lgb
import numpy as np

from regrow.errors import SpecError, did_you_mean
from regrow.evaluate.metrics import Metric
from regrow.tables.kinds import Task

Params = dict[str, Any]

CUSTOM = "custom"
RECENCY = "recency"
"""regrow's own: how many times a row's weight halves from the newest row to the oldest."""
CLASS_WEIGHTS = ("is_unbalance", "scale_pos_weight", "class_weight")
"""regrow applies these itself, as row weights, so that it can undo them."""
LOG_LINK = ("poisson", "tweedie", "gamma")
BY_SIGN = ("regression_l1", "quantile", "mape")
"""Their gradient is the sign of the error, and their leaves are set afterwards to a quantile of it."""
IN_TARGET_UNITS = (
    "alpha",
    "fair_c",
    "lambda_l1",
    "min_gain_to_split",
    "max_delta_step",
    "cegb_penalty_split",
)
"""A user who sets one of these means it in the target's own unit."""
OBJECTIVES: dict[Task, tuple[str, ...]] = {
    "binary": ("binary", "cross_entropy"),
    "multiclass": ("multiclass",),
    "regression": ("regression", "regression_l1", "huber", "fair", "quantile", "mape", *LOG_LINK),
    "ranking": ("lambdarank", "rank_xendcg"),
}
BINNING = (
    "max_bin",
    "min_data_in_bin",
    "bin_construct_sample_cnt",
    "use_missing",
    "enable_bundle",
    "is_enable_sparse",
    "data_random_seed",
)
"""Read once, when the rows are binned."""

_OBJECTIVE_ALIASES = {
    **dict.fromkeys(("l2", "mse", "rmse", "regression_l2", "mean_squared_error"), "regression"),
    **dict.fromkeys(("l1", "mae", "mean_absolute_error"), "regression_l1"),
    "softmax": "multiclass",
    "xentropy": "cross_entropy",
    "xendcg": "rank_xendcg",
}
_SKLEARN_ALIASES = {
    "boosting_type": "boosting",
    "n_estimators": "num_iterations",
    "subsample": "bagging_fraction",
    "colsample_bytree": "feature_fraction",
    "min_child_samples": "min_data_in_leaf",
    "reg_alpha": "lambda_l1",
    "reg_lambda": "lambda_l2",
}
_REFUSALS = {
    "Set `threads` instead.": "num_threads",
    "Set `seed` instead.": "seed",
    "Set the spec's `metric` instead.": "metric",
    "regrow stops early by itself.": "early_stopping_round early_stopping_min_delta first_metric_only",
    "The spec's columns decide that.": "num_class categorical_feature label_column weight_column "
    "group_column ignore_column",
    "It spoils probabilities; set scale_pos_weight, which regrow undoes in them.": "pos_bagging_fraction "
    "neg_bagging_fraction",
    "The compiled model could not score such trees.": "linear_tree zero_as_missing",
    "It counts columns by position, which selection changes. To constrain a column, set `monotone`.": (
        "monotone_constraints interaction_constraints feature_contri max_bin_by_feature "
        "cegb_penalty_feature_lazy cegb_penalty_feature_coupled forcedsplits_filename forcedbins_filename"
    ),
    "regrow sets it.": "feature_pre_filter task data valid config input_model output_model machines "
    "num_machines machine_list_filename tree_learner",
}


@cache
def _main_names() -> dict[str, str]:
    """Maps every name of a parameter to its main name."""
    try:
        aliases = lgb.basic._ConfigAliases._get_all_param_aliases()
        names = {alias: main for main, group in aliases.items() for alias in group}
    except (
        AttributeError,
        TypeError,
    ):  # That table is private. Without it, a saved model lists the main names.
        rows = lgb.Dataset(np.zeros((2, 1)), np.zeros(2), params={"verbosity": -1})
        text = lgb.Booster({"verbosity": -1}, rows).model_to_string()
        names = {name: name for name in re.findall(r"(?m)^\[(\w+):", text)} | _SKLEARN_ALIASES
    return names | {"class_weight": "class_weight"}


def under_main_names(given: Mapping[str, Any]) -> Params:
    """The same entries under LightGBM's main names. SpecError for a name that is unknown or not allowed."""
    names = _main_names()
    spellings: dict[str, str] = {}
    for name in given:
        if name not in names:
            raise SpecError(f"{name!r} is not a LightGBM parameter.{did_you_mean(name, names)}")
        for reason, refused in _REFUSALS.items():
            if names[name] in refused.split():
                raise SpecError(f"The LightGBM parameter {name!r} cannot be set. {reason}")
        if (first := spellings.setdefault(names[name], name)) != name:
            raise SpecError(f"{first!r} and {name!r} are the same LightGBM parameter. Keep one.")
    return {main: given[name] for main, name in spellings.items()}


def completed(params: Params, task: Task) -> Params:
    """Replaces aliases in the values, and adds the parameters that LightGBM needs for them to take effect."""
    params = dict(params)
    params["objective"] = objective = main_objective(params["objective"])
    if objective not in (*OBJECTIVES[task], CUSTOM):
        raise SpecError(
            f"{objective!r} is not an objective for a {task} task. Choose from {', '.join(OBJECTIVES[task])}."
        )
    if "boosting" in params:
        params["boosting"] = main_boosting(params["boosting"])
    if uses_goss(params):
        boosting = "gbdt" if params.get("boosting", "goss") == "goss" else params["boosting"]
        params |= {"boosting": boosting, "data_sample_strategy": "goss", "bagging_fraction": 1.0}
    elif params.get("bagging_fraction", 1) != 1:
        params.setdefault("bagging_freq", 1)
    return params


def main_objective(name: object) -> str:
    return _OBJECTIVE_ALIASES.get(str(name).lower(), str(name).lower())


def main_boosting(name: object) -> str:
    main = {"gbrt": "gbdt", "random_forest": "rf"}.get(str(name).lower(), str(name).lower())
    if main not in ("gbdt", "goss", "dart", "rf"):
        raise SpecError(f"boosting is {name!r}. Choose from gbdt, goss, dart and rf.")
    return main


def default_objective(task: Task, metric: Metric) -> str:
    by_metric = {"mae": "regression_l1", "mape": "mape", "quantile": "quantile"}
    return by_metric.get(metric.family, OBJECTIVES[task][0])


def uses_goss(params: Params) -> bool:
    return "goss" in (params.get("boosting"), params.get("data_sample_strategy"))
