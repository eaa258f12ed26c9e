"""Labels that the data tells apart stay apart, and a spelling that was never seen finds its label."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from msgspec.structs import replace

from regrow.errors import SpecError
from regrow.spec.choices import Choices
from regrow.spec.drafting import draft
from regrow.spec.resolving import resolve
from regrow.tables.io.reading import read_raw
from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import is_as_written
from regrow.tables.parse.labels import match_spellings
from regrow.tables.schema.encoding import Vocabulary
from regrow.tables.schema.schema import Target
from regrow.tables.schema.target import encode_target, typed_labels
from tests.projects import Folder

TWINS = [
    ["1.1", "1.10", "1.2"],
    ["007", "7", "8"],
    ["a_b", "a b", "c"],
    ["Yes", "yes", "maybe"],
    ["True", "true", "maybe"],
    ["1", "1.0", "beta"],
    ["1,5", "1.5", "beta"],
    ["APAC", "EMEA", "NA"],
    ["Asia", "Europe", "NA"],
    ["?", "None", "high"],
]


def table(labels):
    noise = np.random.default_rng(0).normal(size=(len(labels) * 20, 2))
    return pd.DataFrame({"a": noise[:, 0], "b": noise[:, 1], "x": list(labels) * 20})


def drafted(source, target="x", **choices):
    return draft(read_raw(source), Choices(target=target, **choices), ReadOptions())


@pytest.fixture
def as_csv(tmp_path):
    return lambda frame: Folder(tmp_path).write("t.csv", frame)


@pytest.mark.parametrize("labels", TWINS, ids=str)
def test_classes_and_categories_stay_apart(labels, as_csv):
    for source in (table(labels), as_csv(table(labels))):
        found = drafted(source)
        assert [found.spec.classes[int(place)] for place in found.rows.labels] == labels * 20
        assert drafted(source, "a").rows.columns["x"].to_pylist() == labels * 20


@pytest.mark.parametrize(
    ("labels", "choices", "classes"),
    [
        (["yes", "no", "?"], {}, ("no", "yes")),
        (["Yes", "yes", "no", "?"], {}, ("no", "Yes", "yes")),
        (["0", "1", "0.0", "1.0", "NA"], {}, (0, 1)),
        (["1", "2", "None"], {}, ("1", "2", "None")),
        (["T", "Y", "?"], {}, ("?", "T", "Y")),
        (["07", "7", "8"], {}, ("07", "7", "8")),
        (["ham", "spam", "N/A"], {}, ("ham", "spam")),
        (["ham", "spam", "spam", "Spam", "NA"], {"positive": "spam"}, ("ham", "spam")),
    ],
)
def test_the_other_labels_or_the_user_show_what_is_no_class(labels, choices, classes, as_csv):
    found = drafted(as_csv(table(labels)), **choices)
    assert (found.spec.classes, found.rows.problems) == (classes, {})


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(["404", "101", "550", "205", "600"]),
        pd.Series(["null", "alternative"]),
        pd.Series([404, 101, 550, 205, 600], dtype="category"),
        pd.Series([0.5, 1.5, 2.5], dtype="category"),
        pd.Series([2**60, 2**60 + 1]),
        pd.Series([True, False], dtype=object),
    ],
    ids=lambda labels: str(labels.tolist()),
)
def test_typed_labels_are_classes_of_their_own_type(labels):
    found = drafted(table(labels).astype({"x": labels.dtype}))
    back = [found.spec.classes[int(place)] for place in found.rows.labels[: len(labels)]]
    assert sorted(map(repr, back)) == sorted(map(repr, labels.tolist()))


@pytest.mark.parametrize(
    ("others", "classes"), [(["low", "high"], ("high", "low", "Refused")), (["no", "yes"], ("no", "yes"))]
)
def test_a_word_for_a_missing_number_does_not_hide_a_class(as_csv, others, classes):
    incomes = ["Refused" if row % 10 == 0 else row * 1.5 for row in range(300)]
    found = drafted(as_csv(pd.DataFrame({"income": incomes, "x": [*others * 7, "Refused"] * 20})))
    assert (found.spec.classes, found.spec.read.missing) == (classes, ("Refused",))
    assert not found.rows.problems
    assert np.isnan(found.rows.labels).sum() == (0 if "Refused" in classes else 20)


def test_a_dash_among_numbered_classes_is_a_missing_label(as_csv):
    found = drafted(as_csv(table(["1", "0", "-"])))
    assert (found.spec.classes, found.rows.problems) == ((0, 1), {})


def test_true_and_false_typed_as_text_come_back_as_text():
    spec = drafted(table(["True", "False"])).spec
    assert typed_labels(spec.classes, is_as_written("x", spec.read)).tolist() == ["False", "True"]


def test_a_category_of_numbers_can_still_be_a_quantity():
    found = drafted(table([1, 2, 5]).astype({"x": "category"}), task="regression")
    assert found.rows.labels[:3].tolist() == [1, 2, 5]


def test_classes_that_would_read_alike_are_refused(as_csv):
    with pytest.raises(SpecError, match="as_written"):
        resolve(replace(drafted(as_csv(table("abc"))).spec, classes=("1", "1.0", "2")))


def test_an_unknown_label_matches_loosely_unless_that_is_in_doubt():
    target = Target("y", "multiclass", ("Yes", "yes", "1.1", "a b"))
    places, problems = encode_target(target, pa.table({"y": ["yes", "1.10", "A_B", "NA", "YES"]}))
    np.testing.assert_array_equal(places, [1, 2, 3, np.nan, np.nan])
    assert list(problems) == [4]
    cells = pa.chunked_array([["A", "b", "B", None, "07", "Cc"]])
    known = pa.chunked_array([["a", "b", "B", "7", "cc", "CC"]])
    assert match_spellings(cells, known).to_pylist() == ["a", "b", "B", None, "7", "Cc"]


def test_a_vocabulary_prefers_the_exact_level_and_then_the_plain_one():
    vocabulary = Vocabulary(("1.10", "1.1", "2.5", "007", "7"))
    cells = ["1.10", "1.1", "1.100", "2.50", "2,5", "007", "7.0"]
    assert vocabulary.codes(pa.chunked_array([cells])).tolist() == [0, 1, 1, 2, 2, 3, 4]


def test_keys_and_groups_that_differ_stay_apart_in_the_store(tmp_path):
    keys = [f"{number}{end}" for number in range(30) for end in ("", ".0")]
    frame = table(["yes", "no", "no"]).assign(
        id=keys, shop=[f"{n // 2 % 9}{'.0' * (n % 2)}" for n in range(60)]
    )
    folder = Folder(tmp_path).start(frame, "--key", "id", "--group", "shop", target="x")
    assert folder.query("SELECT count(*), count(DISTINCT shop) FROM rows").values.tolist() == [[60, 18]]
    assert folder.run("data", "forget", "3.0")["rows"] == 1
    assert sorted(folder.query("SELECT id FROM history")["id"]) == sorted(set(keys) - {"3.0"})


def test_a_later_file_saved_through_floats_has_the_same_categories(tmp_path):
    frame = table([1, 2, 3])
    folder = Folder(tmp_path).start(frame, "--categorical", "x", target="a")
    folder.ingest("later.csv", frame.assign(x=frame.x.astype(float), b=-frame.b))
    assert sorted(folder.query("SELECT DISTINCT x FROM rows")["x"]) == ["1", "2", "3"]
