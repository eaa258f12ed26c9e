import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from regrow.checks.drift import find_drift
from regrow.checks.profile import Profile, looks_broken, profile
from tests.checks.tables import customers, parsed, replaced

REFERENCE = profile(customers(5000))


@settings(derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.lists(st.tuples(st.none() | st.floats(allow_nan=False), st.integers(1, 40)), max_size=20))
def test_a_profile_survives_json_and_accepts_its_own_table(runs):
    values = [value for value, times in runs for _ in range(times)]
    text = pa.array([None if value is None else str(value) for value in values], pa.string())
    table = parsed(
        {"x": pa.array(values, pa.float64()), "c": text, "t": np.arange(len(values)).astype("M8[us]")}
    )
    reference = msgspec.json.decode(msgspec.json.encode(profile(table)), type=Profile)
    assert reference == profile(table)
    assert looks_broken(reference, table) == {}
    assert not any(drift.drifted for drift in find_drift(reference, table))


def test_the_summary_of_a_column():
    summary = profile(parsed({"x": [*range(101), None]})).columns["x"]
    assert (summary.quantiles, summary.distinct, summary.missing) == (tuple(range(0, 101, 5)), 101, 1 / 102)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("age", lambda values: [None] * len(values), "empty in every row"),
        ("spend", lambda values: values * 100, "units"),
        ("score", lambda values: values * 1000, "units"),
        ("score", lambda values: values / 1000, "units"),
        ("plan", lambda values: [f"tier {value}" for value in values], "such as 'tier basic'"),
    ],
)
def test_broken_input_is_named_unless_it_is_tiny(name, change, words):
    table = customers(200, seed=1)
    table = replaced(table, name, change(table[name].to_numpy()))
    (sentence,) = looks_broken(REFERENCE, table).values()
    assert sentence.startswith(repr(name))
    assert words in sentence
    assert looks_broken(REFERENCE, table.slice(0, 5)) == {}


def test_drift_letter_case_and_later_ids_are_not_broken():
    table = customers(500, seed=1, first_id=10**7)
    table = replaced(table, "plan", [plan.upper() for plan in table["plan"].to_pylist()])
    assert looks_broken(REFERENCE, replaced(table, "age", table["age"].to_numpy() + 24)) == {}
