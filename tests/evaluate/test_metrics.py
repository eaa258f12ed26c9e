import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from regrow.errors import SpecError
from regrow.evaluate.metrics import get_metric

ORACLES = {
    ("binary", "logloss"): sk.log_loss,
    ("binary", "auc"): sk.roc_auc_score,
    ("binary", "average_precision"): sk.average_precision_score,
    ("binary", "accuracy"): lambda y, p, **w: sk.accuracy_score(y, p >= 0.5, **w),
    ("binary", "f1"): lambda y, p, **w: sk.f1_score(y, p >= 0.5, **w),
    ("multiclass", "logloss"): sk.log_loss,
    ("multiclass", "auc"): lambda y, p, **w: sk.roc_auc_score(y, p, multi_class="ovr", **w),
    ("multiclass", "accuracy"): lambda y, p, **w: sk.accuracy_score(y, p.argmax(1), **w),
    ("multiclass", "f1"): lambda y, p, **w: sk.f1_score(y, p.argmax(1), average="macro", **w),
    ("regression", "rmse"): sk.root_mean_squared_error,
    ("regression", "mae"): sk.mean_absolute_error,
    ("regression", "mape"): sk.mean_absolute_percentage_error,
    ("regression", "r2"): sk.r2_score,
}


@pytest.mark.parametrize(("task", "name"), ORACLES)
@given(seed=st.integers(0, 1000))
@settings(derandomize=True, deadline=None, max_examples=5)
def test_agrees_with_scikit_learn_under_ties_and_weights(task, name, seed):
    random = np.random.default_rng(seed)
    target = {"binary": np.arange(60.0) % 2, "multiclass": np.arange(60.0) % 3}.get(
        task, random.normal(size=60)
    )
    predictions = random.dirichlet([1] * 3, 60) if task == "multiclass" else random.integers(1, 10, 60) / 10
    weights = random.uniform(0.1, 3, 60)
    expected = ORACLES[task, name](target, predictions, sample_weight=weights)
    assert get_metric(name, task)(target, predictions, weights) == pytest.approx(expected)


def test_ndcg_shares_tied_ranks_and_takes_queries_in_any_order():
    random = np.random.default_rng(0)
    grades, scores = random.integers(0, 4, (20, 8)), random.integers(0, 3, (20, 8))
    order, queries = random.permutation(160), np.repeat(np.arange(20), 8)
    found = get_metric("ndcg@3", "ranking")(
        grades.ravel()[order], scores.ravel()[order], None, queries[order]
    )
    assert found == pytest.approx(sk.ndcg_score(2**grades - 1, scores, k=3))


def test_recall_at_a_share_gives_a_constant_only_that_share():
    metric, target = get_metric("recall@10%", "binary"), (np.arange(100) < 20) * 1.0
    assert metric(target, np.full(100, 0.3)) == pytest.approx(0.1)
    assert metric(target, np.linspace(1, 0, 100)) == pytest.approx(0.5)


def test_undefined_scores_are_nan():
    assert math.isnan(get_metric("auc", "binary")(np.ones(5), np.linspace(0, 1, 5)))
    assert math.isnan(get_metric("r2", "regression")(np.full(5, 0.1), np.zeros(5)))
    assert math.isnan(get_metric("rmse", "regression")(np.ones(0), np.ones(0)))


@pytest.mark.parametrize("name", ["accuracy", "f1"])
def test_no_threshold_beats_the_best(name):
    random, metric = np.random.default_rng(0), get_metric(name, "binary")
    predictions = random.random(200) / 3
    target = (random.random(200) < 2 * predictions) * 1.0
    best = metric(target, metric.thresholded(predictions, metric.best_threshold(target, predictions, None)))
    assert best == pytest.approx(max(metric(target, (predictions >= cut) * 1.0) for cut in predictions))


@pytest.mark.parametrize(
    ("name", "task"), [("rmse", "binary"), ("ndcg@0", "ranking"), ("recall@0%", "binary")]
)
def test_unfitting_names_are_refused(name, task):
    with pytest.raises(SpecError, match="Choose from"):
        get_metric(name, task)
