import numpy as np
import pandas as pd
import pytest

from regrow.history.own_rows import as_history, merged
from regrow.history.sources import LABEL, TIME
from regrow.tables.io.reading import read_raw
from regrow.tables.schema.schema import Schema, Target

STORED = pd.DataFrame({"id": list("abcd"), "t": [1, 2, 2, 3], "card": list("xyyx"), "y": [0, 1, 1, None]})


def together(own, target, **roles):
    types = {"id": "text", "t": "number", "card": "category", "y": "category" if target.classes else "number"}
    schema = Schema(types=types, target=target, features=("card",), time="t", **roles)
    stored, own = (as_history(read_raw(each), schema, ["card", LABEL]) for each in (STORED, own))
    return merged(stored, own, schema).to_pandas().sort_values(TIME, kind="stable")


@pytest.mark.parametrize("key", [("id",), ()])
def test_a_row_that_is_also_stored_counts_once_and_keeps_its_label(key):
    own = pd.DataFrame({"id": list("bde"), "t": [2, 3, 4], "card": list("YXX"), "y": [None, 7, 8]})
    found = together(own, Target("y", "regression"), key=key)
    assert found["card"].tolist() == list("xyyxx")
    assert found[LABEL].tolist() == [0, 1, 1, 7, 8]


def test_a_blank_in_a_feed_of_positives_hides_no_stored_positive():
    own = pd.DataFrame({"id": list("bce"), "t": [2, 2, 4], "card": list("yyx"), "y": None})
    found = together(own, Target("y", "binary", (0, 1)), key=("id",), unlabelled_is_negative=True)
    assert found[LABEL].tolist() == [0, 1, 1, 0, 0]


def test_placeholders_are_no_labels():
    own = pd.DataFrame({"id": "z", "t": np.arange(5, 30), "card": "x", "y": 0})
    assert together(own, Target("y", "regression"))[LABEL].count() == 3
