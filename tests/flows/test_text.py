import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import regrow
from regrow.checks.drift import find_drift
from tests.projects import Folder

GOOD, BAD = ["delightful", "superb", "cosy"], ["dreadful", "soggy", "rude"]
OTHER = [
    "the",
    "a",
    "soup",
    "was",
    "waiter",
    "table",
    "evening",
    "we",
    "ordered",
    "and",
    "then",
    "bill",
    "came",
]


def reviews(rows, seed, other=OTHER):
    random = np.random.default_rng(seed)
    liked = random.random(rows) < 0.5
    texts = [" ".join([*random.choice(other, 7), random.choice(GOOD if each else BAD)]) for each in liked]
    ids = [f"R-{seed}-{number:05}" for number in range(rows)]
    return pd.DataFrame({"ref": ids, "review": texts, "liked": liked ^ (random.random(rows) < 0.1)})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("text"))
    folder.write("regrow.toml", "[learn]\ntrials = 2\n[compile]\nseconds = 0\n")
    rows = reviews(900, 0)
    rows.loc[::3, "review"] = "my secret diary says " + rows.review[:3].str.cat(sep=" ")
    assert (
        regrow.train(rows.sort_values("review"), "liked", project=folder.path, threads=1).decision
        == "promoted"
    )
    return folder


def test_a_table_of_text_alone_is_learned_without_its_ids(folder):
    model, later = regrow.load(folder.path), reviews(300, 1)
    assert model.columns == ["review"] and (model.predict(later) == later.liked).mean() > 0.8
    assert model.predict({"review": "A SUPERB soup!"}) and not model.predict({"review": "a soggy soup"})


def test_the_report_has_the_telling_words_and_no_export_has_any_text(folder, tmp_path):
    page = (folder.path / ".regrow/reports/v1.html").read_text()
    assert "Telling words in review" in page and all(word in page for word in (*GOOD, *BAD))
    assert "secret diary" not in page
    for form in ("bundle", "pickle", "lightgbm"):
        folder.run("export", "--format", form, "-o", tmp_path / form)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) > 4 and not [
        path for path in files for word in (b"diary", b"dreadful") if word in path.read_bytes()
    ]


def test_other_wording_is_drift_and_the_same_is_not(folder):
    model = regrow.load(folder.path)
    foreign = reviews(
        400, 2, ["der", "die", "suppe", "kellner", "tisch", "abend", "wir", "und", "dann", "kam", "rechnung"]
    )
    same = reviews(400, 3)
    same.loc[::3, "review"] = "my secret diary says " + reviews(900, 0).review[:3].str.cat(sep=" ")
    drifted = [find_drift(model.profile, pa.Table.from_pandas(rows))[0].drifted for rows in (same, foreign)]
    assert drifted == [False, True]
    with pytest.warns(regrow.BrokenInputWarning, match="few of the words"):
        model.predict(foreign.assign(review="這家餐廳的湯很好喝"))
