from dataclasses import replace

import numpy as np
import pytest

from regrow.learn.lgbm.matrix import TrainingMatrix
from regrow.tables.schema.encoding_features import LinearScore, Matches, Plain
from tests.learn.tables import TASKS, labelled, learn, loss

WORDS = np.array([f"{start}{end}" for start in ("bal", "kor", "mip", "zun", "tev") for end in "aeiouy"])


def worded(task, seed, rows=600, words=WORDS, between=" "):
    random = np.random.default_rng(seed)
    picks, size = random.integers(len(words), size=(rows, 5)), random.normal(size=rows)
    signal = np.sin(picks * 7).sum(1) + size / 2 + random.normal(0, 0.2, rows)
    columns = {"note": [between.join(words[row]) for row in picks], "size": size}
    return replace(labelled(task, columns, signal), words=("note",))


@pytest.mark.parametrize("task", TASKS)
def test_words_are_learned_from_and_explained_by_their_column(task):
    rows, later = worded(task, 0), worded(task, 1)
    scorer = learn(rows)[1]
    without = learn(replace(rows, columns=rows.columns.select(["size"])))[1]
    assert loss(scorer, later) < 0.65 * loss(without, later)
    encoder, values = scorer.preprocessing.encoder, scorer.explain(later.columns)
    matrix = encoder.encode(later.columns)
    np.testing.assert_allclose(values.sum(-1), scorer.raw_scores(matrix), atol=1e-9)
    sizes = dict(zip(encoder.inputs, np.abs(values[..., :-1]).reshape(-1, 2).mean(0), strict=True))
    assert sizes["note"] > 1.5 * sizes["size"]
    np.testing.assert_array_equal(
        [encoder.encode_row(row) for row in later.columns[:50].to_pylist()], matrix[:50]
    )


def test_a_script_without_spaces_is_learned_from():
    characters = np.array([chr(0x4E00 + 7 * index) for index in range(30)])
    rows, later = (worded("regression", seed, words=characters, between="") for seed in (0, 1))
    assert loss(learn(rows)[1], later) < 0.45 * later.target.std()


def test_a_new_level_of_a_worded_category_is_scored_by_its_words():
    rows, later = (replace(worded("regression", seed), words=()) for seed in (0, 1))
    assert loss(learn(rows.take(np.arange(1200) // 2))[1], later) < 0.5 * later.target.std()


@pytest.mark.parametrize(
    "feature", [LinearScore((Plain("note", "words"),)), Matches((Plain("note", "wording"),), "residual")]
)
def test_a_training_rows_feature_knows_neither_its_label_nor_its_groups(feature):
    groups, random = np.arange(1800) // 3, np.random.default_rng(0)
    rows = replace(
        worded("regression", 0).take(groups), groups=groups, target=random.normal(size=600)[groups]
    )
    matrix = TrainingMatrix((feature, Plain("size", "number")), rows, 0)
    assert abs(np.cov(matrix[0:1800][:, 0], rows.target)[0, 1]) < 0.03


def test_rows_beyond_the_sample_are_scored_too(monkeypatch):
    monkeypatch.setattr("regrow.learn.encoders.linear._MOST_SCORES", 300)
    rows = worded("regression", 0, 2000)
    assert (
        np.corrcoef(
            TrainingMatrix((LinearScore((Plain("note", "words"),)),), rows, 0)[0:2000].T, rows.target
        )[0, 1]
        > 0.85
    )


def test_a_serial_number_in_a_text_is_not_learned_from():
    notes = worded("regression", 0, 1000).columns["note"].to_pylist()
    numbered = {"note": [f"case {at:04}: {note}" for at, note in enumerate(notes)]}
    rows = replace(labelled("regression", numbered, np.arange(1000) // 100 % 2 * 1.0), words=("note",))
    scores = TrainingMatrix((LinearScore((Plain("note", "words"),)),), rows, 0)[0:1000][:, 0]
    assert abs(np.cov(scores, rows.target)[0, 1]) < 0.02
