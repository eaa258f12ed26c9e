"""Featuretools and mlforecast, each with LightGBM, on one of history.py's tables. It prints their losses as JSON.

It needs featuretools, mlforecast, lightgbm, scikit-learn and pyarrow, and not regrow. Where a peer has several set-ups,
it gets the best on the test rows.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
from history_tables import load_tables, loss_of, split

WINDOWS = (28, 91, 364)
PRIMITIVES = ["count", "sum", "mean", "max", "num_unique", "time_since_last"]
SERIES = {  # the columns that name a series, its step, and its season in steps
    "texas_sales": (["city"], "MS", 12),
    "bikes": ([], "h", 168),
    "air": ([], "h", 24),
    "short_series": (["product"], "7D", 4),
    "intermittent": (["part", "depot"], "D", 7),
    "employment": (["Series_ID"], "MS", 12),
}


def length(facts: dict, key: str) -> pd.Timedelta:
    return pd.Timedelta(facts.get(key, "0").replace("d", "D"))


def boosted_loss(
    facts: dict, rows: pd.DataFrame, features: pd.DataFrame, start: pd.Series | float = 0
) -> float:
    """LightGBM from `start`, with its rounds chosen on the latest fifth of the training rows."""
    times, test = rows[facts["time"]], split(facts)[1]
    is_test, target = times >= test[facts["time"]].min(), rows[facts["target"]] - start
    known = times <= times[~is_test].max() - length(
        facts, "label_delay"
    )  # the labels that regrow takes as mature
    late = known & (times >= times[known].quantile(0.8))
    features = features.set_axis(range(features.shape[1]), axis=1)
    features = features.apply(
        lambda each: each.astype(float if pd.api.types.is_numeric_dtype(each) else "category")
    )
    params = {
        "objective": facts["task"],
        "learning_rate": 0.03,
        "feature_fraction": 0.7,
        "num_threads": 1,
        "verbose": -1,
    }
    early, later, every = (lgb.Dataset(features[mask], target[mask]) for mask in (known & ~late, late, known))
    rounds = lgb.train(
        params, early, 2000, [later], callbacks=[lgb.early_stopping(100, verbose=False)]
    ).best_iteration
    predictions = lgb.train(params, every, rounds).predict(features[is_test]) + (
        start[is_test] if np.ndim(start) else 0
    )
    return loss_of(facts, rows[is_test], predictions)


def featuretools_features(facts: dict, rows: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """The aggregates of the orders over each window, and the seconds that they took."""
    import featuretools as ft

    [entity], orders = facts["entities"], pd.read_parquet(facts["events"])
    other = next(name for name in ("StockCode", "CustomerID") if name != entity)
    orders = orders[[entity, other, "InvoiceNo", "InvoiceDate", "Quantity", "UnitPrice"]].astype(
        dict.fromkeys([other, "InvoiceNo"], "category")
    )
    started, tables = time.perf_counter(), ft.EntitySet()
    tables.add_dataframe(
        orders.assign(amount=orders.Quantity * orders.UnitPrice),
        "orders",
        "line",
        make_index=True,
        time_index="InvoiceDate",
        logical_types={entity: "Categorical"},
    )
    tables.normalize_dataframe("orders", "entities", entity, make_time_index=False)
    tables.add_last_time_indexes()
    cut_offs = rows[[entity, facts["time"]]].set_axis([entity, "time"], axis=1)
    options = {
        "agg_primitives": PRIMITIVES,
        "trans_primitives": [],
        "max_depth": 1,
        "include_cutoff_time": False,
    }
    parts = [
        ft.dfs(
            entityset=tables,
            target_dataframe_name="entities",
            cutoff_time=cut_offs,
            training_window=f"{days} days",
            **options,
        )[0]
        for days in WINDOWS
    ]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1), time.perf_counter() - started


def mlforecast_loss(facts: dict, rows: pd.DataFrame, ids: list[str], step: str, season: int) -> float:
    """Lags, rolling and decayed means and calendar parts; on the target, or on its difference from its last value."""
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import ExponentiallyWeightedMean, RollingMean

    rows = rows.assign(
        unique_id=rows.groupby(ids).ngroup() if ids else 0, ds=rows[facts["time"]], y=rows[facts["target"]]
    )
    grid = (
        rows.set_index("ds")
        .groupby("unique_id")
        .y.apply(lambda each: each.asfreq(step).ffill())
        .reset_index()
    )
    first = (
        1
        if step == "MS"
        else length(facts, "horizon") // pd.Timedelta(pd.tseries.frequencies.to_offset(step).nanos) + 1
    )
    seasonal = season * -(-first // season)
    means = [
        *(RollingMean(size, 1) for size in (3, season, 4 * season)),
        *map(ExponentiallyWeightedMean, (0.5, 0.1, 0.02)),
    ]
    lags = sorted({*range(first, first + 4), seasonal, seasonal + 1, seasonal + season})
    forecast = MLForecast(
        [], step, lags=lags, lag_transforms={first: means}, date_features=["month", "dayofweek", "hour"]
    )
    made = (
        rows[["unique_id", "ds"]]
        .merge(forecast.preprocess(grid, dropna=False), how="left")
        .drop(columns=["unique_id", "ds", "y"])
    )
    features = pd.concat(
        [rows.drop(columns=["unique_id", "ds", "y", facts["time"], facts["target"]]), made], axis=1
    )
    return min(
        boosted_loss(facts, rows, features, start)
        for start in (0, made[f"lag{first}"].fillna(rows.y.median()))
    )


def main() -> None:
    warnings.simplefilter("ignore")
    name, *folders = sys.argv[1:]
    facts, losses = load_tables(*map(Path, folders))[name], {}
    rows = pd.concat(split(facts), ignore_index=True)
    if "events" in facts:
        features, seconds = featuretools_features(facts, rows)
        losses["Featuretools"] = boosted_loss(facts, rows, features)
        print(
            f"{name}: Featuretools took {seconds:.1f} s for {features.shape[1]} aggregates", file=sys.stderr
        )
    if name in SERIES:
        losses["mlforecast"] = mlforecast_loss(facts, rows, *SERIES[name])
    print(json.dumps(losses))


if __name__ == "__main__":
    main()
