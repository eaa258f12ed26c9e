import numpy as np
import pytest

from regrow.errors import SpecError
from regrow.estimators import Classifier
from regrow.learn.lgbm.search_space import read_space
from regrow.learn.search.loop import Runner
from regrow.learn.search.samplers import TUNERS
from regrow.score.documents import Trial, best_first
from tests.learn.tables import learn, table


def search(tuner, space, objective, trials, seed=0):
    history, space = [], read_space(space)
    while len(history) < trials:
        params = TUNERS[tuner](space, history, np.random.default_rng([seed, len(history)]))
        if params is None:
            break
        history.append(Trial(params, objective(params), 1, 0, origin=tuner))
    return history


def bowl(params):
    return abs(params["feature_fraction"] - 0.3) + abs(params["num_leaves"] - 40) / 100


@pytest.mark.parametrize("tuner", ["tpe", "gp"])
def test_model_based_tuners_close_in_on_the_best(tuner):
    space = {"colsample_bytree": {"uniform": [0, 1]}, "num_leaves": {"quniform": [2, 100, 1]}}
    late, blind = (
        np.median([t.loss for t in search(one, space, bowl, 35)[20:]]) for one in (tuner, "random")
    )
    assert late < 0.7 * blind


def test_grid_tries_every_point_once_and_greedy_one_line_at_a_time():
    space = {"num_leaves": [10, 20, 40, 80], "feature_fraction": [0.3, 0.6, 0.9]}
    grid, greedy = search("grid", space, bowl, 99), search("greedy", space, bowl, 99)
    assert len({tuple(trial.params.values()) for trial in grid}) == len(grid) == 12
    assert [trial.params["feature_fraction"] for trial in greedy[:4]] == [0.6] * 4
    assert best_first(greedy)[0].loss == 0 and len(greedy) < 12


def test_a_subsample_exists_only_without_goss():
    space = {
        "boosting": ["gbdt", "goss"],
        "subsample": {"uniform": [0.5, 1]},
        "lambda_l2": {"uniform": [0, 1]},
    }
    history = search("tpe", space, lambda params: params["lambda_l2"], 15)
    found = {(trial.params["boosting"], "bagging_fraction" in trial.params) for trial in history}
    assert found == {("gbdt", True), ("goss", False)}


@pytest.mark.parametrize(
    ("entry", "median", "kind"),
    [
        ({"randint": [2, 11]}, 6, int),
        ({"uniform": [0, 4]}, 2, float),
        ({"quniform": [0, 20, 5]}, 10, int),
        ({"loguniform": [0.01, 100]}, 1, float),
        ({"qloguniform": [2, 200, 2]}, 20, int),
        ({"normal": [5, 1]}, 5, float),
        ({"qnormal": [5, 1, 0.5]}, 5, float),
        ({"lognormal": [0, 1]}, 1, float),
        ({"qlognormal": [3, 1, 1]}, 20, int),
    ],
)
def test_distributions(entry, median, kind):
    one = read_space({"lambda_l2": entry})["lambda_l2"]
    assert one.at(0.5) == median and type(one.at(0.5)) is kind
    assert one.at(one.unit(one.at(0.8))) == one.at(0.8) > median


@pytest.mark.parametrize("tuner", TUNERS)
def test_trials_hold_values_from_the_users_space(tuner):
    space = {"num_leaves": [5, 9, 17], "reg_lambda": {"loguniform": [0.1, 10]}}
    learner, _ = learn(table(rows=150), tuner=tuner, space=space, trials=6, learn_features=False)
    assert len(learner.trials) == 6
    for params in [*(trial.params for trial in learner.trials), learner.summary().params]:
        assert params["num_leaves"] in (5, 9, 17) and 0.1 <= params["lambda_l2"] <= 10


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"num_leaves": {"unifrom": [1, 2]}}, "Did you mean 'uniform'"),
        ({"learning_rate": {"loguniform": [-5, -1]}}, "not their logarithms"),
        ({"num_leaves": {"uniform": [4, 60]}}, "type int"),
        ({"feature_fraction": {"normal": [0.9, 0.5]}}, "LightGBM refuses"),
        ({"num_leaves": []}, "is empty"),
        ({"max_bin": [15, 63]}, "binned once"),
    ],
)
def test_a_bad_space_is_refused(space, message):
    with pytest.raises(SpecError, match=message):
        Classifier(trials=1, space=space).fit(table().columns, table().target)


@pytest.mark.parametrize("tuner", ["tpe", "random", "grid", "greedy", "gp"])
def test_trials_under_way_are_not_proposed_again(tuner, monkeypatch):
    monkeypatch.setattr(Runner, "slots", 4)
    space = {"num_leaves": [2, 3, 4, 5, 6, 7]}
    settings = {"tuner": tuner, "space": space, "trials": 9, "folds": 1, "learn_features": False}
    trials = learn(table(rows=100), **settings)[0].trials
    assert sorted(trial.params["num_leaves"] for trial in trials) == space["num_leaves"]
