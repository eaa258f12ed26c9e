"""Fits one peer to one table, on one thread. quality.py runs it in whichever Python has that peer."""

import json
import sys
import time
import timeit
from collections.abc import Callable

import lightgbm as lgb
import numpy as np
import pandas as pd

Predict = Callable[[pd.DataFrame], np.ndarray]


def _lightgbm(rows: pd.DataFrame, target: pd.Series, classes: int, seconds: float) -> Predict:
    model = (lgb.LGBMClassifier if classes else lgb.LGBMRegressor)(n_jobs=1, verbosity=-1).fit(rows, target)
    return model.predict_proba if classes else model.predict


def _flaml(rows: pd.DataFrame, target: pd.Series, classes: int, seconds: float) -> Predict:
    from flaml import AutoML

    task, metric = ("classification", "log_loss") if classes else ("regression", "rmse")
    model = AutoML(
        task=task, metric=metric, time_budget=seconds, estimator_list=["lgbm"], n_jobs=1, verbose=0
    )
    model.fit(rows, target)
    return model.predict_proba if classes else model.predict


def _optuna(rows: pd.DataFrame, target: pd.Series, classes: int, seconds: float) -> Predict:
    """The tuner only tunes, so it gets a refit on all rows on top of its time."""
    from optuna_integration.lightgbm import LightGBMTuner
    from sklearn.model_selection import train_test_split

    objective, metric = {0: ("regression", "rmse"), 2: ("binary", "binary_logloss")}.get(
        classes, ("multiclass", "multi_logloss")
    )
    params = {"objective": objective, "metric": metric, "num_threads": 1, "verbosity": -1}
    params |= {"num_class": classes} if classes > 2 else {}
    parts = train_test_split(rows.index, test_size=0.2, random_state=0, stratify=target if classes else None)
    known, unseen = (lgb.Dataset(rows.loc[part], target[part], free_raw_data=False) for part in parts)
    tuner = LightGBMTuner(
        params,
        known,
        valid_sets=[unseen],
        callbacks=[lgb.early_stopping(50, verbose=False)],
        time_budget=int(seconds),
        show_progress_bar=False,
        optuna_seed=0,
    )
    tuner.run()
    rounds = tuner.get_best_booster().best_iteration
    booster = lgb.train(tuner.best_params, lgb.Dataset(rows, target), rounds)
    return lambda frame: booster.predict(frame, num_threads=1)


def _autogluon(rows: pd.DataFrame, target: pd.Series, classes: int, seconds: float) -> Predict:
    from autogluon.tabular import TabularPredictor

    kind = {0: "regression", 2: "binary"}.get(classes, "multiclass")
    model = TabularPredictor("target", kind, "log_loss" if classes else "rmse", "autogluon", verbosity=0).fit(
        rows.assign(target=target),
        time_limit=seconds,
        presets="best_quality",
        included_model_types=["GBM"],
        num_cpus=1,
    )
    model.persist()
    return model.predict_proba if classes else model.predict


PEERS = {"lightgbm": _lightgbm, "flaml": _flaml, "optuna": _optuna, "autogluon": _autogluon}


def scoring_seconds(predict: Predict, frame: pd.DataFrame) -> float:
    return min(timeit.repeat(lambda: predict(frame), number=1, repeat=3))


def measure(peer: str, table: str, known: int, classes: int, seconds: float) -> dict[str, object]:
    """Learns from the table's first `known` rows and predicts the rest."""
    rows = pd.read_parquet(table)
    target = rows.pop("target").astype(int if classes else float)
    if peer in ("lightgbm", "optuna"):  # the others make features of dates themselves
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("datetime"), "int64"))
    started = time.perf_counter()
    predict = PEERS[peer](rows[:known], target[:known], classes, seconds)
    spent, predictions = time.perf_counter() - started, np.asarray(predict(rows[known:]), float)
    return {
        "predictions": (
            predictions.reshape(len(predictions), -1)[:, -1] if classes == 2 else predictions
        ).tolist(),
        "seconds": spent,
        "scoring": scoring_seconds(predict, rows[known:]),
    }


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
