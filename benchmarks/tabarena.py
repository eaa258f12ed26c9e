"""regrow's error on four tables, beside that of TabArena's tuned and ensembled (Prep)LightGBM.

    python benchmarks/tabarena.py DATA [--budget 30] [--repeats 2]

DATA holds bench/ and seeds/. As in TabArena, the error is the mean over repeated 3-fold splits. Each fit is an
estimator's, on one thread. The published figures are from Tschalzev et al., TabPrep.
"""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold

import regrow


class Published(NamedTuple):
    file: str
    target: str
    drop: list[str]
    error: float
    has_classes: bool = True


TABLES = {
    "bank_marketing": Published("bench/bank_marketing.parquet", "y", ["day", "month", "duration"], 0.2214),
    "credit_default": Published("bench/credit_default.parquet", "default payment next month", ["ID"], 0.2106),
    "caravan": Published("seeds/caravan.csv", "CARAVAN", ["ORIGIN"], 0.2385),
    "diamonds": Published("bench/diamonds.parquet", "price", [], 498.1, has_classes=False),
}


def error(data: Path, name: str, repeat: int, fold: int, budget: float) -> float:
    """1 - AUC, or RMSE."""
    table = TABLES[name]
    read = pd.read_csv if table.file.endswith(".csv") else pd.read_parquet
    rows = read(data / table.file).drop(columns=table.drop)
    target = rows.pop(table.target)
    folds = (StratifiedKFold if table.has_classes else KFold)(3, shuffle=True, random_state=repeat)
    known, unseen = list(folds.split(rows, target))[fold]
    model = regrow.Classifier(metric="auc") if table.has_classes else regrow.Regressor()
    model.set_params(budget=budget, threads=1).fit(rows.iloc[known], target.iloc[known])
    if table.has_classes:
        return 1 - roc_auc_score(target.iloc[unseen], model.predict_proba(rows.iloc[unseen])[:, 1])
    return root_mean_squared_error(target.iloc[unseen], model.predict(rows.iloc[unseen]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", type=float, default=30)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=2)
    options, ratios = parser.parse_args(), []
    with ProcessPoolExecutor(options.jobs) as pool:
        for name, table in TABLES.items():
            splits = product(range(options.repeats), range(3))
            runs = [pool.submit(error, options.data, name, *split, options.budget) for split in splits]
            found = np.mean([run.result() for run in runs])
            ratios.append(found / table.error)
            print(f"{name}: {found:.4g}, {ratios[-1]:.3f} of the published {table.error}", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
