from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax

from regrow.datasets.dataset import Dataset
from regrow.evaluate.label_checks.new_labels import check_new_labels
from tests.evaluate.worlds import CHURN, FRAUD, PRICES, fit, joined, retrain

DAMAGE = {
    "flipped": lambda world, rows: world.flipped(rows),
    "zero": lambda world, rows: replace(rows, target=rows.target * 0),
    "shuffled": lambda world, rows: replace(rows, target=np.random.default_rng(0).permutation(rows.target)),
}


@pytest.fixture(scope="module", params=[PRICES, CHURN, FRAUD], ids=["regression", "binary", "rare"])
def setting(request):
    known = request.param.draw(np.random.default_rng(0))
    return request.param, known, fit(known)


def problem(known, fresh, predictions):
    later = np.arange(len(fresh) // 2, len(fresh))
    return check_new_labels(known.target, fresh, later, ("v1", predictions))


@pytest.mark.parametrize("damage", DAMAGE)
def test_broken_labels_are_never_promoted(setting, damage):
    world, known, champion = setting
    verdict = retrain(known, DAMAGE[damage](world, world.draw(np.random.default_rng(1))), champion=champion)
    assert verdict.decision == "undecided"
    assert " rows" in verdict.reason and "Too little" not in verdict.reason


def test_without_the_check_flipped_labels_would_win():
    rng = np.random.default_rng(0)
    known, fresh = CHURN.draw(rng, rows=1000), CHURN.flipped(CHURN.draw(rng))
    assert retrain(known, fresh, check_labels=False).decision == "promoted"


@pytest.mark.parametrize("damage", ["flipped", "zero"])
@pytest.mark.parametrize("position", [0, 2, 4])
def test_a_bad_batch_is_found_among_good_ones(setting, damage, position):
    world, known, champion = setting
    rng = np.random.default_rng(1)
    batches = [world.draw(rng, rows=world.rows // 4) for _ in range(5)]
    batches[position] = DAMAGE[damage](world, batches[position])
    fresh = joined(*batches)
    assert problem(known, fresh, champion(fresh))


@pytest.mark.parametrize("factor", [1000, 10, 0.1, 1 / 60])
@pytest.mark.parametrize("base", [0, 10])
def test_a_change_of_units_is_found(factor, base):
    world, rng = replace(PRICES, base=base), np.random.default_rng(0)
    fresh = world.draw(rng, rows=100)
    assert "typical label" in problem(
        world.draw(rng), replace(fresh, target=fresh.target * factor), world.ideal(fresh)
    )


@pytest.mark.parametrize("shift", [-0.8, 0, 0.9])
@pytest.mark.parametrize("by_label", [False, True])
def test_a_season_is_no_fault_even_in_a_file_sorted_by_label(setting, shift, by_label):
    world, known, champion = setting
    fresh = world.draw(np.random.default_rng(1), shift=shift)
    held = np.random.default_rng(2).permutation(len(fresh))[: len(fresh) // 2]
    fresh = fresh.take(np.argsort(fresh.target)) if by_label else fresh
    assert check_new_labels(known.target, fresh, held, ("v1", champion(fresh))) is None


def test_a_jump_in_the_rate_is_a_fault_unless_the_champion_foresaw_it():
    rng = np.random.default_rng(0)
    known, fresh = CHURN.draw(rng), CHURN.draw(rng, shift=2.5)
    assert "positives are 7" in problem(known, fresh, CHURN.ideal(fresh))
    assert problem(known, fresh, replace(CHURN, base=1.5).ideal(fresh)) is None


@pytest.mark.parametrize("rows", [10, 40, 400])
def test_small_sound_batches_raise_no_alarm(setting, rows):
    world, known, champion = setting
    rng = np.random.default_rng(1)
    batches = [world.draw(rng, rows=rows) for _ in range(30)]
    assert [problem(known, fresh, champion(fresh)) for fresh in batches] == [None] * 30


@pytest.mark.parametrize("task", ["multiclass", "ranking"])
def test_classes_and_grades_that_were_swapped_are_found(task):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3000, 3))
    if task == "multiclass":
        target, predictions = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), softmax(scores, axis=1)
    else:
        target, predictions = np.digitize(scores[:, 0] + scores[:, 1], [-1, 1]), 7 * scores[:, 0]
    groups = np.arange(3000) // 10 if task == "ranking" else None
    rows = Dataset(task, pa.table({"y": target}), target * 1.0, 3 * (groups is None), groups=groups)
    assert problem(rows, rows, predictions) is None
    assert problem(rows, replace(rows, target=(rows.target + 1) % 3), predictions)


@pytest.mark.parametrize("renamed", [[1, 0, 2, 3, 4], [0, 1, 3, 4, 2]])
def test_a_swap_of_some_classes_among_many_is_found(renamed):
    rng = np.random.default_rng(0)
    scores = 2 * rng.normal(size=(2000, 5)) + [2, 1, 0, 0, -1]
    target, predictions = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), softmax(scores, axis=1)
    rows = Dataset("multiclass", pa.table({"y": target}), target * 1.0, 5)
    assert problem(rows, rows, predictions) is None
    assert problem(rows, rows, np.roll(predictions, 1, axis=0) / 2 + predictions / 2) is None
    assert "swapped" in problem(rows, replace(rows, target=np.array(renamed, float)[target]), predictions)


@pytest.mark.parametrize(("value", "share"), [(0, 0.25), (-1, 0.05), (10, 0.3)])
def test_a_value_that_stands_for_unknown_labels_is_found(value, share):
    rng = np.random.default_rng(0)
    known, fresh = PRICES.draw(rng), PRICES.draw(rng)
    exact = replace(fresh, target=(fresh.target + PRICES.ideal(fresh)) / 2)
    filled = replace(exact, target=np.where(rng.random(len(exact)) < share, value, exact.target))
    assert f"have the label {value}" in problem(known, filled, PRICES.ideal(fresh))


def test_common_values_that_are_true_raise_no_alarm():
    rng = np.random.default_rng(0)
    known, fresh = PRICES.draw(rng), PRICES.draw(rng, shift=0.8)
    for seen in (np.round, lambda target: target.clip(9, None)):
        before, after = (replace(rows, target=seen(rows.target)) for rows in (known, fresh))
        assert problem(before, after, seen(PRICES.ideal(fresh))) is None
    days = np.arange(len(fresh)) // 200
    daily = replace(fresh, target=fresh.target[days], times=1.7e9 + 86400.0 * days)
    assert problem(known, daily, PRICES.ideal(fresh)[days]) is None


def test_labels_far_on_the_other_side_of_zero_are_found():
    rng = np.random.default_rng(0)
    known, fresh = PRICES.draw(rng), PRICES.draw(rng)
    assert "typical label is -" in problem(
        known, replace(fresh, target=fresh.target - 20), PRICES.ideal(fresh)
    )


def test_flipped_labels_are_found_in_the_few_rows_that_carry_the_weight():
    rng = np.random.default_rng(0)
    known, fresh = PRICES.draw(rng), PRICES.draw(rng)
    heavy = rng.random(len(fresh)) < 0.1
    fresh = replace(fresh, weights=1 + 9.0 * heavy)
    assert problem(known, fresh, PRICES.ideal(fresh)) is None
    flipped = replace(fresh, target=np.where(heavy, PRICES.flipped(fresh).target, fresh.target))
    assert "half of the weight" in problem(known, flipped, PRICES.ideal(fresh))


def test_a_new_price_is_no_filled_in_label_but_zeros_at_random_among_counts_are():
    rng = np.random.default_rng(0)
    rows = PRICES.draw(rng)
    prices = rng.choice([4.99, 9.99, 19.99, 29.99], len(rows))
    known, raised = (replace(rows, target=target) for target in (prices, prices + 2 * (prices == 19.99)))
    assert problem(known, raised, prices + rng.normal(0, 0.1, len(rows))) is None
    means = np.exp(PRICES.ideal(rows) / 3 - 1.7)
    known, counts = (replace(rows, target=1.0 * rng.poisson(means)) for _ in range(2))
    assert problem(known, counts, means) is None
    assert "the label 0" in problem(
        known, replace(counts, target=counts.target * (rng.random(len(rows)) > 0.35)), means
    )
