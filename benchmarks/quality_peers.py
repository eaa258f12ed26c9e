"""Fits one peer to one table, on one thread. quality.py runs it in whichever Python has that peer."""

import json
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd

Predict = Callable[[pd.DataFrame], np.ndarray]
_MANY_LEVELS = 40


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


def _autogluon(
    rows: pd.DataFrame, target: pd.Series, classes: int, seconds: float, **models: object
) -> Predict:
    from autogluon.tabular import TabularPredictor

    kind = {0: "regression", 2: "binary"}.get(classes, "multiclass")
    model = TabularPredictor("target", kind, "log_loss" if classes else "rmse", "autogluon", verbosity=0).fit(
        rows.assign(target=target), time_limit=seconds, presets="best_quality", num_cpus=1, **models
    )
    model.persist()
    return model.predict_proba if classes else model.predict


def _tabprep(rows: pd.DataFrame, target: pd.Series, classes: int, seconds: float) -> Predict:
    """Without stacking, so that all the time goes to the bagged models and their blend."""
    from autogluon.tabular.configs.zeroshot.zeroshot_portfolio_cpu_2025_12_18 import (
        hyperparameter_portfolio_zeroshot_cpu_2025_12_18 as portfolio,
    )

    options = {"num_bag_folds": 5, "num_stack_levels": 0, "dynamic_stacking": False}
    return _autogluon(
        rows, target, classes, seconds, hyperparameters={"GBM_PREP": portfolio["GBM_PREP"]}, **options
    )


def _catboost(rows: pd.DataFrame, target: pd.Series, classes: int, seconds: float) -> Predict:
    """The mean of five early-stopped folds. Columns of several words are its text features as well."""
    from catboost import CatBoostClassifier, CatBoostRegressor
    from sklearn.model_selection import KFold

    labels = list(rows.select_dtypes("category"))
    wordy = [
        name
        for name in labels
        if rows[name].nunique() > _MANY_LEVELS and rows[name].astype(str).str.contains(" ").mean() > 0.2
    ]

    def prepared(frame: pd.DataFrame) -> pd.DataFrame:
        cells = {name: frame[name].astype(str).fillna("") for name in labels}
        return frame.assign(**cells, **{f"{name} text": cells[name] for name in wordy})

    class Deadline:
        def __init__(self) -> None:
            self.at = time.perf_counter() + seconds / 5

        def after_iteration(self, _: object) -> bool:
            return time.perf_counter() < self.at

    table, models = prepared(rows), []
    columns = {"cat_features": labels, "text_features": [f"{name} text" for name in wordy]}
    for known, unseen in KFold(5, shuffle=True, random_state=0).split(table):
        model = (CatBoostClassifier if classes else CatBoostRegressor)(
            iterations=10_000, learning_rate=0.06, thread_count=1, verbose=0, **columns
        )
        validation = table.iloc[unseen], target[unseen]
        options = {"eval_set": validation, "early_stopping_rounds": 100, "callbacks": [Deadline()]}
        models.append(model.fit(table.iloc[known], target[known], **options))
    method = "predict_proba" if classes else "predict"
    return lambda frame: np.mean([getattr(each, method)(prepared(frame)) for each in models], axis=0)


def _skrub(rows: pd.DataFrame, target: pd.Series, classes: int, seconds: float) -> Predict:
    """Its default vectorizer, and a LightGBM that stops early."""
    from sklearn.model_selection import train_test_split
    from skrub import TableVectorizer

    as_text = dict.fromkeys(rows.select_dtypes("category"), "str")
    vectorizer = TableVectorizer()
    matrix = vectorizer.fit_transform(rows.astype(as_text)).to_numpy(float)
    known, unseen, labels, unseen_labels = train_test_split(matrix, target, test_size=0.1, random_state=0)
    model = (lgb.LGBMClassifier if classes else lgb.LGBMRegressor)(
        n_estimators=2000, learning_rate=0.05, colsample_bytree=0.5, n_jobs=1, verbosity=-1
    )
    model.fit(
        known, labels, eval_set=(unseen, unseen_labels), callbacks=[lgb.early_stopping(50, verbose=False)]
    )
    predict = model.predict_proba if classes else model.predict
    return lambda frame: predict(vectorizer.transform(frame.astype(as_text)).to_numpy(float))


PEERS = {
    "lightgbm": _lightgbm,
    "flaml": _flaml,
    "optuna": _optuna,
    "autogluon": partial(_autogluon, included_model_types=["GBM"]),
    "tabprep": _tabprep,
    "catboost": _catboost,
    "skrub": _skrub,
}


def scoring_seconds(predict: Predict, frame: pd.DataFrame, repeat: int = 3) -> float:
    return min(timeit.repeat(lambda: predict(frame), number=1, repeat=repeat))


def measure(peer: str, table: str, known: int, classes: int, seconds: float) -> dict[str, object]:
    """Learns from the table's first `known` rows and predicts the rest."""
    rows = pd.read_parquet(table)
    target = rows.pop("target").astype(int if classes else float)
    if peer in ("lightgbm", "optuna", "catboost"):  # the others make features of dates themselves
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("datetime"), "int64"))
    started = time.perf_counter()
    predict = PEERS[peer](rows[:known], target[:known], classes, seconds)
    spent, predictions = time.perf_counter() - started, np.asarray(predict(rows[known:]), float)
    return {
        "predictions": (
            predictions.reshape(len(predictions), -1)[:, -1] if classes == 2 else predictions
        ).tolist(),
        "seconds": spent,
        "scoring": scoring_seconds(predict, rows[known:], 3 if peer == "flaml" else 1),
    }


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
