import re

import numpy as np
import pytest

from regrow.score.forest import Forest
from regrow.score.parity import disagreement
from tests.score.forests import table, train

ROWS = table()[0]


@pytest.fixture(scope="module")
def text():
    return train(30, objective="binary", num_leaves=31).model_to_string()


class Misreading(Forest):
    def __init__(self, text, misread):
        super().__init__(text)
        self.misread = misread

    def predict(self, matrix, raw_score=False, threads=None):
        with np.errstate(over="ignore"):
            return super().predict(self.misread(matrix), raw_score, threads)


@pytest.mark.parametrize("rows", [ROWS, ROWS[:1], ROWS[:0], ROWS.astype(np.float32)])
def test_a_right_back_end_agrees(text, rows):
    assert disagreement(Forest.from_text(text), text, rows) is None


FAULTS = {
    "missing marker": lambda x: np.where(x.view(np.uint64) & 0xFFFFFFFF == 0xFFFFFFFF, np.nan, x),
    "< for <=": lambda x: np.where(np.arange(6) < 4, np.nextafter(x, np.inf), x),
    "NaN as zero": lambda x: np.where(np.isnan(x), 0, x),
    "infinity as missing": lambda x: np.where(np.isinf(x), np.nan, x),
    "categories floored": lambda x: np.where(np.arange(6) >= 4, np.floor(x), x),
    "categories wrapped": lambda x: np.where((np.arange(6) >= 4) & (x > 300), 1, x),
    "float32": lambda x: x.astype(np.float32),
    "single rows only": lambda x: x + (len(x) == 1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_back_end_that_misreads_edge_values_is_caught(text, fault):
    assert "where LightGBM gives" in disagreement(Misreading(text, FAULTS[fault]), text, ROWS)


def test_a_wrong_link_a_tiny_error_and_another_model_are_caught(text):
    assert "prediction" in disagreement(
        Forest.from_text(text.replace("sigmoid:1", "sigmoid:1.00001")), text, ROWS
    )
    nudged = re.sub(r"leaf_value=(\S+)", lambda match: f"leaf_value={float(match[1]) + 1e-15}", text, count=1)
    assert "raw score" in disagreement(Forest.from_text(nudged), text, ROWS)
    other = Forest.from_lightgbm(train(1, objective="multiclass", num_class=3))
    assert "another model" in disagreement(other, text, ROWS)
