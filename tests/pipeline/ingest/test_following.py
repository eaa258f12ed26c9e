"""Drafted bounds follow the batches that were accepted."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.projects import churners

ROWS = 200


def delivery(number, **changes):
    random = np.random.default_rng(number)
    noise = random.gamma(9, 1 / 9, (4, ROWS))
    columns = {
        "total": 40 * (1 + 3 * number) * noise[0],
        "price_index": 1.9**number * noise[1],
        "meter": 7.5 * (number * ROWS + np.arange(ROWS)),
        "late": 50 * noise[2] * (number > 1),
        "snow": 30 * noise[3] * (random.random(ROWS) < [0.05, 0.9, 0.01, 0][number % 4]),
        "one": 1.0,
        "y": random.normal(size=ROWS),
    }
    frame = pd.DataFrame(columns)
    return frame.assign(**{name: frame[name] * factor for name, factor in changes.items()})


def started(folder, *options):
    return folder.start(delivery(0), *options, target="y")


def refusal(folder, frame):
    return folder.refuse("ingest", folder.write("bad.csv", frame))


def edit_suite(folder, change):
    path = folder.project.suite_path
    suite = json.loads(path.read_text())
    path.write_text(
        json.dumps(suite | {"expectations": list(filter(None, map(change, suite["expectations"])))})
    )


@pytest.mark.slow
def test_growth_and_seasons_pass_and_other_units_still_fail(folder):
    written = started(folder).project.suite_path.read_bytes()
    for number in range(1, 13):
        assert folder.ingest(f"{number}.csv", delivery(number))["quarantined"] == 0
    for name in ("total", "price_index", "meter", "late"):
        assert repr(name) in refusal(folder, delivery(13, **{name: 1000}))
    for name in ("price_index", "meter"):
        assert repr(name) in refusal(folder, delivery(13, **{name: 0.001}))
    assert "'one' is inf, but should be finite" in refusal(folder, delivery(13, one=np.inf))
    assert folder.project.suite_path.read_bytes() == written


def test_retracted_batches_move_no_bound(folder):
    started(folder)
    for number in (1, 2, 3):
        folder.ingest(f"{number}.csv", delivery(0, total=4**number))
    for batch in (2, 3, 4):
        folder.run("data", "retract", batch)
    assert "'total'" in refusal(folder, delivery(0, total=100))
    folder.run("data", "retract", 4, "--undo")
    assert folder.ingest("4.csv", delivery(0, total=100))["new"] == ROWS


@pytest.mark.parametrize("copy", ["kept", "missing"])
@pytest.mark.slow_after_first
def test_lines_that_the_user_changed_or_deleted_stay_so(folder, copy):
    """Projects of 0.2.0 have no copy of the draft."""

    def change(entry):
        column = entry["kwargs"].get("column")
        if column == "total" and "median" in entry["type"]:
            entry["kwargs"]["max_value"] = 900
        return None if column == "y" else entry

    edit_suite(started(folder), change)
    if copy == "missing":
        (folder.project.state / "drafted.json").unlink()
    for number in range(1, 7):
        folder.ingest(f"{number}.csv", delivery(number, y=1000**number))
    assert "at most 900" in refusal(folder, delivery(9))


def test_a_column_that_is_empty_for_longer_and_longer_may_be_empty_in_a_batch(folder):
    started(folder)
    gaps = {rows: np.where(np.arange(ROWS) < rows, np.nan, 1) for rows in (100, ROWS)}
    assert "empty" in refusal(folder, delivery(1, total=gaps[ROWS]))
    folder.ingest("1.csv", delivery(1, total=gaps[100]))
    assert folder.ingest("2.csv", delivery(2, total=gaps[ROWS]))["new"] == ROWS


def test_a_deleted_suite_is_drafted_from_the_next_batch(folder):
    started(folder).project.suite_path.unlink()
    for number in (1, 2):
        assert folder.ingest(f"{number}.csv", delivery(number, total=1e4))["new"] == ROWS


@pytest.mark.parametrize("options", [(), ("--key", "id")])
def test_stored_rows_do_not_hide_a_fault_in_the_new_rows_of_an_export(folder, options):
    rows = churners(1000)
    folder.start(rows[:900], *options)
    for fault in ({"age": None}, {"age": rows["age"] / 1000}):
        export = pd.concat([rows[900:].assign(**fault), rows[:900]])
        assert "'age'" in refusal(folder, export)
    rows.loc[950, "age"] = 10**6
    assert folder.ingest("good.csv", rows[::-1])["quarantined"] == 1
    assert folder.query("SELECT max(age) AS most FROM rows")["most"][0] < 100
