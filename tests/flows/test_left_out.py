import pytest

from regrow.pipeline.retrain.outcome import describe
from tests.projects import churners

pytestmark = pytest.mark.usefixtures("prefect")


def orders(start):
    rows = range(start, start + 400)
    notes = [f"call number {n} went well" for n in rows]
    return churners(400, start=start).assign(
        note=notes, shop=[n % 40 for n in rows], w=1.5, one=1, none=None, row=rows, secret=0.5
    )


def test_every_summary_names_the_columns_that_are_not_learned_from(folder):
    folder.write("regrow.toml", 'weight = "w"\n[learn]\ntrials = 2\nthreads = 1\n[compile]\nseconds = 0\n')
    options = ("--target", "churn", "--key", "id", "--group", "shop", "--drop", "secret")
    drafted = folder.run("init", folder.write("first.csv", orders(0)), *options)["left_out"]
    by_spec = {
        "id": "the key",
        "note": "an id, or empty at first",
        "shop": "the group",
        "w": "the weight",
        "row": "listed under drop",
        "secret": "listed under drop",
    }
    assert drafted == by_spec | {"one": "constant", "none": "empty"}

    run = folder.run("train", folder.write("next.csv", orders(400).assign(extra=3)))
    unused = run["left_out"]
    assert unused.items() >= (by_spec | {"one": "constant", "extra": "not listed under [columns]"}).items()
    described = describe(folder.project, "v1")
    assert {*unused, *described.model.columns, "churn"} == {*orders(0), "extra"}
    for shown in (described._repr_html_(), folder.project.report_path("v1").read_text()):
        assert all(why in shown for why in ("the weight", "an id, or empty at first", "not listed under"))
