"""Models for the scoring tests: trained ones, and written ones that reach corners training seldom does."""

from functools import cache

import lightgbm
import numpy as np

from regrow.score.parity import edge_rows
from regrow.score.text import ZERO, parse_model


@cache
def table(rows=1500):
    """Columns: smooth, with NaN, mostly zero, small integers, 6 categories, 300 categories."""
    random = np.random.default_rng(0)
    matrix = random.normal(size=(rows, 6))
    matrix[random.random(rows) < 0.2, 1] = np.nan
    matrix[random.random(rows) < 0.5, 2] = 0
    matrix[:, 3:] = random.integers([-3, 0, 0], [4, 6, 300], (rows, 3))
    matrix[random.random(rows) < 0.1, 4] = np.nan
    filled = np.nan_to_num(matrix, nan=2)
    signal = filled[:, :4].sum(axis=1) + 2 * (filled[:, 2] == 0) + np.sin(filled[:, 4:] * 7).sum(axis=1)
    return matrix, signal + random.normal(size=rows)


def train(rounds=8, rows=1500, **params):
    matrix, signal = table(rows)
    objective = params.setdefault("objective", "regression")
    grades = np.digitize(signal, [0, 2])
    target, group = signal, None
    if objective in ("binary", "cross_entropy", "cross_entropy_lambda"):
        target = grades > 0
    elif objective in ("poisson", "gamma", "tweedie"):
        target = np.exp(signal / 4)
    elif "num_class" in params:
        target = grades
    elif objective in ("lambdarank", "rank_xendcg"):
        target, group = grades, [10] * (rows // 10)
    defaults = {"verbose": -1, "num_threads": 1, "min_data_per_group": 2, "cat_smooth": 1, "num_leaves": 15}
    data = lightgbm.Dataset(matrix, target, group=group, categorical_feature=[4, 5])
    return lightgbm.train(defaults | params, data, rounds)


def written(seed, *, trees=6, leaves=(1, 40), features=4, outputs=1, codes=70, chain=False, spread=1.0):
    """Random trees in which one feature may meet every kind of split and of missing value."""
    random = np.random.default_rng(seed)
    odd = [0.0, ZERO, -ZERO, 1e-36, -1e-36, 1.0, np.nextafter(1, 0), 1e300, -1e300, np.inf, -np.inf]
    lines = [
        "tree",
        "version=v4",
        f"num_class={outputs}",
        f"num_tree_per_iteration={outputs}",
        "label_index=0",
    ]
    lines += [f"max_feature_idx={features - 1}", "feature_infos=" + " ".join(["none"] * features)]
    lines += ["feature_names=" + " ".join(f"f{position}" for position in range(features)), ""]
    for position in range(trees * outputs):
        splits = int(random.integers(*leaves, endpoint=True)) - 1
        left, right = _shape(random, splits, chain)
        decisions = random.choice([0, 2, 4, 6, 8, 10, 1, 9] if codes else [0, 2, 4, 6, 8, 10], splits)
        thresholds = np.where(
            random.random(splits) < 0.15,
            random.choice(odd, splits),
            np.sinh(random.normal(0, spread, splits)),
        )
        sets = int((decisions % 2).sum())
        thresholds[decisions % 2 == 1] = np.arange(sets)
        bounds = np.cumsum([0, *random.integers(1, codes // 32 + 2, sets)])
        fields = {
            "num_leaves": [splits + 1],
            "num_cat": [sets],
            "split_feature": random.integers(features, size=splits),
            "threshold": thresholds,
            "decision_type": decisions,
            "left_child": left,
            "right_child": right,
            "leaf_value": random.normal(size=splits + 1) * 10.0 ** random.integers(-3, 3),
        }
        if sets:
            words = random.integers(2**32, size=bounds[-1]) * (random.random(bounds[-1]) < 0.9)
            fields |= {"cat_boundaries": bounds, "cat_threshold": words}
        lines.append(f"Tree={position}")
        lines += [
            f"{name}={' '.join(map(str, np.asarray(values).tolist()))}" for name, values in fields.items()
        ]
        lines += ["shrinkage=1", "", ""]
    return "\n".join([*lines, "end of trees", ""])


def _shape(random, splits, chain):
    """Grow as LightGBM does: a split takes a leaf's place, and that leaf becomes its left child."""
    children = np.zeros((2, splits), int)
    places = {}
    for split in range(splits):
        leaf = split if chain else int(random.integers(split + 1))
        if leaf in places:
            children[places[leaf]] = split
        children[:, split] = ~leaf, ~(split + 1)
        places[leaf], places[split + 1] = (0, split), (1, split)
    return children


def hard_rows(text, count=700, seed=0):
    model = parse_model(text)
    ordinary = (
        table()[0] if model.features == 6 else np.random.default_rng(seed).normal(size=(99, model.features))
    )
    return edge_rows(model, ordinary, count, seed)


def oracle(text, rows, **options):
    return lightgbm.Booster(model_str=text).predict(rows, num_threads=1, **options)


def assert_same_bits(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_array_equal(ours, theirs)
    assert ours.tobytes() == theirs.tobytes()


def custom_loss(scores, data):
    return scores - data.get_label().reshape(-1, *[1] * (scores.ndim - 1)), np.ones_like(scores)


_FOREST = {"boosting": "rf", "bagging_fraction": 0.7, "bagging_freq": 1}
_PLAIN = "regression regression_l1 huber fair quantile mape poisson gamma tweedie binary cross_entropy"
KINDS = {
    **{
        name: {"objective": name}
        for name in [*_PLAIN.split(), "cross_entropy_lambda", "lambdarank", "rank_xendcg"]
    },
    "sqrt": {"reg_sqrt": True},
    "huber ignores sqrt": {"objective": "huber", "reg_sqrt": True},
    "poisson ignores sqrt": {"objective": "poisson", "reg_sqrt": True},
    "steep sigmoid": {"objective": "binary", "sigmoid": 0.7},
    "multiclass": {"objective": "multiclass", "num_class": 3},
    "absent class": {"objective": "multiclass", "num_class": 4},
    "one against all": {"objective": "multiclassova", "num_class": 3, "sigmoid": 1.3},
    "custom": {"objective": custom_loss},
    "custom multiclass": {"objective": custom_loss, "num_class": 3},
    "rf": _FOREST,
    "rf binary": {"objective": "binary", **_FOREST},
    "rf multiclass": {"objective": "multiclass", "num_class": 3, **_FOREST},
    "dart": {"boosting": "dart", "drop_rate": 0.5},
    "goss": {"data_sample_strategy": "goss"},
    "zero as missing": {"zero_as_missing": True},
    "no missing": {"use_missing": False},
    "constant": {"min_data_in_leaf": 5000},
}
