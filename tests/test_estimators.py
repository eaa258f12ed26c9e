import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from regrow.errors import DataError, SpecError
from regrow.estimators import Classifier, Ranker, Regressor
from regrow.score.model import BrokenInputWarning
from tests.learn.tables import table

QUICK = {"trials": 1, "threads": 1}


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@parametrize_with_checks(
    [Classifier(**QUICK), Regressor(**QUICK)],
    expected_failed_checks=lambda _: {
        # scikit-learn's own boosted trees fail it too.
        "check_sample_weight_equivalence_on_dense_data": "Folds and leaf sizes count rows, not weights."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_frames_are_read_by_name_and_labels_come_back_as_given():
    rows = table()
    frame = rows.columns.to_pandas().assign(note=[f"row {n}" for n in range(500)]).rename_axis("id")
    labels = np.where(rows.target == 1, 2, 1)
    with pytest.warns(UserWarning, match="Not learned from: 'note' holds ids"):
        model = Classifier(**QUICK).fit(frame, labels)
    assert list(model.unused_) == ["note"]
    assert model.score(frame, labels) > 0.9 and list(model.feature_names_in_) == ["a", "b", "plan", "note"]
    assert model.feature_importances_.argmax() == 0 and model.feature_importances_[3] == 0
    for other in (frame[["plan", "b", "a"]], pl.from_pandas(frame), frame.to_numpy()):
        np.testing.assert_array_equal(model.predict_proba(other), model.predict_proba(frame))
    with pytest.raises(DataError, match="lacks the column 'a'"):
        model.predict(frame.drop(columns="a"))


@pytest.mark.parametrize("form", [pd.DataFrame, np.array, list])
def test_a_junk_cell_is_missing_with_a_warning_in_fit_and_in_predict(form):
    rows = [[str(number)] for number in range(99)]
    with pytest.warns(BrokenInputWarning, match="'oops'"):
        model = Regressor(**QUICK).fit(form([*rows, ["oops"]]), np.arange(100) % 99)
    with pytest.warns(BrokenInputWarning, match="'oops'"):
        junk, empty, high = model.predict(form([["oops"], [""], ["98"]]))
    assert junk == empty < high


@pytest.mark.parametrize("form", [pd.DataFrame, np.array])
def test_ids_alone_are_refused_with_the_reason(form):
    with pytest.raises(DataError, match=r"no column to learn from.*holds ids.*is empty"):
        Regressor(**QUICK).fit(form([[f"note {number}", None] for number in range(50)]), np.arange(50))


def test_integer_codes_can_be_declared_as_categories():
    codes = np.arange(300) % 6
    model = Regressor(**QUICK).fit(pd.DataFrame({"code": pd.Categorical(codes)}), codes % 2)
    assert model.scorer_.preprocessing.encoder.categorical == [0]
    assert model.predict(pd.DataFrame({"code": [4.0, 5.0]})) == pytest.approx([0, 1], abs=0.05)


def test_missing_labels_are_refused_not_learned_as_zero():
    with pytest.raises(DataError, match="missing"):
        Regressor(**QUICK).fit(np.ones((3, 1)), [1, np.nan, 2])


def test_ranker():
    rows, validation_rows = table("ranking"), table("ranking", seed=1)
    days = np.datetime64("2024-01-01") + rows.groups
    model = Ranker(**QUICK).fit(rows.columns, rows.target, groups=rows.groups.astype(str), times=days)
    assert model.score(validation_rows.columns, validation_rows.target, validation_rows.groups) > 0.9
    with pytest.raises(DataError, match="groups="):
        model.fit(rows.columns, rows.target)


def test_settings_may_be_numpy_numbers_but_not_wrong():
    rows = table("regression", 100)
    frame = rows.columns.to_pandas()
    grid = GridSearchCV(Regressor(**QUICK), {"max_nodes": np.array([100, 5000])}, cv=2, error_score="raise")
    assert grid.fit(frame, rows.target).best_score_ > 0.5
    with pytest.raises(SpecError, match="tuner"):
        Regressor(tuner="best").fit(frame, rows.target)
