from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, logit

from regrow.datasets.dataset import Dataset
from regrow.evaluate.gate import Candidate, References, decide
from regrow.evaluate.metrics import get_metric
from regrow.evaluate.verdicts import GateSettings
from regrow.learn.final.checks import refit_holds
from tests.evaluate.worlds import CHURN, DRIFTED, FRAUD, PRICES, World, fit, joined, retrain


@pytest.fixture(scope="module", params=[PRICES, FRAUD], ids=["regression", "rare"])
def setting(request):
    known = request.param.draw(np.random.default_rng(0))
    return request.param, known, fit(known)


@pytest.fixture(params=[1, 2])
def rng(request):
    return np.random.default_rng(request.param)


def duel(holdout, challenger, champion, anchor=None, metric=None):
    constant = np.full(challenger.shape, holdout.target.sum() / max(len(holdout), 1))
    metric = get_metric(metric, holdout.task)
    field = References(Candidate("constant", constant), [Candidate("v2", champion), *filter(None, [anchor])])
    return decide(metric, holdout, Candidate("v3", challenger), field, GateSettings())


def judge_first(holdout, challenger, constant, why=None):
    field = References(Candidate("constant", constant), why_not_champion=why)
    return decide(get_metric(None, holdout.task), holdout, Candidate("v1", challenger), field, GateSettings())


@pytest.mark.parametrize("effects", [DRIFTED, (0.3, 0.1, 1.2)])
def test_real_drift_is_promoted(setting, rng, effects):
    world, known, champion = setting
    verdict = retrain(known, world.draw(rng, effects), champion=champion)
    assert (verdict.decision, verdict.outright, verdict.alert) == ("promoted", True, None)
    assert verdict.reason.startswith("The new model is better than v1 (")


def test_an_equal_challenger_is_promoted(setting, rng):
    world, known, champion = setting
    assert retrain(known, world.draw(rng), champion=champion).decision == "promoted"


def test_a_worse_challenger_is_rejected(setting, rng):
    world, known, champion = setting
    assert retrain(known, world.draw(rng), champion=champion, rounds=1).decision == "rejected"


@pytest.mark.slow_after_first
def test_dropping_a_leak_is_not_punished(setting, rng):
    world, known, honest = setting
    holdout = world.draw(rng)
    constant, why = np.full(len(holdout), known.target.mean()), "v1 reads 'refund', which is now dropped"
    verdict = judge_first(holdout, honest(holdout), constant, why)
    assert (verdict.decision, verdict.outright) == ("promoted", True)
    assert verdict.reason.startswith(why)


@pytest.mark.parametrize("world", [PRICES, FRAUD], ids=["regression", "rare"])
@pytest.mark.slow_after_first
def test_slightly_worse_models_cannot_ratchet_down(world):
    holdout = world.draw(np.random.default_rng(0), rows=200_000)
    metric, best = get_metric(None, world.task), world.ideal(holdout)
    trained = fit(world.draw(np.random.default_rng(1)))(holdout)

    def loss_after_many_runs(anchored):
        champion = first = (best + trained) / 2
        for step in np.sqrt(np.linspace(0.02, 0.2, 20)) * (0.8 if world is PRICES else 1.6):
            challenger = first + step * (holdout.target.mean() - first)
            verdict = duel(holdout, challenger, champion, Candidate("v1", first) if anchored else None)
            assert not verdict.outright
            champion = challenger if verdict.decision == "promoted" else champion
        return metric(holdout.target, champion) / metric(holdout.target, first)

    assert 1 < loss_after_many_runs(anchored=True) <= 1.02
    assert loss_after_many_runs(anchored=False) > 1.04


def test_beating_a_weakened_champion_does_not_move_the_anchor():
    holdout = PRICES.draw(np.random.default_rng(0), rows=100_000)
    anchor, challenger, champion = (PRICES.ideal(holdout, strength) for strength in (1, 0.92, 0.85))
    verdict = duel(holdout, challenger, champion, Candidate("v1", anchor))
    assert (verdict.decision, verdict.outright) == ("promoted", False)


def test_the_tolerance_is_a_share_of_the_shortfall():
    world = replace(CHURN, base=-4)
    holdout = world.draw(np.random.default_rng(0), (4, 2.8, 0), rows=20_000)
    champion = world.ideal(holdout, 4)
    blurred = expit(logit(champion) + np.random.default_rng(1).normal(0, 0.8, len(holdout)))
    verdict = duel(holdout, blurred, champion, metric="auc")
    versus = verdict.comparisons[0]
    assert versus.challenger_score > 0.99 * versus.reference_score
    assert verdict.decision == "rejected"


def test_no_tolerance_lets_a_model_behind_the_constant_replace_one_ahead_of_it():
    holdout = PRICES.draw(np.random.default_rng(0))
    constant = Candidate("constant", np.full(len(holdout), 10.0))

    def decision(champion, challenger):
        field, lax = References(constant, [Candidate("v1", champion)]), GateSettings(tolerance=1)
        return decide(
            get_metric(None, "regression"), holdout, Candidate("v2", challenger), field, lax
        ).decision

    ideal = PRICES.ideal(holdout)
    assert decision(ideal, ideal + 1.3) == "rejected"
    assert decision(ideal + 1.4, ideal + 1.3) == "promoted"  # a season has left both behind
    assert decision(ideal + 1.4, constant.predictions) == "rejected"


def test_a_random_guess_does_not_pass_by_the_mean_f1_of_several_classes():
    rng = np.random.default_rng(0)
    target = rng.integers(4, size=2000) * 1.0
    holdout = Dataset("multiclass", pa.table({"y": target}), target, 4)
    guess, field = (
        Candidate("v1", rng.dirichlet([1] * 4, 2000)),
        References(Candidate("constant", np.full((2000, 4), 0.25))),
    )
    verdict = decide(get_metric("f1", "multiclass"), holdout, guess, field, GateSettings())
    assert verdict.comparisons[0].gain.low > 0.1
    assert verdict.decision == "undecided"


def test_too_little_to_tell_counts_the_rarer_class(rng):
    holdout = FRAUD.draw(rng, rows=1500)
    verdict = duel(holdout, FRAUD.ideal(holdout), FRAUD.ideal(holdout, 0.2))
    assert verdict.decision == "undecided"
    assert f"{holdout.target.sum():.0f} rows of the rarer class, and it takes 20" in verdict.reason


def test_a_wide_interval_is_undecided():
    rng = np.random.default_rng(0)
    holdout = PRICES.draw(rng, rows=60)
    verdict = duel(holdout, PRICES.ideal(holdout) + 0.3, PRICES.ideal(holdout) - 0.3)
    assert verdict.decision == "undecided"
    assert "could be more than 2% worse than v2" in verdict.reason


@pytest.mark.parametrize("metric", ["auc", "average_precision", "accuracy", "f1", "recall@10%", "mae", "r2"])
def test_every_metric_points_the_right_way(metric):
    world = PRICES if metric in ("mae", "r2") else CHURN
    holdout = world.draw(np.random.default_rng(0), rows=1500)
    good, bad = world.ideal(holdout), world.ideal(holdout, -1)
    assert duel(holdout, good, bad, metric=metric).decision == "promoted"
    assert duel(holdout, bad, good, metric=metric).decision == "rejected"


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_a_holdout_of_next_to_nothing_is_undecided(rows):
    holdout = PRICES.draw(np.random.default_rng(0)).take(np.arange(rows))
    ideal, constant = PRICES.ideal(holdout), np.full(rows, 10.0)
    assert duel(holdout, ideal, constant).decision == "undecided"
    first = judge_first(holdout, ideal, constant)
    assert first.decision == "undecided"


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize(
    ("rows", "effects", "least", "most"),
    [(100, (2, 1, 0), 27, 30), (300, (1.5, 0.5, 0), 27, 30), (150, (0, 0, 0), 0, 4), (2000, (0, 0, 0), 0, 1)],
)
def test_a_first_model_needs_real_signal(task, rows, effects, least, most):
    world, rng, promoted = World(task, rows), np.random.default_rng(0), 0
    for _ in range(30):
        learn, holdout = (
            world.draw(rng, effects, rows=rows * 4 // 5),
            world.draw(rng, effects, rows=rows // 5),
        )
        predictions, constant = fit(learn, 8)(holdout), np.full(len(holdout), learn.target.mean())
        verdict = judge_first(holdout, predictions, constant)
        promoted += verdict.decision == "promoted"
    assert least <= promoted <= most


@pytest.mark.parametrize("world", [PRICES, CHURN, replace(CHURN, rows=150)])
def test_an_honest_refit_holds_and_a_wild_one_does_not(world, rng):
    learn, holdout = world.draw(rng), world.draw(rng, DRIFTED, rows=world.rows // 4)
    judged, refitted = fit(learn)(holdout), fit(joined(learn, holdout))(holdout)
    assert refit_holds(world.task, judged, refitted, holdout.target)
    for wild in (rng.permutation(refitted), refitted * 3, refitted * np.nan):
        assert not refit_holds(world.task, judged, wild, holdout.target)
        assert not refit_holds(world.task, judged, wild)
