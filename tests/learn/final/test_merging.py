import lightgbm as lgb
import numpy as np
import pytest

from regrow.learn.boosting import count_nodes
from regrow.learn.final.model_text import merge, write_model
from regrow.score.forest import Forest


@pytest.mark.parametrize("objective", ["regression", "binary", "multiclass"])
def test_a_blend_is_one_model_with_the_weighted_sum_of_scores_and_of_shap_values(objective):
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.normal(size=300), random.integers(0, 6, 300)])
    target = (matrix[:, 0] > 1) * 1 + (objective != "binary") * (matrix[:, 1] == 3)
    params = {"objective": objective, "num_class": 3 if objective == "multiclass" else 1, "verbosity": -1}
    members = [
        lgb.train(
            params | {"num_threads": 1} | own, lgb.Dataset(matrix, target, categorical_feature=[1]), rounds
        )
        for own, rounds in (({}, 20), ({"num_leaves": 3}, 7), ({"min_data_in_leaf": 999}, 3))
    ]
    weights = [0.5, 0.3, 0.2]
    text = write_model(*merge([member.model_to_string() for member in members], weights))
    blend = lgb.Booster(model_str=text)
    for options in ({"raw_score": True}, {"pred_contrib": True}):
        expected = np.average([member.predict(matrix, **options) for member in members], 0, weights)
        assert blend.predict(matrix, **options) == pytest.approx(expected, abs=1e-4)
    assert count_nodes(blend) == sum(map(count_nodes, members))
    assert Forest.from_text(text).predict(matrix) == pytest.approx(blend.predict(matrix))
    assert blend.predict(matrix, num_iteration=1).mean() == pytest.approx(
        blend.predict(matrix).mean(), abs=0.03
    )
