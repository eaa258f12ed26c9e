"""`init`, on a spec that the user began, and what it says of the columns."""

import pytest

from tests.projects import churners


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ("", ("in/a.csv",)),
        ('sources = ["in/*.csv"]', ("in/*.csv",)),
        ('sources = ["later/*.csv"]', ("later/*.csv", "in/a.csv")),
    ],
)
def test_a_begun_spec_keeps_its_target_and_gains_the_source(folder, sources, expected):
    folder.write("regrow.toml", f'target = "churn"  # mine\n{sources}\n\n[learn]\ntrials = 2\n')
    folder.run("init", folder.write("in/a.csv", churners(100)))
    assert (folder.project.spec.sources, folder.project.spec.learn.trials) == (expected, 2)
    assert "# mine" in folder.project.spec_text


def test_without_a_target_anywhere_it_asks_for_one(folder):
    assert "--target" in folder.refuse("init", folder.write("a.csv", churners(100)))


def test_a_table_of_text_alone_is_refused_by_name(folder):
    rows = churners(300)[["churn"]].assign(review=[f"it was number {n} of many" for n in range(300)])
    assert "'review'" in folder.refuse("init", folder.write("a.csv", rows), "--target", "churn")


def test_rows_of_weight_zero_hide_no_leak(folder):
    folder.write("regrow.toml", 'weight = "w"\n')
    table = churners(600).assign(w=[0, 1, 1] * 200, status=lambda rows: rows.churn.str.upper())
    file = folder.write("a.csv", table.assign(churn=table.churn.where(table.w > 0, "no")))
    assert folder.run("init", file, "--target", "churn", "--key", "id")["drop"] == ["status"]
    assert folder.project.spec.weight == "w"
