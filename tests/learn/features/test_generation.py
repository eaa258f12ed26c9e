from dataclasses import replace

import numpy as np

from regrow.learn.features.generation import crosses
from regrow.learn.lgbm.matrix import TrainingMatrix
from regrow.tables.schema.encoding_features import Plain, TargetEncoding
from tests.learn.tables import labelled, learn, loss, table, with_columns, work_clock


def gain_from_features(make, trials=2):
    learner, scorer = learn(make(np.random.default_rng(0)), trials=trials)
    plain, holdout = (
        learn(make(np.random.default_rng(0)), learn_features=False, trials=trials)[1],
        make(np.random.default_rng(1)),
    )
    return learner.summary().learned_features, loss(scorer, holdout) / loss(plain, holdout)


def test_a_ratio_is_found():
    def make(random):
        debt, income = random.lognormal(size=(2, 1000))
        return labelled(
            "regression",
            {"debt": debt, "income": income},
            np.log(debt / income) + random.normal(0, 0.03, 1000),
        )

    learned, ratio = gain_from_features(make)
    assert {"debt / income", "income / debt"} & set(learned) and ratio < 0.6


def test_the_time_between_two_dates_is_found():
    def make(random):
        start, days = (
            np.datetime64("2020-01-01", "us") + random.integers(0, 900, 1000).astype("m8[D]"),
            random.integers(0, 9, 1000),
        )
        return labelled("regression", {"start": start, "end": start + days.astype("m8[D]")}, days * 1.0)

    learned, ratio = gain_from_features(make)
    assert {"end - start", "start - end"} & set(learned) and ratio < 0.4


def test_a_category_with_many_levels_gets_its_target_mean():
    def make(random):
        shop = random.integers(0, 1500, 6000)
        return labelled("regression", {"shop": shop.astype(str)}, np.sin(shop) + random.normal(0, 0.2, 6000))

    learned, ratio = gain_from_features(make)
    assert "target by shop" in learned and ratio < 0.8


def test_a_cross_is_found(monkeypatch):
    monkeypatch.setattr("regrow.learn.search.stages.GENERATORS", {"crosses": crosses})

    def make(random):
        row, seat = random.integers(0, 20, (2, 4000))
        value = np.random.default_rng(9).normal(size=(20, 20))[row, seat] + random.normal(0, 0.5, 4000)
        return labelled("regression", {"row": row * 1.0, "seat": seat * 1.0}, value)

    learned, ratio = gain_from_features(make)
    assert {"target by row and seat", "target by seat and row"} & set(learned) and ratio < 0.95


def test_a_feature_that_does_not_help_is_not_kept():
    shop = np.random.default_rng(5).integers(0, 20, 500).astype(str)
    rows = with_columns(table("regression"), shop=shop)
    assert not [name for name in learn(rows)[0].summary().learned_features if "shop" in name]


def test_a_rows_target_mean_does_not_know_its_label_or_its_groups():
    random = np.random.default_rng(0)
    shop, plan = np.arange(3000) // 3, (TargetEncoding((Plain("shop", "category"),), "target"),)
    rows = labelled("regression", {"shop": shop.astype(str)}, random.normal(size=3000))
    grouped = replace(rows, target=random.normal(size=1000)[shop], groups=shop)
    matrix = TrainingMatrix(plan, rows, 0)
    assert abs(np.corrcoef(matrix[0:3000][:, 0], rows.target)[0, 1]) < 0.06
    assert np.corrcoef(matrix.encoder.encode(rows.columns)[:, 0], rows.target)[0, 1] > 0.5
    assert np.ptp(TrainingMatrix(plan, grouped, 0)[0:3000]) < 1e-9


def test_a_customer_that_the_table_does_not_name_is_found():
    def make(random):
        people, own = random.integers(1500, size=3000), np.random.default_rng(9)
        columns = {name: own.integers(12, size=1500)[people] * 1.0 for name in "abcd"}
        value = own.normal(size=1500)[people] + sum(columns.values()) / 10 + random.normal(0, 0.2, 3000)
        return labelled("regression", columns | {"today": random.normal(size=3000)}, value)

    learned, ratio = gain_from_features(make, 3)
    assert "residual of rows with the same a, b, c, d" in learned and ratio < 0.85


def test_a_sum_of_many_columns_gets_a_linear_score():
    def make(random):
        values = random.normal(size=(12, 800))
        return labelled("regression", {f"x{at}": each for at, each in enumerate(values)}, values.sum(0))

    learned, ratio = gain_from_features(make)
    assert any(name.startswith("score by") for name in learned) and ratio < 0.5


def test_a_telling_category_of_very_many_levels_comes_first(monkeypatch):
    def make(random):
        shop = random.integers(0, 3000, 15_000)
        return labelled("regression", {"shop": shop.astype(str), "x": shop % 2 * 1.0}, np.sin(shop))

    options = {"clock": work_clock(monkeypatch, 1e-6)}
    scorer = learn(make(np.random.default_rng(0)), trials=None, budget=4, options=options)[1]
    assert loss(scorer, make(np.random.default_rng(1))) < 0.3


def test_arithmetic_on_three_columns_is_found():
    def make(random):
        mass, length, width = random.lognormal(size=(3, 800))
        columns = {"mass": mass, "length": length, "width": width}
        return labelled("regression", columns, np.sin(2 * np.log(mass * length / width)))

    learned, ratio = gain_from_features(make, 4)
    assert any(name.startswith("(") for name in learned) and ratio < 0.5
