import numpy as np
import pytest

from regrow.checks.drift import find_drift
from regrow.checks.profile import profile
from tests.checks.tables import customers, parsed, replaced, with_cells


def drifted(reference, table):
    return {drift.column: drift.sentence for drift in find_drift(profile(reference), table) if drift.drifted}


@pytest.mark.parametrize("before", [40, 300_000])
@pytest.mark.parametrize("now", [0, 1, 30, 300_000])
def test_stable_data_is_quiet_however_many_rows(before, now):
    assert drifted(customers(before), customers(now, seed=1, first_id=before)) == {}


@pytest.mark.parametrize("rows", [25, 500])
def test_stable_data_is_quiet_however_many_columns(rows):
    rng = np.random.default_rng(0)

    def table():
        numbers = {f"x{n}": rng.poisson(n % 7, rows) + (n % 2) * rng.normal(size=rows) for n in range(1500)}
        return parsed(numbers | {f"c{n}": rng.integers(2 + n, size=rows).astype(str) for n in range(500)})

    assert drifted(table(), table()) == {}


def test_a_shift_too_small_to_matter_is_quiet():
    table = customers(200_000, seed=1)
    assert drifted(customers(200_000), replaced(table, "score", table["score"].to_numpy() + 0.1)) == {}


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("score", lambda values: values + 0.5, "above"),
        ("score", lambda values: values * 3, "above"),
        ("age", lambda values: np.where(values > 50, None, values), "in training"),
        ("spend", lambda values: [None] * len(values), "empty in 100%"),
        ("plan", lambda values: np.where(values == "plus", "new", values), "in training"),
    ],
)
def test_real_moves_are_found_and_named(name, change, words):
    table = customers(2000, seed=1)
    found = drifted(customers(5000), replaced(table, name, change(table[name].to_numpy())))
    assert list(found) == [name]
    assert words in found[name]


def test_a_fall_from_a_constant_is_found():
    assert "below 5 in 100%" in drifted(parsed({"x": [5] * 500}), parsed({"x": [4] * 500}))["x"]


def test_the_worst_column_comes_first():
    table = with_cells(customers(1000, seed=1), "plan", dict.fromkeys(range(900)))
    assert find_drift(profile(customers(1000)), table)[0].column == "plan"


def test_one_shifted_column_is_found_among_two_thousand():
    rng = np.random.default_rng(0)
    before, now = ({f"x{n}": rng.normal(size=1000) for n in range(2000)} for _ in range(2))
    assert list(drifted(parsed(before), parsed(now | {"x7": now["x7"] + 0.6}))) == ["x7"]


@pytest.mark.parametrize(
    ("name", "is_calendar"),
    [
        *((name, True) for name in ("month", "Mo.Sold_month", "orderWeek", "DAY_OF_WEEK", "month_num", "hr")),
        *((name, False) for name in ("hours_per_week", "calls_last_month", "day_calls", "monthly_fee", "年")),
    ],
)
def test_the_calendar_moving_on_is_not_drift(name, is_calendar):
    months = np.random.default_rng(0).integers(1, 7, 1000)
    assert bool(drifted(parsed({name: months}), parsed({name: [7] * 500}))) != is_calendar
