"""With a key, the last value that was sent counts, and a retraction takes back only its own batch."""

import pytest

from tests.projects import churners

ROWS = churners(200)


@pytest.fixture
def timed(folder):
    return folder.start(ROWS[:100], "--key", "id", "--time", "day")


def first_labels(folder):
    return folder.query("SELECT churn FROM rows ORDER BY day LIMIT 5").churn.tolist()


def test_rows_that_are_sent_again_after_a_retraction_count_again(timed):
    timed.ingest("second.csv", ROWS[100:])
    timed.run("data", "retract", 2)
    assert timed.ingest("second.csv", ROWS[100:])["batch"] is None
    assert timed.ingest("good.csv", ROWS[110:])["new"] == 90
    assert len(timed.query()) == 190


def test_the_last_label_counts_whether_it_comes_alone_or_in_a_full_row(timed):
    labels, full = ROWS[["id"]][:9].assign(churn="yes"), ROWS[:9].assign(churn="no", spend=7.5)
    timed.ingest("labels.csv", labels)
    timed.ingest("full.csv", full)
    timed.ingest("some labels.csv", labels[:7])
    assert first_labels(timed) == ["yes"] * 5
    timed.ingest("some full.csv", full[:7])
    assert first_labels(timed) == ["no"] * 5
    assert timed.ingest("fewer full.csv", full[:6])["batch"] is None


@pytest.mark.parametrize(
    ("second", "third", "changes_back"),
    [("2.csv", "3.csv", True), ("first.csv", "first.csv", True), ("fixed.csv", "first.csv", False)],
)
def test_the_next_export_changes_values_back_but_a_growing_file_does_not(timed, second, third, changes_back):
    changed = ROWS[:150].copy()
    changed.loc[:4, "churn"] = changed.churn[:5].map({"yes": "no", "no": "yes"})
    timed.ingest(second, changed)
    assert timed.ingest("old.csv", ROWS[:100])["batch"] is None
    assert timed.ingest(third, ROWS)["new"] == 50
    assert first_labels(timed) == (ROWS if changes_back else changed).churn[:5].tolist()


def test_a_label_with_no_time_stays_with_its_row_when_that_is_retracted(timed):
    early, late = ROWS[100:150], ROWS[150:].assign(id=ROWS.id[100:150].to_numpy())
    timed.ingest("early.csv", early.assign(churn=None))
    timed.ingest("labels.csv", early[["id", "churn"]])
    timed.ingest("late.csv", late.assign(churn=None))
    timed.run("data", "retract", 2)
    assert timed.run("status")["labelled"] == 100
    timed.ingest("early again.csv", early.assign(churn=None, spend=7.5))
    assert timed.query("SELECT churn FROM rows WHERE _batch = 5").churn.tolist() == early.churn.tolist()
