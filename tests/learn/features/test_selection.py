from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.learn.tables import labelled, learn, loss, table, with_columns


def test_the_default_drops_noise_at_no_loss_and_scoring_does_not_need_it():
    learner, scorer = learn(table("regression", 1500, noise=30), learn_features=False)
    kept = learner.summary().selection.kept
    assert kept[:3] == ("a", "b", "plan") and len(kept) <= 6
    holdout = table("regression", 1000, seed=1, noise=30)
    holdout = replace(holdout, columns=holdout.columns.select(kept))
    clean = learn(table("regression", 1500), learn_features=False)[1]
    assert loss(scorer, holdout) < 1.02 * loss(clean, holdout)


def test_columns_that_matter_only_together_are_kept():
    a, b, c, d, noise = np.random.default_rng(0).normal(size=(5, 1500))
    learner, _ = learn(labelled("binary", {"a": a, "b": b, "c": c, "d": d}, a * b + noise / 4))
    assert learner.summary().selection.kept == ("a", "b")


def test_redundant_columns_are_dropped_with_their_reasons():
    rows = table("regression")
    a = rows.columns["a"].to_numpy()
    extras = {"same": np.ones(500), "gaps": pa.nulls(500, pa.float64()), "id": np.arange(500).astype(str)}
    learner, _ = learn(with_columns(rows, twin=a, cents=a * 100, **extras), learn_features=False)
    dropped = dict(learner.summary().selection.dropped)
    assert "almost a copy" in (dropped.pop("a", None) or dropped.pop("cents"))
    assert dropped == {
        "twin": "a copy of 'a'",
        "same": "constant",
        "gaps": "always missing",
        "id": "id-like: no value repeats",
    }


@pytest.mark.parametrize("method", ["gain", "split", "permutation", "null"])
def test_each_method_sweeps_a_cut_off(method):
    learner, _ = learn(table("regression", 600, noise=9), selection=method, learn_features=False)
    selection = learner.summary().selection
    assert {"a", "b", "plan"} <= set(selection.kept) and len(selection.sweep) == 6
    assert len(selection.kept) == min(selection.sweep, key=lambda point: point.loss).columns
    assert set(selection.dropped.values()) <= {f"low {method} importance"}
    if method == "null":
        assert selection.actual_gains["a"] > max(selection.null_gains["a"])


def test_selection_can_be_turned_off():
    assert len(learn(table(noise=4), selection="none")[1].preprocessing.encoder.inputs) == 7
