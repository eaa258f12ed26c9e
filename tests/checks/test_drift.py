import numpy as np
import pytest

from regrow.checks.drift import find_drift
from regrow.checks.profile import looks_broken, profile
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


ROUNDINGS = [
    lambda values: 1 - (1 - values),
    lambda values: values.astype(np.float32),
    lambda values: values * (1 - 1e-15),
    lambda values: np.array([float(f"{value:g}") for value in values]),
]


@pytest.mark.parametrize("levels", [[0.1, 0.2, 0.3], [1 / 3], [0], [0, 0, 0, 1 / 7], [-2 / 3, 1234.56]])
@pytest.mark.parametrize("rounded", ROUNDINGS)
def test_rounding_is_not_drift_on_either_side(levels, rounded):
    before, now = np.random.default_rng(0).choice(np.array(levels, float), (2, 1000))
    mixed = np.r_[before[:500], rounded(before[500:])]
    for first, second in ((before, rounded(now)), (rounded(before), now), (mixed, now)):
        assert drifted(parsed({"x": first}), parsed({"x": second})) == {}
        assert looks_broken(profile(parsed({"x": first})), parsed({"x": second})) == {}


@pytest.mark.parametrize("levels", [[1e-15, 2e-15], [1_000_001, 1_000_002], [0.999, 1]])
def test_close_values_stay_apart(levels):
    before = np.random.default_rng(0).choice(levels, 1000)
    assert drifted(parsed({"x": before}), parsed({"x": [levels[1]] * 1000}))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("usual", [np.random.default_rng(0).normal(size=1000), np.ones(1000), np.arange(1e3)])
def test_a_column_gone_infinite_has_drifted_and_is_broken(usual, sign):
    def table(infinite):
        return parsed({"x": np.where(np.arange(1000) % 100 < infinite, sign * np.inf, usual)})

    for before, now in ((0, 30), (0, 100), (2, 100)):
        assert f"infinite in {now}%" in drifted(table(before), table(now))["x"]
        assert f"infinite in {now}%" in looks_broken(profile(table(before)), table(now))["x"]
    assert drifted(table(30), table(30)) == looks_broken(profile(table(30)), table(30)) == {}
