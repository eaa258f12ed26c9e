import lightgbm
import numpy as np
import pandas as pd
import pytest

import regrow
from tests.projects import Folder

ROWS = 400


def draws(**values):
    random = np.random.default_rng(0)
    return pd.DataFrame({name: random.choice(options, ROWS) for name, options in values.items()})


def adoptable(path, rows, frame, *options, categorical="auto", classes=0):
    """A project of these rows, beside a model that learned them as this frame."""
    codes = [pd.factorize(rows[name])[0] for name in rows]
    target = sum(np.sin(3 * one + place) for place, one in enumerate(codes)) + np.arange(ROWS) / ROWS
    params = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5}
    if classes:
        target = pd.qcut(target, len(classes), labels=False)
        params |= {"objective": "multiclass", "num_class": len(classes)}
    booster = lightgbm.train(params, lightgbm.Dataset(frame, target, categorical_feature=categorical), 8)
    booster.save_model(path / "model.txt")
    labelled = rows.assign(y=np.array(classes)[target] if classes else target)
    return Folder(path).start(labelled, *options, target="y"), booster


def adopt(folder):
    return "adopt", folder.path / "model.txt", "--trained-until", "2020-01-01"


@pytest.mark.parametrize(
    ("values", "levels", "ordered", "categorical"),
    [
        ({"size": [10, 20, 30], "depot": [0, 1, 2]}, {"size": [10, 20, 30]}, True, ["depot"]),
        ({"depot": [0, 1, 2], "size": [1, 2, 3]}, {"size": [1, 2, 3]}, True, ["depot"]),
        ({"depot": [0, 1, 2], "size": [1, 2, 3]}, {"size": [1, 2, 3]}, False, ["depot", "size"]),
        ({"a": [0, 1, 2], "b": [0, 1, 2]}, {"b": [0, 1, 2]}, False, "auto"),
        (
            {"paid": ["no", "yes"], "area": ["EU", "NA"]},
            {"paid": ["no", "yes"], "area": ["NA", "EU"]},
            False,
            "auto",
        ),
    ],
)
def test_an_adopted_model_gives_lightgbms_own_scores(tmp_path, values, levels, ordered, categorical):
    rows = draws(**values)
    frame = rows.astype({name: pd.CategoricalDtype(known, ordered) for name, known in levels.items()})
    folder, booster = adoptable(tmp_path, rows, frame, categorical=categorical)
    folder.run(*adopt(folder))
    np.testing.assert_array_equal(regrow.load(tmp_path).predict(rows), booster.predict(frame))


@pytest.mark.parametrize(
    ("levels", "reason"),
    [([2, 0, 1], "their values fit either"), (["x", "y", "z"], "do not match the stored rows")],
)
def test_categories_that_the_rows_cannot_place_are_refused(tmp_path, levels, reason):
    rows = draws(a=[0, 1, 2], b=[0, 1, 2])
    folder, _ = adoptable(tmp_path, rows, rows.assign(a=pd.Categorical.from_codes(rows.a, levels, True)))
    assert reason in folder.refuse(*adopt(folder))


@pytest.mark.parametrize("classes", [0, ["b_c", "c", "d"]])
def test_explanations_keep_every_column_whatever_its_name(tmp_path, classes):
    rows = draws(base=[1.5, 2.5, 4], base_2=[1.5, 2.5], a=[0.5, 3], a_b=[0.5, 3])
    folder, booster = adoptable(tmp_path, rows, rows, classes=classes)
    folder.run(*adopt(folder))
    folder.run("predict", tmp_path / "first.csv", "-o", tmp_path / "out.csv", "--explain")
    written, explained = (
        pd.read_csv(tmp_path / "out.csv").filter(like="shap_"),
        regrow.load(tmp_path).explain(rows),
    )
    expected = booster.predict(rows, pred_contrib=True)
    assert written.shape == expected.shape and explained.columns.is_unique
    np.testing.assert_allclose(written.sum(axis=1), expected.sum(axis=1))
    np.testing.assert_allclose(
        written["shap_base_b_c" if classes else "shap_base"], expected[:, 0], atol=1e-12
    )
