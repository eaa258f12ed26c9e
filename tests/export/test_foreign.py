import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import treelite

import regrow
from tests.export.caller import dump
from tests.export.models import LEVELS, assert_python_agrees, export, project_with_champion, raw_rows
from tests.projects import Folder


def test_other_libraries_go_from_raw_rows_to_the_label(champions, tmp_path):
    exports = {
        export(folder, form, tmp_path / f"{task}.{form}"): regrow.load(folder.path)
        for task, folder in champions.items()
        for form in ("lightgbm", "json", "treelite")
    }
    assert sorted(tmp_path.iterdir()) == sorted(exports)
    assert_python_agrees(exports, raw_rows(200))


def test_the_json_export_keeps_infinite_thresholds(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"ratio": np.where(np.arange(300) % 3, random.normal(size=300), np.nan)})
    target = 5.0 * rows.ratio.isna()
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(rows, target), 3)
    booster.save_model(tmp_path / "model.txt")
    folder = Folder(tmp_path).start(rows.assign(y=target + random.random(300)), target="y")
    folder.run("adopt", tmp_path / "model.txt", "--trained-until", "2020-01-01")
    path, matrix = export(folder, "json", tmp_path / "model.json"), np.c_[[np.inf, 1e305, -np.inf, np.nan, 0]]
    json.loads(path.read_text(), parse_constant=pytest.fail)
    np.testing.assert_allclose(dump(path)[1](matrix).ravel(), booster.predict(matrix))


def test_lightgbm_reads_a_frames_categories_by_the_models_codes(champions, tmp_path):
    model = regrow.load(champions["binary"].path)
    booster = lightgbm.Booster(model_file=export(champions["binary"], "lightgbm", tmp_path / "model.txt"))
    matrix = model.encode(raw_rows(100))
    frame = pd.DataFrame(matrix)
    frame[3] = pd.Categorical([None if np.isnan(code) else LEVELS[int(code)] for code in matrix[:, 3]])
    np.testing.assert_array_equal(booster.predict(frame), model.booster.predict(matrix))


@pytest.mark.parametrize(
    ("setting", "form"), [("zero_as_missing", "treelite"), ("linear_tree", "treelite"), ("linear_tree", "c")]
)
def test_what_a_format_would_score_wrongly_is_refused(setting, form, tmp_path):
    folder = project_with_champion(tmp_path / "project", **{setting: True})
    assert f"{setting} = false" in folder.refuse("export", "--format", form, "-o", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["project"]


def test_a_treelite_that_disagrees_is_not_exported(champions, tmp_path, monkeypatch):
    other = regrow.load(champions["ranking"].path).booster
    convert = treelite.frontend.from_lightgbm
    monkeypatch.setattr("treelite.frontend.from_lightgbm", lambda _: convert(other))
    assert "unlike LightGBM" in champions["binary"].refuse(
        "export", "--format", "treelite", "-o", tmp_path / "m"
    )
    assert not list(tmp_path.iterdir())
