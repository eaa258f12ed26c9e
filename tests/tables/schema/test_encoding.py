from datetime import datetime

import msgspec
import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.tables.schema import encoding
from regrow.tables.schema.encoding import Encoder, Vocabulary
from regrow.tables.schema.encoding_features import OPERATORS, Combination, Plain, TargetEncoding

X, Y, PLAN = Plain("x", "number"), Plain("y", "number"), Plain("plan", "category")
DATE = tuple(Plain("when", part) for part in ("time", "month", "day", "weekday", "hour"))
PLANS = {"plan": Vocabulary(("gold", "Gold", "iron"))}
CROSS = TargetEncoding(
    (PLAN, X), "target", None, ((), (0.0, 1.0)), (0, 1 << 20 | 1, 3 << 20 | 3), (0.1, 0.2, 0.3), 0.5
)
ENCODER = Encoder((X, PLAN, *DATE, *(Combination((X, Y), one) for one in OPERATORS), CROSS), PLANS)
SCHEMA = pa.schema({"x": pa.float64(), "y": pa.float64(), "plan": pa.string(), "when": pa.timestamp("us")})
NUMBER = st.none() | st.floats(allow_nan=False) | st.sampled_from([0.0, 1.0])
ROW = st.fixed_dictionaries(
    {
        "x": NUMBER,
        "y": NUMBER,
        "plan": st.sampled_from(["gold", "Gold", "GOLD", "Iron", "new", None]),
        "when": st.none() | st.datetimes(),
    }
)


@given(st.lists(ROW, max_size=8))
@settings(derandomize=True, deadline=None)
def test_a_row_alone_is_encoded_as_in_a_table_also_after_saving(rows):
    saved = msgspec.json.decode(msgspec.json.encode(ENCODER), type=Encoder)
    matrix = ENCODER.encode(pa.Table.from_pylist(rows, SCHEMA))
    assert matrix.shape == (len(rows), len(ENCODER.names))
    for row, expected in zip(rows, matrix, strict=True):
        np.testing.assert_array_equal(saved.encode_row(row), expected)


def test_codes_come_from_training_whatever_the_table_holds():
    plans = pa.chunked_array([["iron", "Gold"], ["GOLD", "new", None, "gold"]])
    codes = Encoder((PLAN,), PLANS).encode(pa.table({"plan": plans}))[:, 0]
    np.testing.assert_array_equal(codes, [2, 1, 0, np.nan, np.nan, 0])


def test_columns_are_read_by_name_and_in_chunks(monkeypatch):
    monkeypatch.setattr(encoding, "_CHUNK_CELLS", 1)
    x = np.arange(5000.0)
    matrix = Encoder((X, Y)).encode(pa.table({"extra": x * 3, "y": -x, "x": x}))
    np.testing.assert_array_equal(matrix, np.column_stack([x, -x]))


def test_date_parts():
    row = Encoder(DATE).encode_row({"when": datetime(1969, 12, 28, 18, 30)})
    assert row.tolist() == [-3 * 86_400 - 5.5 * 3600, 12, 28, 6, 18.5]


def test_names_and_sources():
    encoder = Encoder((DATE[3], Combination((X, Y), "/"), CROSS), PLANS)
    assert encoder.names == ("weekday of when", "x / y", "target by plan and x")
    assert encoder.inputs == ("when", "x", "y", "plan")
    assert encoder.by_input(np.array([1.0, 4, 8])).tolist() == [1, 6, 2, 4]


def test_a_level_that_is_listed_twice_has_its_first_code():
    vocabulary = encoding.Vocabulary(("1.1", "1.1", "x"))
    assert (
        vocabulary.codes(pa.chunked_array([["1.1", "1.10"]])).tolist()
        == [0, 0]
        == [vocabulary.code("1.1")] * 2
    )
