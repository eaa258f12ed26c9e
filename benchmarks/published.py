"""The specs in examples/, through the whole flow, on test rows that it never sees, beside default LightGBM.

python benchmarks/published.py DATA_FOLDER [--examples caravan flights] [--seeds 3]

DATA_FOLDER holds caravan.csv, flights_10k.csv, used_cars.csv, league.csv and rank.csv.gz.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regrow
from regrow.evaluate.metrics import get_metric

Scores = dict[str, float]
_EXAMPLES = Path(__file__).parents[1] / "examples"
_FLIGHT_FEATURES = [
    *("MONTH", "DAY", "DAY_OF_WEEK", "AIRLINE", "FLIGHT_NUMBER", "DESTINATION_AIRPORT", "ORIGIN_AIRPORT"),
    *("AIR_TIME", "DEPARTURE_TIME", "DISTANCE"),
]


def trained(example: str, rows: pd.DataFrame, seed: int) -> regrow.Model:
    with tempfile.TemporaryDirectory() as project:
        spec = (_EXAMPLES / example / "regrow.toml").read_text()
        Path(project, "regrow.toml").write_text(f"{spec}seed = {seed}\n\n[compile]\nseconds = 0\n")
        return regrow.train(rows, project=project).model


def classified(
    example: str, known: pd.DataFrame, unseen: pd.DataFrame, features: list[str], target: str, seeds: int
) -> Iterator[Scores]:
    truth, measure = unseen.eval(target), log_loss if example == "league" else roc_auc_score
    default = lgb.LGBMClassifier(verbosity=-1).fit(known[features], known.eval(target))
    theirs = measure(truth, default.predict_proba(unseen[features])[:, 1])
    for seed in range(seeds):
        ours = measure(truth, trained(example, known, seed).predict_proba(unseen)[:, 1])
        yield {"regrow": ours, "default LightGBM": theirs}


def caravan(folder: Path, seeds: int) -> Iterator[Scores]:
    """AUC"""
    rows = pd.read_csv(folder / "caravan.csv")
    known, unseen = rows.query("ORIGIN == 'train'"), rows.query("ORIGIN == 'test'")
    return classified("caravan", known, unseen, list(rows.columns[1:-1]), "CARAVAN", seeds)


def flights(folder: Path, seeds: int) -> Iterator[Scores]:
    """AUC"""
    rows = pd.read_csv(folder / "flights_10k.csv").dropna(subset=[*_FLIGHT_FEATURES, "ARRIVAL_DELAY"])
    rows = rows.astype(dict.fromkeys(["AIRLINE", "DESTINATION_AIRPORT", "ORIGIN_AIRPORT"], "category"))
    known, unseen = train_test_split(rows, test_size=0.25, random_state=10)
    return classified("flights", known, unseen, _FLIGHT_FEATURES, "ARRIVAL_DELAY > 10", seeds)


def league(folder: Path, seeds: int) -> Iterator[Scores]:
    """log loss"""
    rows = pd.read_csv(folder / "league.csv")
    known, unseen = train_test_split(rows, test_size=0.25, random_state=0)
    return classified("league", known, unseen, list(rows.columns[1:]), "blueWins", seeds)


def used_cars(folder: Path, seeds: int) -> Iterator[Scores]:
    """MAE of log1p(price), five folds"""
    rows = pd.read_csv(folder / "used_cars.csv", na_values="-")
    features, target = rows.drop(columns=["SaleID", "price"]).fillna(-1), np.log1p(rows["price"])
    peers = {
        "default LightGBM": lgb.LGBMRegressor(verbosity=-1),
        "linear": make_pipeline(StandardScaler(), RidgeCV()),
    }
    for known, unseen in KFold(5, shuffle=True, random_state=0).split(rows):
        predictions = {"regrow": trained("used_cars", rows.iloc[known], 0).predict(rows.iloc[unseen])}
        for name, peer in peers.items():
            predictions[name] = peer.fit(features.iloc[known], target[known]).predict(features.iloc[unseen])
        yield {name: mean_absolute_error(target[unseen], values) for name, values in predictions.items()}


def rank(folder: Path, seeds: int) -> Iterator[Scores]:
    """NDCG@5"""
    rows = pd.read_csv(folder / "rank.csv.gz")
    known, unseen = rows.query("split == 'train'"), rows.query("split == 'test'")
    features = list(rows.filter(regex=r"^f\d"))
    default = lgb.LGBMRanker(verbosity=-1).fit(
        known[features], known["relevance"], group=known.groupby("query").size()
    )
    for seed in range(seeds):
        scores = {
            "regrow": trained("rank", known, seed).predict(unseen),
            "default LightGBM": default.predict(unseen[features]),
        }
        grades, queries = unseen["relevance"].to_numpy(float), unseen["query"].to_numpy()
        yield {
            name: get_metric("ndcg@5", "ranking")(grades, one, groups=queries) for name, one in scores.items()
        }


def main() -> None:
    examples = {one.__name__: one for one in (caravan, flights, rank, used_cars, league)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--examples", nargs="+", choices=examples, default=list(examples))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.examples:
        scores = pd.DataFrame(examples[name](options.folder, options.seeds))
        print(
            f"{name}: {examples[name].__doc__}\n{scores.agg(['mean', 'min', 'max']).round(4)}\n", flush=True
        )


if __name__ == "__main__":
    main()
