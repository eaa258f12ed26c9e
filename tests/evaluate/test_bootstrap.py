from dataclasses import replace

import numpy as np
import pytest

from regrow.evaluate.bootstrap import compare, score_with_interval
from regrow.evaluate.metrics import get_metric
from regrow.evaluate.verdicts import Score
from tests.evaluate.worlds import CHURN, FRAUD, PRICES, fit


def coverage(truth, scores):
    return np.mean([score.low <= truth <= score.high for score in scores])


@pytest.mark.parametrize(
    ("world", "name", "rows", "draws"),
    [
        (PRICES, "rmse", 40, 300),
        (CHURN, "accuracy", 200, 200),
        (CHURN, "auc", 200, 60),
        (FRAUD, "logloss", 6000, 100),
    ],
)
@pytest.mark.slow_after_first
def test_the_interval_covers_the_true_score(world, name, rows, draws):
    rng, metric = np.random.default_rng(0), get_metric(name, world.task)
    model, population = fit(world.draw(rng)), world.draw(rng, rows=600_000)
    predictions = model(population)
    samples = [rng.integers(len(population), size=rows) for _ in range(draws)]
    scores = [score_with_interval(metric, population.take(each), predictions[each]) for each in samples]
    assert 0.9 <= coverage(metric(population.target, predictions), scores) <= 0.99


@pytest.mark.parametrize("blocks", [6, 40])
@pytest.mark.parametrize("by", ["times", "groups"])
@pytest.mark.slow_after_first
def test_rows_that_hang_together_widen_the_interval(by, blocks):
    rng, metric = np.random.default_rng(0), get_metric("rmse", "regression")
    by_block, by_row = [], []
    for _ in range(150):
        rows, block = PRICES.draw(rng, rows=240), np.arange(240) % blocks
        predictions = PRICES.ideal(rows) + rng.normal(size=blocks)[block]
        labels = block if by == "groups" else 1.728e9 + 86_400 * (block + rng.random(240))
        by_block.append(score_with_interval(metric, replace(rows, **{by: labels}), predictions))
        by_row.append(score_with_interval(metric, rows, predictions))
    assert coverage(2**0.5, by_row) < 0.88 <= coverage(2**0.5, by_block)


def test_the_interval_of_a_difference_covers_it():
    rng, metric = np.random.default_rng(0), get_metric("rmse", "regression")
    samples = [PRICES.draw(rng, rows=200) for _ in range(200)]
    gains = [
        compare(metric, rows, PRICES.ideal(rows), [("v1", PRICES.ideal(rows, 0.5))])[0].gain
        for rows in samples
    ]
    assert 0.91 <= coverage((1 + 0.25 * 1.49) ** 0.5 - 1, gains) <= 0.99


@pytest.mark.parametrize("times", [np.full(500, 1.7e9), 1.7e9 + np.arange(500) * 60.0, np.arange(500.0) % 2])
def test_a_day_or_two_still_give_a_sensible_interval(times):
    rows = replace(PRICES.draw(np.random.default_rng(0), rows=500), times=times)
    score = score_with_interval(get_metric("rmse", "regression"), rows, PRICES.ideal(rows))
    assert 0.05 < score.high - score.low < 0.3


def test_few_resamples_of_a_large_holdout_agree_with_many():
    rows, metric = CHURN.draw(np.random.default_rng(0), rows=400_000), get_metric("auc", "binary")
    small = rows.take(np.arange(4000))
    large, little = (score_with_interval(metric, each, CHURN.ideal(each)) for each in (rows, small))
    assert (little.high - little.low) / (large.high - large.low) == pytest.approx(10, rel=0.3)


def test_rows_of_no_weight_do_not_count():
    rows = replace(PRICES.draw(np.random.default_rng(0), rows=400), weights=np.arange(400.0) % 2)
    predictions = PRICES.ideal(rows) + 100 * (rows.weights == 0)
    assert score_with_interval(get_metric("rmse", "regression"), rows, predictions).high < 1.3


def test_an_undefined_score_is_none():
    rows = replace(CHURN.draw(np.random.default_rng(0), rows=30), target=np.zeros(30))
    assert score_with_interval(get_metric("auc", "binary"), rows, CHURN.ideal(rows)) == Score(None)
