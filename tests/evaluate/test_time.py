from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from regrow.evaluate.bootstrap import score_with_interval
from regrow.evaluate.gate import Candidate, References, decide
from regrow.evaluate.label_checks.new_labels import check_new_labels
from regrow.evaluate.metrics import get_metric
from regrow.evaluate.outlook import next_period_range
from regrow.evaluate.random_split import random_split_warning
from regrow.evaluate.verdicts import GateSettings
from regrow.pipeline.retrain.screening import small_model
from tests.panels import DAY, panel

RMSE = get_metric(None, "regression")


@pytest.mark.parametrize("spread", [0, 0.3])
def test_the_range_holds_the_next_period_and_is_as_wide_as_periods_differ(spread):
    held, widths = [], []
    for seed in range(60):
        random = np.random.default_rng(seed)
        errors = random.normal(size=(11, 100)) * np.exp(spread * random.normal(size=(11, 1)))
        rows, latest = panel(errors[:-1]), replace(panel(errors[-2:-1]), entities=None)
        score = score_with_interval(RMSE, latest, np.zeros(len(latest)))
        low, high = next_period_range(RMSE, rows, np.zeros(len(rows)), score, DAY)
        held.append(low <= np.sqrt(np.mean(errors[-1] ** 2)) <= high)
        widths.append(np.log(high / low))
    assert np.mean(held) >= 0.8
    assert np.median(widths) < 5 * np.hypot(spread, 0.071)


def duel(rows, challenger, champion, **standing):
    references = References(
        Candidate("constant", np.zeros(len(rows))), [Candidate("v1", champion)], **standing
    )
    return decide(RMSE, rows, Candidate("v2", challenger), references, GateSettings())


def scored(rows=4000):
    truth, luck, ours, theirs = np.random.default_rng(0).normal(size=(4, rows))
    region = np.arange(rows) % 20
    dataset = replace(
        panel((3 * truth + luck)[None]), times=None, entities=None, segments=pa.table({"region": region})
    )
    return dataset, 3 * truth + 0.5 * ours, 3 * truth + 0.7 * theirs, region


def test_a_challenger_that_wins_overall_but_is_clearly_worse_in_one_segment_is_rejected():
    rows, challenger, champion, region = scored()
    verdict = duel(rows, challenger, champion)
    assert (verdict.code, len(verdict.segments)) == ("better", 20)
    first = verdict.segments[0]
    assert first.champion_score == pytest.approx(RMSE(rows.target[region == 0], champion[region == 0]))
    verdict = duel(rows, challenger + 1.5 * (region == 7), champion)
    assert verdict.code == "worse_in_a_segment"
    assert "where 'region' is '7'" in verdict.reason
    assert verdict.comparisons[0].gain.value > 0


def test_a_verdict_gives_the_interval_of_the_difference():
    verdict = duel(*scored()[:3])
    gain = verdict.comparisons[0].gain
    assert f"{gain.low:.2g} to {gain.high:.2g}" in verdict.reason


def test_doubt_keeps_the_champion_unless_time_has_moved_on_but_a_clear_loss_always_does():
    rows, better, worse, _ = scored(60)
    rows, in_time = replace(rows, segments=None), {"are_older": True, "share_the_spec": True}
    assert duel(rows, worse, better).code == "may_be_worse"
    assert duel(rows, worse, better, **in_time).code == "as_good"
    assert duel(rows, worse + 2, better, **in_time).code == "worse"


@pytest.mark.parametrize("drifts", [True, False])
def test_a_random_split_is_said_to_flatter_only_where_it_does(drifts):
    random = np.random.default_rng(0)
    rows = panel(random.normal(size=(100, 20)) + drifts * np.arange(100)[:, None] / 10)
    dates = pa.array((rows.times * 1e6).astype(np.int64)).cast(pa.timestamp("us"))
    warning = random_split_warning(
        replace(rows, times=None, columns=rows.columns.append_column("day", dates)), small_model
    )
    assert (warning is not None and 'set time = "day"' in warning and "% higher" in warning) == drifts
    assert drifts or warning is None


def test_a_seasons_price_is_no_filled_in_value_but_the_mean_is():
    random = np.random.default_rng(0)
    expected = random.normal(100, 20, (9, 500))
    prices = expected + random.normal(0, 5, expected.shape)
    lumpy = np.where(random.random(prices.shape) < 0.08, 60.0 + np.arange(9)[:, None], prices)

    def problem(known, labels):
        rows = replace(panel(labels[None]), times=None, entities=None)
        return check_new_labels(known[:-1].ravel(), rows, np.arange(250, 500), ("v1", expected[-1]))

    assert problem(lumpy, lumpy[-1]) is None
    assert "the label 68" in problem(prices, lumpy[-1])
    assert "the label 100" in problem(lumpy, np.where(random.random(500) < 0.4, 100, prices[-1]))
