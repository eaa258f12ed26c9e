import numpy as np
import pandas as pd
import pytest

from tests.projects import churners


def few_kinds(rows, seed, levels=4):
    random = np.random.default_rng(seed)
    cells = {name: random.choice(list("abcdefghijklmnopqrst")[:levels], rows) for name in ("p", "q", "r")}
    return pd.DataFrame(cells | {"churn": random.choice(["yes", "no"], rows)})


def stored(folder):
    return folder.run("status")["rows"]


@pytest.mark.parametrize(
    "table",
    [churners(900).drop(columns=["id", "day"]), few_kinds(900, 0), few_kinds(900, 0, levels=9)],
    ids=["distinct rows", "few kinds", "some equal rows"],
)
@pytest.mark.slow_after_first
def test_an_export_of_all_rows_in_any_order_adds_only_its_new_ones(folder, table):
    folder.start(table[:500])
    for size in (650, 655, 900):
        receipt = folder.ingest("export.csv", table[:size].sample(frac=1, random_state=size))
        assert (stored(folder), receipt["notes"]) == (size, [])
    found = folder.query()[table.columns].astype(table.dtypes)
    assert found.value_counts().sort_index().equals(table.value_counts().sort_index())
    assert folder.run("data", "retract", 1)["rows"] == 900  # the later exports had those rows too


@pytest.mark.parametrize("options", [(), ("--time", "day")])
@pytest.mark.slow_after_first
def test_a_moving_window_adds_only_its_new_rows(folder, options):
    table = churners(800).drop(columns="id")
    folder.start(table[:500], *options)
    for start in range(40, 300, 40):
        folder.ingest(f"{start}.csv", table[start : start + 500])
        assert stored(folder) == start + 500


@pytest.mark.parametrize("levels", [2, 4, 9, 20])
@pytest.mark.slow_after_first
def test_new_rows_that_happen_to_equal_stored_ones_are_all_kept(folder, levels):
    folder.start(few_kinds(300, 0, levels), checks={"min_batch_share": 0})
    sizes = [1, 2, 300, 1, 5, 3000, 30, 1, 9000]
    for seed, size in enumerate(sizes, 1):
        folder.ingest(f"{seed}.csv", few_kinds(size, seed, levels))
    assert stored(folder) == 300 + sum(sizes)


def test_monthly_states_of_which_many_are_unchanged_are_all_kept(folder):
    first = churners(300).drop(columns="day")
    folder.start(first)
    folder.ingest("next.csv", first.assign(spend=first.spend + (first.index % 3 == 0)))
    assert stored(folder) == 600
