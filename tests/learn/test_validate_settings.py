import pytest

from regrow.errors import SpecError
from regrow.spec.loading import parse_spec
from regrow.spec.resolving import resolve

TASKS = {
    "binary": "classes = [0, 1]\npositive = 1",
    "multiclass": "classes = [0, 1, 2]",
    "regression": "",
    "ranking": 'group = "query"',
}


def read(task, learn):
    columns = 'columns.number = ["x", "y", "query"]'
    return resolve(parse_spec(f'target = "y"\ntask = "{task}"\n{TASKS[task]}\n{columns}\n{learn}'))


@pytest.mark.parametrize(
    ("task", "learn", "reason"),
    [
        ("binary", 'learn.transform = "log1p"', "transform is for regression"),
        ("regression", 'learn = {transform = "log1p", params.objective = "poisson"}', "rescales the target"),
        ("regression", "learn.threshold = 0.3", "threshold is for two classes"),
        ("binary", 'learn.threshold = "precision"', "precision@80%"),
        ("regression", "learn.params.is_unbalance = true", "Class weights need classes"),
        (
            "binary",
            "learn.params = {is_unbalance = true, scale_pos_weight = 3}",
            "each set the class weights",
        ),
        ("multiclass", "learn.params.scale_pos_weight = 3", "is for two classes"),
        ("multiclass", "learn.params.class_weight = [1, 2]", "a list of 3 numbers"),
        ("binary", "learn.space.scale_pos_weight = [0, 2]", "above 0"),
        ("binary", 'learn.params = {scale_pos_weight = 3, objective = "a:b"}', "undone in the probabilities"),
        ("binary", 'learn.space.objective = ["binary", "a:b"]', "cannot be searched"),
        ("binary", 'learn.params = {boosting = "rf", objective = "a:b"}', "no custom objective"),
        ("binary", 'learn.params.boosting = "darts"', "Choose from gbdt"),
        ("binary", 'learn = {params.boosting = "dart", by_round.eta.exponential = [0.1, 0.9]}', "by_round"),
        ("binary", 'learn = {params.boosting = "rf", continue_training = true}', "continue_training adds"),
        ("binary", "learn.by_round.max_bin.stages = [10]", "cannot change by round"),
        ("binary", "learn.by_round.eta.exponential = [0.1, 2]", "factor from 0 to 1"),
        ("binary", "learn.by_round.feature_fraction.stages = [0.5, 10, 1.5]", "LightGBM refuses"),
        ("binary", "learn.by_round.subsample.stages = [0.8, 10, 0.4]", "only within"),
        ("binary", "learn.by_round.subsample.stages = [1, 10, 0.8]", "only within"),
        ("binary", "learn = {by_round.eta.stages = [0.1], params.learning_rate = 0.1}", "more than one of"),
        ("regression", 'learn.params.objective = "quantile"', "quantile@90%"),
        ("regression", 'learn = {params.objective = "l1", monotone.x = 1}', "without regard to monotone"),
        ("regression", 'metric = "mae"\nlearn.monotone.x = 1', "without regard to monotone"),
        ("multiclass", "learn.monotone.x = 1", "more than two classes"),
        ("binary", 'learn = {params.mc_method = "advanced", monotone.x = 1}', "basic method"),
        ("binary", 'learn = {space.mc_method = ["basic", "intermediate"], monotone.x = 1}', "basic method"),
        ("binary", "learn = {params.quant_train_renew_leaf = true, monotone.x = 1}", "sets the leaves again"),
        ("ranking", 'metric = "a:b"', "cannot score a ranking"),
        ("binary", "learn.params.num_leafs = 3", "Did you mean"),
    ],
)
def test_what_cannot_work_is_refused_when_the_spec_is_read(task, learn, reason):
    with pytest.raises(SpecError, match=reason):
        read(task, learn)


@pytest.mark.parametrize("task", TASKS)
def test_every_kind_of_boosting_suits_every_task(task):
    assert read(task, 'learn.space.boosting = ["gbdt", "goss", "dart", "rf"]').features
