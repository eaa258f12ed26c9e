from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.datasets.copies import last_copies
from regrow.datasets.dataset import Dataset
from regrow.datasets.gap import Gap
from regrow.datasets.splits import cut_holdout, fold_numbers, make_folds, require_learnable, sample
from regrow.errors import DataError
from tests.learn.tables import table


def classes(labels, **extras):
    target = np.asarray(labels, float)
    return Dataset("multiclass", pa.table({"x": target}), target, int(target.max()) + 1, **extras)


@given(rows=st.integers(2, 80), kinds=st.integers(1, 6), seed=st.integers(0, 99), share=st.floats(0.05, 0.6))
@settings(derandomize=True, deadline=None)
def test_every_cut_has_two_sides_and_keeps_groups_and_times_whole(rows, kinds, seed, share):
    random = np.random.default_rng(seed)
    labels, units = random.integers(0, 3, rows), random.integers(0, kinds, rows)
    for extras in ({}, {"groups": units}, {"times": units * 1.0}):
        learn, held = cut_holdout(classes(labels, **extras), share, seed)
        assert len(learn) and len(held) and sorted([*learn, *held]) == list(range(rows))
        if extras and len(set(units)) > 1:
            assert not set(units[learn]) & set(units[held])
            assert "groups" in extras or units[learn].max() < units[held].min()


def test_a_rare_class_reaches_both_sides_and_a_lone_row_is_learned_from():
    dataset = classes([0] * 200 + [1] * 2 + [2])
    learn, held = cut_holdout(dataset, 0.2, 0)
    assert set(dataset.target[learn]) == {0, 1, 2} and set(dataset.target[held]) == {0, 1}
    assert len(held) == pytest.approx(41, abs=2)
    assert all(1 in dataset.target[learn] for learn, _ in make_folds(dataset, 0))


def test_folds_run_forward_with_a_gap():
    times = np.random.default_rng(0).integers(0, 100, 500) * 1.0
    folds = make_folds(replace(table(), times=times, gap=Gap(horizon=7)), 0)
    assert len(folds) == 3
    assert all(times[learn].max() + 7 < times[validation].min() for learn, validation in folds)


def test_queries_stay_whole_when_their_rows_differ_in_time():
    dataset = replace(table("ranking"), times=np.arange(500.0))
    for learn, validation in [cut_holdout(dataset, 0.2, 0), *make_folds(dataset, 0)]:
        assert not set(dataset.groups[learn]) & set(dataset.groups[validation])
    assert set(np.unique(sample(dataset, 100, 0).groups, return_counts=True)[1]) == {10}


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("groups", [None, "missing"])
def test_copies_stay_on_one_side_of_every_cut(task, groups):
    originals = np.r_[0:500, 0:300, 0:100]
    dataset = replace(table(task).take(originals), groups=groups and np.arange(900))
    parts = fold_numbers(dataset, 0)
    assert (parts == parts[originals]).all()
    for learn, validation in [cut_holdout(dataset, 0.2, 0), *make_folds(dataset, 0)]:
        assert not set(originals[learn]) & set(originals[validation])
        assert len(validation) == pytest.approx(180, abs=20)


def test_copies_are_found_beside_rows_that_came_again_with_other_amounts():
    twice = table("regression").take(np.r_[0:500, 0:500])
    twice.target[700:] += 1
    assert last_copies(twice)[:500].tolist() == [*range(500, 700), *range(200, 500)]


@pytest.mark.parametrize("positives", [0.5, 0.05])
@pytest.mark.parametrize(("nights", "is_shuffled"), [(2, False), (2, True), (8, False)])
def test_rows_that_are_exported_again_with_some_labels_changed_are_copies(nights, is_shuffled, positives):
    random = np.random.default_rng(0)
    originals = np.concatenate([np.arange(400 * night) for night in range(1, nights + 1)])
    if is_shuffled:
        random.shuffle(originals)
    columns = pa.table(list(random.normal(size=(3, 3200))), list("abc")).take(originals)
    labels = (random.random(3200) < positives)[originals] ^ (random.random(len(originals)) < 0.2)
    dataset = Dataset("binary", columns, labels * 1.0, 2)
    for training, validation in [cut_holdout(dataset, 0.2, 0), *make_folds(dataset, 0)]:
        assert not set(originals[training]) & set(originals[validation])


def test_rows_that_are_equal_innocently_are_no_copies():
    random = np.random.default_rng(0)
    plan, town = random.integers(8, size=4000), random.integers(300, size=4000)
    spend = random.gamma(2, 30, (3, 4000)) * (random.random(4000) < 0.7)
    turn = np.arange(4000) % 300
    tables = {
        "small categories that decide the label": ([plan, town % 20], plan % 2),
        "facts about a town": ([town, town * 0.3, town**2], random.random(4000) < town / 400),
        "the same towns every month": ([turn, turn * 0.3, turn**2], random.random(4000) < turn / 400),
        "rows of zeros": (list(spend), spend[0] > 50),
    }
    for name, (columns, label) in tables.items():
        dataset = Dataset("binary", pa.table(columns, list("abc"[: len(columns)])), label * 1.0, 2)
        assert (last_copies(dataset) == np.arange(4000)).all(), name


def test_a_sample_keeps_a_rare_class_without_changing_its_rate():
    some = sample(classes([0] * 49_950 + [1] * 50), 2000, 0)
    assert some.target.sum() == 50
    assert np.average(some.target, weights=some.weights) == pytest.approx(0.001, rel=0.1)


@pytest.mark.parametrize(
    ("task", "target", "groups", "message"),
    [
        ("binary", np.arange(6) % 2, None, "Too few rows"),
        ("binary", np.ones(50), None, "only one class"),
        ("regression", np.full(50, 3.5), None, "only one value, 3.5"),
        ("regression", np.r_[np.ones(50), np.inf], None, "infinite"),
        ("ranking", np.arange(50.0), np.arange(50), "grades from 0 to 30"),
        ("ranking", np.arange(50) % 2, np.zeros(50), "at least 5 queries"),
    ],
)
def test_what_cannot_be_learned_is_refused(task, target, groups, message):
    with pytest.raises(DataError, match=message):
        require_learnable(task, target, groups)
