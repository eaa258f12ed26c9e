"""The drafted suite: quiet on ordinary data, loud on broken data."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from regrow.checks.settings import CheckSettings
from regrow.checks.suite import draft_suite
from regrow.checks.validation import validate
from tests.checks.tables import customers, parsed, replaced, types_of, with_cells


def draft(table, target=None, time=None):
    return draft_suite(table, types_of(table), target=target, time=time)


def check(table, suite, **options):
    return validate(table, suite, CheckSettings(), already_bad={}, source="new.csv", **options)


def assert_clean(result):
    assert (result.failures, result.warnings, result.bad_rows) == ((), (), {})


@pytest.fixture(scope="module")
def suite():
    return draft(customers(5000), "churn")


def test_great_expectations_reads_the_draft_as_it_is(suite):
    import great_expectations as gx

    assert len(gx.ExpectationSuite(**json.loads(suite)).expectations) == len(
        json.loads(suite)["expectations"]
    )


@pytest.mark.parametrize("rows", [1, 4, 35, 2000])
def test_later_batches_of_any_size_pass(suite, rows):
    assert_clean(check(customers(rows, seed=rows, first_id=10**7), suite))


@pytest.mark.parametrize("deviations", [-2, 2])
def test_drift_new_categories_and_new_gaps_pass(suite, deviations):
    table = customers(1000, seed=1)
    for name in ("age", "spend", "score"):
        values = table[name].to_numpy()
        table = replaced(table, name, values + deviations * values.std())
    table = with_cells(table, "plan", dict.fromkeys(range(400), "platinum"))
    table = with_cells(table, "age", dict.fromkeys(range(300)))
    assert_clean(check(replaced(table, "churn", [None] * 1000), suite))


@pytest.mark.parametrize("name", ["age", "spend", "score", "rating"])
@pytest.mark.parametrize("factor", [1000, 100, 0.01])
def test_a_change_of_units_fails(suite, name, factor):
    table = customers(500, seed=2)
    failures = check(replaced(table, name, pc.multiply(table[name], factor).to_pylist()), suite).failures
    assert failures
    assert all(repr(name) in failure for failure in failures)


@pytest.mark.parametrize("name", ["age", "rating", "plan"])
def test_a_column_gone_empty_fails(suite, name):
    (failure,) = check(replaced(customers(50), name, [None] * 50), suite).failures
    assert f"{name!r} is empty in every row" in failure


def test_a_column_stuck_at_one_value_only_warns(suite):
    result = check(replaced(customers(100), "age", [40.1] * 100), suite)
    assert not result.failures
    assert "one value" in result.warnings[0]


def test_wild_values_are_quarantined(suite):
    table = with_cells(customers(200), "age", {5: 99999.0, 6: float("inf")})
    result = check(table, suite)
    assert not result.failures
    assert list(result.bad_rows) == [5, 6]
    assert result.bad_rows[5].startswith("'age' is 99,999, but should be at least")


def test_counters_and_calendar_numbers_may_keep_growing():
    def days(first):
        day = np.random.default_rng(0).integers(first, first + 40, 2000)
        return parsed({"at": day * 86400, "day": day, "month": day // 31 + 1})

    assert_clean(check(days(3000), draft(days(0), time="at")))


cells = st.none() | st.floats(allow_nan=False) | st.integers(-3, 3).map(float)


@settings(derandomize=True, deadline=None, max_examples=40, phases=[Phase.generate])
@given(st.lists(st.tuples(cells, st.integers(1, 40)), min_size=1, max_size=30), st.randoms())
def test_the_table_it_was_drafted_from_passes(runs, random):
    values = [value for value, times in runs for _ in range(times)]
    table = parsed({"x": pa.array(values, pa.float64()), "t": [random.randrange(9) for _ in values]})
    assert_clean(check(table, draft(table, time="t")))


@pytest.mark.slow
def test_a_year_of_flights_passes_the_suite_of_january(shared_data):
    flights = parsed(pq.read_table(shared_data / "bench" / "nyc_flights.parquet"))
    months = [flights.filter(pc.field("month") == month) for month in range(1, 13)]
    suite = draft(months[0], "arr_delay", time="time_hour")
    for number, month in enumerate(months):
        assert_clean(check(month, suite, recent_sizes=[len(earlier) for earlier in months[:number]]))
    in_seconds = replaced(months[1], "dep_delay", pc.multiply(months[1]["dep_delay"], 60).to_pylist())
    assert "'dep_delay'" in check(in_seconds, suite).failures[0]
    blizzard = months[1].filter(pc.field("day") == 9)
    assert_clean(check(blizzard, suite, recent_sizes=[len(months[0])]))
