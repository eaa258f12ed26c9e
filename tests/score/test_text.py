import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.errors import DataError
from regrow.score.forest import Forest
from tests.score.forests import assert_same_bits, hard_rows, train, written

TEXT = written(3, trees=3, leaves=(12, 12))


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"(?s).*", "a,b\n1,2\n", "end of trees"),
        (r"(?s)Tree=2.*", "", "end of trees"),
        (r"(?s)Tree=0.*(?=end of)", "", "no trees"),
        (r"max_feature_idx=3", "max_feature_idx=0", "feature that the model does not have"),
        (r"num_tree_per_iteration=1", "num_tree_per_iteration=2", "each class"),
        (r"left_child=\S+", "left_child=0", "do not form a tree"),
        (r"left_child=\S+", "left_child=99", "do not form a tree"),
        (r"right_child=\S+ ", "right_child=", "wrong length"),
        (r"leaf_value=\S+ ", "leaf_value=", "wrong length"),
        (r"leaf_value=.*\n", "", "leaf_value"),
        (r"num_leaves=12", "num_leaves=0", "no leaves"),
        (r"cat_boundaries=0", "cat_boundaries=50", "set of categories"),
        (r"cat_threshold=\S+ ", "cat_threshold=", "wrong length"),
        (r"label_index=0", "objective=novel", "'novel'"),
    ],
)
def test_a_damaged_model_is_refused(pattern, replacement, message):
    with pytest.raises(DataError, match=message):
        Forest.from_text(re.sub(pattern, replacement, TEXT, count=1))


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.sampled_from([match.span() for match in re.finditer(r"(?<=[= ])[-\d]\S*", TEXT)]),
    st.sampled_from(["", "x", "nan", "0", "1", "-1", "-13", "7", "11", "0.5", "1 2", "4000000000", "9" * 30]),
)
def test_one_changed_number_is_refused_or_still_scores(span, word):
    try:
        forest = Forest.from_text(TEXT[: span[0]] + word + TEXT[span[1] :])
    except DataError:
        return
    if forest.features == 4:
        rows = hard_rows(TEXT, 50)
        assert_same_bits(forest.predict(rows)[:1], forest.predict(rows[:1]))


def test_splits_that_the_root_does_not_reach_are_refused():
    text = re.sub(
        r"left_child=.*\nright_child=.*", "left_child=-1 1\nright_child=-2 -3", written(0, leaves=(3, 3))
    )
    with pytest.raises(DataError, match="do not form a tree"):
        Forest.from_text(text)


def test_windows_line_ends():
    text = train(2).model_to_string()
    rows = hard_rows(text)
    assert_same_bits(
        Forest.from_text(text.replace("\n", "\r\n")).predict(rows), Forest.from_text(text).predict(rows)
    )
