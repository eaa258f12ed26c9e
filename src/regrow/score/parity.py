"""Checking a back end against LightGBM itself, on real rows and on the values where scorers go wrong."""

from typing import Any

import numpy as np

from regrow.sampling import sample_rows
from regrow.score.forest import LightGBMForest
from regrow.score.library import Library
from regrow.score.matrices import as_float64, checked_matrix
from regrow.score.text import CATEGORICAL, ZERO, ModelText, numbers, parse_model

# Rows x trees, for each of the real and the edge rows. LightGBM takes most of the time.
_TREE_VISITS = 1_000_000
_FEWEST_ROWS, _MOST_ROWS = 100, 2_000
_SINGLE_ROWS, _MOST_TREES = 20, 1000
_NEAR_ZERO = (0.0, -0.0, ZERO, -ZERO, 1e-40)
_ODD_CODES = (-1.0, -0.5, 0.5, 2.0**31)
_SPECIAL = (np.nan, *_NEAR_ZERO, np.inf, -np.inf, *_ODD_CODES, 1e300, 0.7 + 0.2 + 0.1)


def disagreement(backend: LightGBMForest | Library, model_text: str, real_rows: np.ndarray) -> str | None:
    """A sentence on the first difference from LightGBM, or None. Raw scores must be equal to the bit."""
    import lightgbm

    model = parse_model(model_text)
    name = type(backend).__name__
    if (backend.features, backend.outputs) != (model.features, model.outputs):
        return f"The {name} was made from another model: its number of features or outputs differs."
    real_rows = checked_matrix(real_rows, model.features)
    count = int(np.clip(_TREE_VISITS // len(model.trees), _FEWEST_ROWS, _MOST_ROWS))
    real_rows = as_float64(real_rows[sample_rows(len(real_rows), count)])
    rows = np.concatenate([edge_rows(model, real_rows, count), real_rows])

    booster = lightgbm.Booster(model_str=model_text)
    raw = booster.predict(rows, raw_score=True, num_threads=1)
    linked = sample_rows(len(rows), _FEWEST_ROWS)
    singly = np.concatenate([backend.predict(row[None], True) for row in rows[:_SINGLE_ROWS]])
    predictions = backend.predict(rows[linked], False, 1)
    comparisons: list[tuple[str, np.ndarray, Any, float]] = [
        ("raw score", backend.predict(rows, True, 1), raw, 0.0),
        ("raw score of a single row", singly, raw[:_SINGLE_ROWS], 0.0),
        # Maths libraries may round exp differently.
        ("prediction", predictions, booster.predict(rows[linked], num_threads=1), 1e-12),
    ]
    for what, ours, theirs, tolerance in comparisons:
        wrong = ~np.isclose(ours, theirs, rtol=tolerance, atol=0, equal_nan=True)
        if wrong.any():
            return (
                f"The {name} gives {float(ours[wrong][0])!r} as a {what} where LightGBM gives "
                f"{float(theirs[wrong][0])!r}; {wrong.sum():,} of {wrong.size:,} values differ."
            )
    return None


def edge_rows(model: ModelText, real_rows: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Real rows with some cells, or all, moved onto or next to the model's own thresholds and categories."""
    random = np.random.default_rng(seed)
    shape = (count, model.features)
    features, values = _split_values(model)
    order = np.argsort(features, kind="stable")
    sizes = np.bincount(features, minlength=model.features)
    picks = np.cumsum(sizes) - sizes + (random.random(shape) * sizes).astype(int)
    edges = np.append(values[order], 0.0)[picks]

    with np.errstate(over="ignore"):
        nearby = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), edges + 0.5, edges + 1]
    edges = np.choose(random.integers(len(nearby), size=shape), nearby)
    edges = np.where(random.random(shape) < 0.25, random.choice(_SPECIAL, shape), edges)
    if not len(real_rows):
        return edges
    moved = random.random(shape) < random.choice([0.1, 0.3, 1.0], (count, 1))
    return np.where(moved, edges, real_rows[random.integers(len(real_rows), size=count)])


def _split_values(model: ModelText) -> tuple[np.ndarray, np.ndarray]:
    """Each split's feature, and its threshold or a code in the range of its categories.

    Read from the text and not with `read_nodes`, so that a bug in `read_nodes` cannot hide itself.
    """
    features: list[np.ndarray] = [np.empty(0, np.int64)]
    values: list[np.ndarray] = [np.empty(0)]
    random = np.random.default_rng(0)
    for tree in (model.trees[index] for index in sample_rows(len(model.trees), _MOST_TREES)):
        if int(tree["num_leaves"]) > 1:
            features.append(numbers(tree["split_feature"]))
            values.append(numbers(tree["threshold"], np.float64))
            if int(tree["num_cat"]):
                categorical = (numbers(tree["decision_type"]) & CATEGORICAL) != 0
                words = np.diff(numbers(tree["cat_boundaries"]))[values[-1][categorical].astype(int)]
                values[-1][categorical] = random.integers(32 * words + 1)
    return np.concatenate(features), np.concatenate(values)
