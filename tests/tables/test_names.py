import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.errors import SpecError
from regrow.tables.names import clean_names, fold, match_columns
from regrow.tables.options import ReadOptions


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (" Age ", "age"),
        ("DAY_OF_WEEK", "Day of  week"),
        ("Ｐａｒｉｓ", "paris."),
        ("é", "e\u0301"),
        ("007", "7"),
    ],
)
def test_fold_joins_spellings(one, other):
    assert fold(one) == fold(other)


def test_fold_keeps_different_labels_apart():
    labels = ["A+", "A-", "A", "1", "-1", "10", "1.0.1", ".", "_", "0"]
    assert len(set(map(fold, labels))) == len(labels)


def test_exact_names_match_first():
    assert match_columns(["a", "A", "b", "gone"], ["A", "a", " B "]) == {"a": "a", "A": "A", "b": " B "}


def test_a_doubtful_match_is_no_match():
    assert match_columns(["age"], ["Age", "AGE"]) == {}
    assert match_columns(["age", "Age"], ["AGE"]) == {}
    assert match_columns(["age", "Age"], ["Age"]) == {"Age": "Age"}


def test_blank_and_repeated_names_follow_pandas():
    assert clean_names(["", "a", "a ", "a.1", "b\nc"]) == ["Unnamed: 0", "a", "a.2", "a.1", "b c"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("a.1 ", max_size=4), max_size=10))
def test_clean_names_are_unique_and_stable(header):
    names = clean_names(header)
    assert len(set(names)) == len(header)
    assert clean_names(names) == names


@pytest.mark.parametrize("setting", [{"separator": "||"}, {"encoding": "ansi-9"}, {"time_zone": "Mars/Base"}])
def test_wrong_options_name_the_setting(setting):
    with pytest.raises(SpecError, match=next(iter(setting))):
        ReadOptions(**setting)
