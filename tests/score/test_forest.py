import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from regrow.errors import DataError, SpecError
from regrow.score.forest import Forest
from tests.score.forests import KINDS, assert_same_bits, hard_rows, oracle, table, train, written


def assert_matches(text, rows):
    """Both kernels: blocks for all the rows, and the walk for one row at a time."""
    forest = Forest.from_text(text)
    raw = oracle(text, rows, raw_score=True)
    assert_same_bits(forest.predict(rows, raw_score=True), raw)
    assert_same_bits(
        np.concatenate([forest.predict(row[None], raw_score=True) for row in rows[:60]]), raw[:60]
    )
    assert_same_bits(forest.leaves(rows), oracle(text, rows, pred_leaf=True).reshape(len(rows), -1))
    return forest


@pytest.fixture(scope="module")
def text():
    return train(20, objective="binary").model_to_string()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_matches_lightgbm(kind):
    text = train(**KINDS[kind]).model_to_string()
    rows = hard_rows(text)
    forest = assert_matches(text, rows)
    for trees in (None, 1, 3, 1000):
        np.testing.assert_allclose(
            forest.predict(rows, trees=trees),
            oracle(text, rows, num_iteration=trees),
            rtol=1e-14,
            strict=True,
        )
        for part in (rows, rows[:2]):
            expected = oracle(text, part, raw_score=True, num_iteration=trees)
            assert_same_bits(forest.predict(part, raw_score=True, trees=trees), expected)
    assert_same_bits(forest.leaves(rows, trees=2), forest.leaves(rows)[:, : 2 * forest.outputs])


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    trees=st.integers(1, 40),
    most_leaves=st.sampled_from([1, 2, 9, 33, 300]),
    features=st.integers(1, 5),
    outputs=st.integers(1, 3),
    codes=st.sampled_from([0, 20, 100]),
    spread=st.sampled_from([1e-30, 1.0, 30.0]),
    count=st.sampled_from([1, 7, 31, 33, 64, 511, 512, 513, 1100]),
)
def test_random_forests_match_lightgbm(seed, most_leaves, count, **shape):
    text = written(seed, leaves=(1, most_leaves), **shape)
    assert_matches(text, hard_rows(text, count, seed))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(np.float64, (40, 4), elements=st.floats() | st.floats(-2, 80)), st.integers(0, 5))
def test_any_double_matches_lightgbm(rows, seed):
    assert_matches(written(seed, trees=20), rows)


@pytest.mark.parametrize(
    "shape",
    [
        *({"trees": 3, "leaves": (size, size)} for size in (255, 256, 257, 512, 513)),
        {"trees": 1, "leaves": (70_000, 70_000), "features": 40, "codes": 0},
        {"trees": 2, "leaves": (600, 600), "chain": True},
        {"trees": 300, "features": 1, "codes": 0},
        {"trees": 5, "codes": 5000},
        {"trees": 100, "features": 700},
        {"trees": 10_000, "leaves": (1, 3)},
    ],
    ids=str,
)
def test_extreme_shapes(shape):
    text = written(1, **shape)
    assert_matches(text, hard_rows(text))


def test_trained_model_with_huge_trees_and_fine_bins():
    text = train(4, rows=20_000, num_leaves=1500, min_data_in_leaf=2, max_bin=2000).model_to_string()
    assert assert_matches(text, hard_rows(text, 3000)).nodes == 4 * 2999


def test_linear_trees_go_to_lightgbm():
    text = train(linear_tree=True, objective="binary").model_to_string()
    rows = table()[0]
    forest = assert_matches(text, rows)
    np.testing.assert_allclose(forest.predict(rows, trees=3), oracle(text, rows, num_iteration=3), rtol=1e-14)
    assert forest.predict(rows[:0]).shape == (0,)


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda rows: rows[::-3],
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
        lambda rows: np.broadcast_to(rows[5], rows.shape),
        lambda rows: np.frombuffer(b"x" + rows.tobytes(), offset=1).reshape(rows.shape),
        lambda rows: rows.astype(np.float32),
        lambda rows: rows.astype(np.float16),
        lambda rows: np.nan_to_num(rows).astype(np.int64),
        lambda rows: rows > 0,
        lambda rows: rows.tolist(),
        pd.DataFrame,
    ],
)
def test_any_layout_and_type(text, arrange):
    forest = Forest.from_text(text)
    for rows in (arrange(table()[0]), arrange(table()[0][:6])):
        assert_same_bits(forest.predict(rows, raw_score=True), oracle(text, rows, raw_score=True))


def test_frames_and_foreign_byte_order_lose_no_precision(text):
    forest, rows = Forest.from_text(text), hard_rows(text)
    columns = dict(zip("abcdef", rows.T, strict=True))
    for same in (
        pa.table(columns),
        pl.DataFrame(columns),
        pd.DataFrame(columns, dtype="Float64"),
        rows.astype(">f8"),
    ):
        assert_same_bits(forest.predict(same), forest.predict(rows))


def test_no_rows():
    forest = Forest.from_lightgbm(train(2, objective="multiclass", num_class=3))
    assert forest.predict(np.empty((0, 6))).shape == (0, 3)
    assert forest.leaves(np.empty((0, 6))).shape == (0, 6)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.zeros((3, 5)), r"shape \(rows, 6\).*\(3, 5\)"),
        (np.zeros((3, 7)), r"\(3, 7\)"),
        (np.zeros(6), r"\(6,\)"),
        (np.full((1, 6), "1"), "Pass numbers"),
        ([[1] * 6, [1]], "differ in length"),
        (pd.DataFrame(np.ones((2, 6), int)).astype({4: "category"}), "Column 4"),
    ],
)
def test_wrong_matrices_are_refused(text, matrix, message):
    forest = Forest.from_text(text)
    for method in (forest.predict, forest.leaves):
        with pytest.raises(DataError, match=message):
            method(matrix)


@pytest.mark.parametrize("option", [{"trees": 0}, {"trees": -1}, {"trees": 1.5}, {"threads": 0}])
def test_wrong_options_are_refused(text, option):
    with pytest.raises(SpecError, match=next(iter(option))):
        Forest.from_text(text).predict(table()[0], **option)


def test_threads_change_nothing_and_can_share_a_forest(text):
    rows = np.tile(hard_rows(text), (60, 1))
    expected = np.tile(oracle(text, rows[:700], raw_score=True), 60)
    forest = Forest.from_text(text)
    sizes = [1, 100, 5000, len(rows)] * 6
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda size: forest.predict(rows[:size], raw_score=True, threads=3), sizes)
    for size, result in zip(sizes, results, strict=True):
        assert_same_bits(result, expected[:size])
    assert_same_bits(forest.leaves(rows, threads=3), forest.leaves(rows, threads=1))


def test_sources_of_a_model(tmp_path):
    rows, target = table()
    estimator = lightgbm.LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1)
    with pytest.raises(DataError, match="not a trained"):
        Forest.from_lightgbm(estimator)
    estimator.fit(rows, target).booster_.save_model(tmp_path / "model.txt")
    for source in (estimator, estimator.booster_, tmp_path / "model.txt", str(tmp_path / "model.txt")):
        forest = pickle.loads(pickle.dumps(Forest.from_lightgbm(source)))
        assert (forest.features, forest.outputs, forest.trees, forest.nodes) == (6, 1, 3, 3 * 61)
        assert_same_bits(forest.predict(rows), estimator.booster_.predict(rows))
    with pytest.raises(DataError, match=r"absent\.txt"):
        Forest.from_lightgbm(tmp_path / "absent.txt")


def test_a_booster_that_stopped_early_scores_with_its_best_iteration():
    booster = train(10)
    booster.best_iteration = 4
    assert_same_bits(Forest.from_lightgbm(booster).predict(table()[0]), booster.predict(table()[0]))


@pytest.mark.parametrize("method", ["predict", "leaves"])
@pytest.mark.parametrize("failing", ["import", "compile"])
def test_lightgbm_takes_over_if_numba_fails(text, monkeypatch, failing, method):
    rows = hard_rows(text)
    expected = oracle(text, rows, pred_leaf=method == "leaves")
    if failing == "import":
        monkeypatch.setitem(sys.modules, "regrow.score.kernel.trees", None)
    else:
        monkeypatch.delattr("regrow.system.kernels.Kernel.__call__")
    with pytest.warns(RuntimeWarning, match="LightGBM gives the same scores") as caught:
        score = getattr(Forest.from_text(text), method)
        assert_same_bits(score(rows), expected)
        assert_same_bits(score(rows[:0]), expected[:0])
    assert len(caught) == 1


def test_scoring_imports_nothing_heavy(text):
    program = (
        "import sys; from regrow.score.forest import Forest;"
        "Forest.from_text(sys.stdin.read()).predict([[0.0] * 6] * 99);"
        "print({'lightgbm', 'sklearn', 'pandas', 'tl2cgen', 'treelite'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], input=text, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")
