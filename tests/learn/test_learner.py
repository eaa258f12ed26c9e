from dataclasses import replace

import msgspec
import numpy as np
import pytest

from regrow.evaluate.metrics import get_metric
from regrow.learn.boosting import count_nodes
from regrow.learn.learner import Learner
from regrow.learn.search.warm_start import WarmStart
from regrow.learn.settings import LearnSettings
from regrow.score.documents import LearnSummary, Trial, best_first
from regrow.tables.schema.encoding_features import Combination, Plain, TargetEncoding
from tests.learn.tables import TASKS, labelled, learn, loss, predict, table, with_columns


@pytest.mark.parametrize("task", TASKS)
def test_the_model_and_the_baselines_beat_a_constant_and_the_refit_stays_close(task):
    rows, holdout, metric = table(task, 750), table(task, seed=1), get_metric(None, task)
    learner = Learner(rows.take(np.arange(600)), LearnSettings(trials=3, threads=1), metric, final_rows=750)
    losses = {
        name: metric.loss(metric(holdout.target, baseline(holdout.columns), None, holdout.groups))
        for name, baseline in learner.baselines().items()
    }
    learner.tune()
    assert set(learner.select().kept) == {"a", "b", "plan"}
    evaluated, refitted = learner.train(), learner.refit(rows)
    assert (
        max(losses["linear"], losses["default_lightgbm"], loss(evaluated, holdout)) < 0.6 * losses["constant"]
    )
    assert np.corrcoef(predict(evaluated, holdout).ravel(), predict(refitted, holdout).ravel())[0, 1] > 0.97
    summary = msgspec.json.decode(msgspec.json.encode(learner.summary()), type=LearnSummary)
    assert (summary.trees, summary.nodes) == (evaluated.booster.num_trees(), count_nodes(evaluated.booster))
    assert summary.importances[0].column == "a" == next(iter(summary.linear_coefficients))
    assert learner.summary(table(task, seed=1)).importances[0].permutation > 0
    assert len(learner.trials) == 3 and not summary.notes


def test_a_trial_count_and_a_seed_repeat_the_model():
    texts = [learn(table(rows=100), trials=8, seed=seed)[1].model_text for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


def test_the_final_models_learn_from_the_latest_rows():
    times = np.arange(1000.0)
    era = np.where(times >= 900, "newest", np.where(times >= 800, "new", "old"))
    a = np.random.default_rng(0).normal(size=1000)
    rows = replace(
        labelled("regression", {"a": a, "era": era}, a + 5.0 * (era != "old") + 5 * (era == "newest")),
        times=times,
    )
    learner, evaluated = learn(rows.take(np.arange(900)))
    assert loss(evaluated, rows.take(np.arange(800, 900))) < 1
    assert loss(learner.refit(rows), rows.take(np.arange(900, 1000))) < 1


def test_nothing_is_learned_from_a_shuffled_target():
    def shuffled(seed):
        random = np.random.default_rng(seed)
        rows = with_columns(
            table(rows=1500, seed=seed, noise=3), shop=random.integers(0, 400, 1500).astype(str)
        )
        return replace(rows, target=random.permutation(rows.target))

    learner, scorer = learn(shuffled(0), "auc", trials=6)
    assert learner.summary().loss_by_stage["blended"] == pytest.approx(0.5, abs=0.06)
    assert loss(scorer, shuffled(1), "auc") == pytest.approx(0.5, abs=0.05)


def test_weights_decide_between_rows_that_disagree():
    rows = table("regression")
    flipped = np.arange(500) % 2 == 0
    weighted = replace(
        rows, target=np.where(flipped, -rows.target, rows.target), weights=np.where(flipped, 1, 200.0)
    )
    assert loss(learn(weighted)[1], rows) < 1


def test_the_users_metric_is_optimised():
    rows = table("regression", 800)
    skewed = replace(rows, target=rows.target + 40 * (np.arange(800) % 8 == 0))
    for_mae, for_rmse = learn(skewed, "mae")[1], learn(skewed, "rmse")[1]
    assert loss(for_mae, skewed, "mae") < 0.8 * loss(for_rmse, skewed, "mae")
    assert loss(for_rmse, skewed, "rmse") < loss(for_mae, skewed, "rmse")


def test_mape_weighs_the_small_targets():
    rows = table("regression", 800)
    spread = replace(rows, target=10 * np.exp(np.random.default_rng(7).normal(size=800)))
    assert loss(learn(spread, "mape")[1], spread, "mape") < 0.8 * loss(
        learn(spread, "mae")[1], spread, "mape"
    )


def test_the_threshold_is_chosen_for_the_metric_unless_given():
    random = np.random.default_rng(0)
    a = random.random(2000)
    rows = replace(labelled("binary", {"a": a}, a), target=(random.random(2000) < 0.4 * a**3) * 1.0)
    scorer = learn(rows, "f1")[1]
    assert scorer.preprocessing.threshold < 0.35 and loss(scorer, rows, "f1") < 0.7
    assert learn(rows, "f1", threshold=0.8)[1].preprocessing.threshold == 0.8


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_max_nodes_caps_the_model(task):
    scorer = learn(table(task), max_nodes=400, trials=4)[1]
    assert count_nodes(scorer.booster) <= 400
    assert loss(scorer, table(task, seed=1)) < 1


def test_earlier_trials_go_first_but_must_be_scored_again():
    params = learn(table())[0].trials[0].params | {"num_leaves": 7, "gone": 1}
    learner, _ = learn(table(), options={"warm_start": WarmStart([Trial(params, 0.0, 10, 1.0)])})
    first = learner.trials[0]
    assert (first.origin, first.params["num_leaves"]) == ("earlier", 7)
    assert first.loss > 0.1 and "gone" not in first.params


def test_resumed_trials_count_and_are_not_repeated():
    whole, _ = learn(table(), trials=5)
    logged, done = [], [msgspec.structs.replace(trial, seconds=100) for trial in whole.trials[:3]]
    learner, _ = learn(table(), trials=5, options={"resumed": done}, on_trial=logged.append)
    assert [trial.params for trial in logged] == [trial.params for trial in whole.trials[3:]]
    assert learner.trials == done + logged and learner.spent > 300
    assert learner.summary().loss_by_stage["tuned"] == pytest.approx(
        best_first(whole.trials)[0].loss, rel=0.02
    )


@pytest.mark.parametrize(
    ("shape", "objective"), [(np.exp, "tweedie"), (lambda signal: signal - 9, "regression")]
)
def test_a_log_link_is_taken_where_effects_multiply(shape, objective):
    random = np.random.default_rng(0)
    columns = {name: random.integers(0, 4, 3000) * 1.0 for name in "abcdef"}
    rows = labelled("regression", columns, shape(sum(columns.values()) / 2) + random.random(3000))
    learner, _ = learn(rows, learn_features=False)
    assert learner.summary().params["objective"] == objective
    refunded = replace(rows, target=np.r_[-1, rows.target[1:]])
    assert loss(learner.refit(refunded), rows) < rows.target.std() / 2


def test_learned_features_carry_over_where_their_columns_remain():
    a, b, shop, gone = (
        Plain("a", "number"),
        Plain("b", "number"),
        Plain("shop", "category"),
        Plain("gone", "number"),
    )
    ratio, mean = Combination((a, b), "/"), TargetEncoding((shop,), "target")
    earlier = WarmStart(
        features=(
            a,
            b,
            gone,
            ratio,
            Combination((a, gone), "-"),
            TargetEncoding((shop,), "target", cells=(1,), values=(0.5,)),
        )
    )
    assert earlier.features_from((a, b, shop), 1) == (a, b, shop, ratio, mean)
    assert earlier.features_from((a, b, shop), 3) == (a, b, shop, ratio)
