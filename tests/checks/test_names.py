"""Renaming the columns of a table changes nothing but the names."""

import json

import msgspec
import numpy as np
import pyarrow as pa
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from regrow.checks.drift import find_drift
from regrow.checks.profile import looks_broken, profile
from regrow.checks.settings import CheckSettings
from regrow.checks.suite import draft_suite
from regrow.checks.validation import validate
from regrow.monitor.drift import History, mark_time_columns
from regrow.spec.choices import Choices
from regrow.spec.drafting import draft
from regrow.tables.io.reading import read_raw
from regrow.tables.options import ReadOptions
from tests.checks.tables import parsed, types_of

TELLING = [
    *(
        "id",
        "ID",
        "Id",
        "user_id",
        "orderId",
        "body_mass_index",
        "key",
        "invoice_no",
        "row",
        "uuid",
        "x",
        "X",
    ),
    *("month", "Month", "sales_day", "order_week", "hr", "date", "year", "Unnamed: 0", "年", "a b", "a_b"),
]
PLAIN = [f"column{letter}" for letter in "abcdefgh"]


def table(names, *, later):
    random = np.random.default_rng(later)
    label = np.arange(400) // 200
    columns = [
        np.arange(400) + 400 * later,
        random.permutation(10**6)[:400],
        np.sort(random.permutation(10**6)[:400]),
        random.normal(27, 4, 400) * (1000 if later else 1),
        np.full(400, 7) if later else random.integers(1, 7, 400),
        random.integers(1, 6, 400) + 2 * later,
        random.choice(["a", "b"], 400, p=[0.1, 0.9] if later else None),
        label + random.normal(size=400) / 99,
    ]
    return parsed(dict(zip(names, columns, strict=True)) | {"label": label})


def findings(names):
    """All that is decided about the columns, with their places for their names."""
    first, later = table(names, later=0), table(names, later=1)
    drafted = draft(read_raw(first, ReadOptions()), Choices(target="label"), ReadOptions())
    suite = draft_suite(first, types_of(first), target="label", time=None)
    checked = validate(later, suite, CheckSettings(), already_bad={}, source="later.csv")
    known, past = profile(first), History(first, np.full(400, np.nan), np.zeros(400), None)
    place = [*names, "label"].index
    drifts = find_drift(mark_time_columns(known, later, past, 0.1), later)
    lines = [entry["kwargs"] for entry in json.loads(suite)["expectations"][1:]]
    return {
        "types": [(place(name), kind) for name, kind in drafted.spec.columns.pairs()],
        "dropped": list(map(place, drafted.spec.drop)),
        "leaks": [(place(leak.column), leak.sure) for leak in drafted.leaks],
        "suite": [line | {"column": place(line["column"])} for line in lines],
        "failed": [place(result.column) for result in checked.results if result.status != "passed"],
        "profile": msgspec.to_builtins(list(known.columns.values())),
        "broken": list(map(place, looks_broken(known, later))),
        "drifted": sorted(place(drift.column) for drift in drifts if drift.drifted),
    }


def test_names_decide_nothing():
    plain = findings(PLAIN)
    assert (plain["dropped"], set(plain["failed"]), plain["broken"]) == ([0, 2, 7], {3, 4}, [3])
    assert plain["drifted"] == [3, 5, 6]

    @settings(derandomize=True, deadline=None, max_examples=6, phases=[Phase.explicit, Phase.generate])
    @given(st.permutations(TELLING).map(lambda names: names[: len(PLAIN)]))
    @example(["x", "user_id", "X", "body_mass_index", "Month", "sales_day", "month", "key"])
    def renamed(names):
        assert findings(names) == plain

    renamed()


def test_a_selection_of_serial_numbers_is_dropped_and_a_running_total_is_not():
    random = np.random.default_rng(0)
    columns = {
        "some": random.permutation(20_000)[:2000],
        "total": random.integers(1, 20, 2000).cumsum(),
        "price": random.integers(20_000, size=2000),
        "y": random.normal(size=2000),
    }
    drafted = draft(read_raw(pa.table(columns), ReadOptions()), Choices(target="y"), ReadOptions())
    assert drafted.spec.drop == ("some",)
