import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regrow.checks.leaks import find_leaks
from regrow.datasets.dataset import Dataset
from tests.checks.tables import parsed

ROWS = 2000
HONEST, NOISE, CHANCE = np.random.default_rng(0).normal(size=(3, ROWS))
AMOUNT = HONEST + CHANCE
LABEL = (AMOUNT > 1).astype(float)


def dataset(target, **columns):
    classes = len(np.unique(target)) if len(np.unique(target)) <= 3 else 0
    task = {0: "regression", 2: "binary", 3: "multiclass"}[classes]
    return Dataset(
        task, parsed({"honest": HONEST, "noise": NOISE} | columns), np.asarray(target, float), classes
    )


def found(target, **columns):
    return {leak.column: leak.sure for leak in find_leaks(dataset(target, **columns))}


@pytest.mark.parametrize(
    ("target", "column"),
    [
        (LABEL, 1 - LABEL),
        (LABEL, np.where(LABEL, "left", "stayed")),
        (LABEL, LABEL + NOISE / 50),
        (LABEL, pa.array(NOISE, mask=LABEL == 0)),
        (LABEL, pa.array(NOISE, mask=LABEL == 1)),
        (LABEL, pa.array(NOISE, mask=(LABEL == 0) | (NOISE > 1))),
        (AMOUNT > 3, pa.array(NOISE, mask=AMOUNT <= 3)),
        (np.digitize(AMOUNT, [-1, 1]), np.array(["c", "a", "b"])[np.digitize(AMOUNT, [-1, 1])]),
        (AMOUNT, (AMOUNT * 1.19 + 3).round(3)),
        (AMOUNT, np.exp(AMOUNT)),
        (AMOUNT, pa.array(NOISE, mask=AMOUNT < 1)),
    ],
)
def test_the_target_in_another_form_is_sure(target, column):
    assert found(target, leak=column) == {"leak": True}


@pytest.mark.parametrize("target", [HONEST > 0, HONEST > 2, 3 * HONEST + CHANCE / 10, HONEST**2])
def test_a_feature_that_decides_the_target_is_only_doubtful(target):
    assert found(target) == {"honest": False}


@pytest.mark.parametrize("target", [LABEL, AMOUNT, HONEST + CHANCE / 3 > 0, AMOUNT > 3])
def test_honest_features_ids_and_gaps_are_kept(target):
    sparse, dense = pa.array(HONEST, mask=NOISE < 1.5), pa.array(HONEST, mask=NOISE > 2)
    names = [f"u{number}" for number in range(ROWS)]
    assert found(target, user_id=np.arange(ROWS), name=names, sparse=sparse, dense=dense).keys() <= {"dense"}
    assert found(target, sparse=sparse, gaps=pa.array(NOISE, mask=NOISE > 2)) == {}


def test_an_id_that_tracks_the_target():
    position = np.argsort(np.argsort(LABEL, kind="stable"))
    text = [f"C{number:05}" for number in position]
    assert found(LABEL, id=position, caseId=text, n=position) == {"id": False, "caseId": True, "n": False}


def test_parts_that_add_up_to_the_target_are_doubtful():
    assert found(AMOUNT, rest=CHANCE) == {"honest": False, "rest": False}


def test_the_only_column_is_never_dropped():
    (leak,) = find_leaks(Dataset("regression", parsed({"x": HONEST}), 2 * HONEST))
    assert not leak.sure


def test_many_columns_of_noise_on_few_rows_are_kept():
    rng = np.random.default_rng(0)
    columns = {f"x{n}": pa.array(rng.normal(size=60), mask=rng.random(60) < 0.3) for n in range(500)}
    assert find_leaks(Dataset("binary", parsed(columns), np.arange(60.0) % 2, 2)) == []


@pytest.mark.parametrize(
    ("name", "target", "expected"),
    [
        ("diamonds", "price", {}),
        ("nyc_flights", "arr_delay", {}),
        # `instant` is the row number as text, and neighbouring hours have similar counts.
        ("bike_sharing_hour", "cnt", {"casual": False, "registered": False, "instant": True}),
    ],
)
def test_real_tables(shared_data, name, target, expected):
    table = parsed(pq.read_table(shared_data / "bench" / f"{name}.parquet")).drop_null()
    leaks = find_leaks(Dataset("regression", table.drop_columns(target), table[target].to_numpy()))
    assert {leak.column: leak.sure for leak in leaks} == expected
