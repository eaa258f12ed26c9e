"""The models that the scoring benchmark runs: real tables, narrow and wide, shallow and deep."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Case:
    file: str
    target: str
    objective: str
    rounds: int
    leaves: int
    drop: tuple[str, ...] = ()
    members: int = 1  # more than one makes a blend
    params: dict[str, Any] = field(default_factory=dict)


_AFTER_TAKE_OFF = ("arr_time", "air_time", "dep_time", "dep_delay", "time_hour")
CASES = {
    "adult-default": Case("bench/adult.parquet", "income", "binary", 100, 31),
    "credit-numeric": Case(
        "bench/credit_default.parquet", "default payment next month", "binary", 1000, 31, ("ID",)
    ),
    "bank-shallow": Case("bench/bank_marketing.parquet", "y", "binary", 500, 6, ("duration",)),
    "california-deep": Case("bench/california_housing.parquet", "median_house_value", "regression", 200, 255),
    "diamonds-huge": Case(
        "bench/diamonds.parquet", "price", "regression", 50, 1000, params={"min_data_in_leaf": 5}
    ),
    "flights-categories": Case(
        "bench/nyc_flights.parquet", "arr_delay", "regression", 200, 63, _AFTER_TAKE_OFF
    ),
    "ames-wide": Case("bench/ames_housing.parquet", "price", "regression", 500, 15, ("Order", "PID")),
    "rank-300-columns": Case("seeds/rank.csv.gz", "relevance", "regression", 300, 31, ("query", "split")),
    "letter-26-classes": Case("bench/letter.parquet", "lettr", "multiclass", 40, 31),
    "wine-blend": Case("bench/wine_quality_white.parquet", "quality", "regression", 200, 40, members=5),
}


def prepare(name: str, data: Path, cache: Path) -> tuple[Path, np.ndarray]:
    """The model's file, trained on first use, and the table's rows as a matrix."""
    case, path = CASES[name], cache / f"{name}.txt"
    file = data / case.file
    frame = pd.read_parquet(file) if file.suffix == ".parquet" else pd.read_csv(file)
    frame = frame.drop(columns=list(case.drop)).dropna(subset=case.target)
    labels = frame.pop(case.target)
    target = labels.to_numpy(float) if case.objective == "regression" else pd.factorize(labels, sort=True)[0]
    text = [position for position, kind in enumerate(frame.dtypes) if not pd.api.types.is_numeric_dtype(kind)]
    for column in frame.columns[text]:
        frame[column] = frame[column].astype("category").cat.codes.replace(-1, np.nan)
    matrix = np.ascontiguousarray(frame.to_numpy(float))
    if not path.exists():
        path.write_text(_blend([_train(case, matrix, target, text, seed) for seed in range(case.members)]))
    return path, matrix


def _train(case: Case, matrix: np.ndarray, target: np.ndarray, categorical: list[int], seed: int) -> str:
    params = {"objective": case.objective, "num_leaves": case.leaves, "learning_rate": 0.05, **case.params}
    if case.objective == "multiclass":
        params["num_class"] = int(target.max()) + 1
    rows = np.random.default_rng(seed).permutation(len(matrix))[: min(len(matrix) * 4 // 5, 100_000)]
    table = lightgbm.Dataset(matrix[rows], target[rows], categorical_feature=categorical)
    return lightgbm.train({**params, "verbose": -1, "num_threads": 1}, table, case.rounds).model_to_string()


def _blend(members: list[str]) -> str:
    """The members' mean as one model. Each has binned its own rows, so their thresholds differ."""
    if len(members) == 1:
        return members[0]

    def scaled(match: re.Match[str]) -> str:
        return "leaf_value=" + " ".join(repr(float(value) / len(members)) for value in match[1].split())

    trees = [tree for text in members for tree in re.findall(r"(?s)\nTree=\d+\n(.*?)\n\n", text)]
    header = members[0].partition("tree_sizes=")[0]
    body = "".join(f"\nTree={position}\n{tree}\n\n" for position, tree in enumerate(trees))
    text = header + re.sub("leaf_value=(.*)", scaled, body) + "\nend of trees\n"
    return lightgbm.Booster(model_str=text).model_to_string()  # with the sizes and trailer that lleaves wants
