import pickle
import subprocess
import sys

import pyarrow as pa
import pytest

from regrow.errors import DataError
from regrow.score.scorer import Preprocessing, Scorer
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Plain
from tests.learn.tables import TASKS, learn, predict, table
from tests.score.forests import train


@pytest.mark.parametrize("task", TASKS)
def test_predictions_are_lightgbms_and_explanations_sum_to_the_raw_score(task):
    rows = table(task, 300)
    scorer = learn(rows, trials=4)[1]
    copy = pickle.loads(pickle.dumps(scorer))
    assert copy.predict(rows.columns) == pytest.approx(predict(scorer, rows), abs=1e-12)
    values = scorer.explain(rows.columns, threads=1)
    assert values.shape[-1] == len(scorer.preprocessing.encoder.inputs) + 1
    assert values.sum(axis=-1) == pytest.approx(predict(scorer, rows, raw_score=True))
    assert scorer.explain(rows.columns[:0]).shape == values[:0].shape
    assert scorer.predict(rows.columns[:0]).shape == values[:0].shape[:-1]


def test_linear_trees_cannot_be_explained():
    preprocessing = Preprocessing(Encoder(tuple(Plain(name, "number") for name in "abcdef"), {}))
    scorer = Scorer(train(2, linear_tree=True).model_to_string(), preprocessing)
    with pytest.raises(DataError, match="linear_tree = false"):
        scorer.explain(pa.table({name: [1.0] for name in "abcdef"}))


def test_importing_it_loads_no_learning_library():
    code = "import sys, regrow.score.scorer; print({'lightgbm', 'sklearn', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
