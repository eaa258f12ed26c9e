import pytest
from msgspec import structs

from regrow.errors import SpecError
from regrow.history.names import looks_like_history, name_of, read_name
from regrow.spec.loading import convert
from regrow.spec.resolving import resolve
from regrow.spec.settings import Spec
from regrow.tables.schema.history_features import Aggregate, Grouping
from tests.history.reference import DAY, World

SPEC = {
    "target": "delay > 15",
    "task": "binary",
    "classes": [False, True],
    "positive": True,
    "time": "day",
    "label_delay": "1d",
    "drop": ["landed"],
    "columns": {
        "number": ["delay", "landed", "sum of a, b"],
        "category": ["shop and depot"],
        "datetime": ["day"],
    },
    "events": {"orders": {"on": ["shop and depot"], "columns": {"number": ["amount"], "category": ["kind"]}}},
}


def schema_with(text, **settings):
    return resolve(convert(SPEC | {"features": {"mine": text}} | settings, Spec))


@pytest.mark.parametrize("seed", range(6))
def test_each_name_reads_back_as_its_feature(seed):
    world = World(seed)
    for feature in world.features():
        name = name_of(feature, world.schema)
        assert looks_like_history(name)
        assert read_name(name, world.schema, "It") == feature, name


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        (
            "orders:  sum of amount, last 4w",
            Aggregate(Grouping("orders", ("shop and depot",)), "sum", "amount", window=28 * DAY),
        ),
        (
            "rows by shop and depot: max of sum of a, b, last time",
            Aggregate(Grouping(by=("shop and depot",)), "max", "sum of a, b", times=1),
        ),
        (
            "all rows: mean of delay > 15, half-life 7 days",
            Aggregate(Grouping(), "mean", "delay > 15", half_life=7 * DAY),
        ),
    ],
)
def test_a_user_can_write_one(text, feature):
    schema = schema_with(text)
    assert schema.history == {"mine": feature}
    assert "mine" in schema.features
    assert structs.replace(schema, history={}).derived == {}


@pytest.mark.parametrize(
    ("text", "settings", "said"),
    [
        ("orders: sum of amont, last 7 days", {}, "from 'amont, last 7 days' on"),
        ("orders: sum of amount, last 7 eons", {}, "not a length of time"),
        ("orders: max of amount, half-life 7 days", {}, "only a count, a sum or a mean"),
        ("orders: mean of kind", {}, 'share of kind = "value"'),
        ("all rows: mean of delay", {}, "a part of the target"),
        ("all rows: mean of landed", {}, "is dropped"),
        ("rows by delay: count", {}, "neither a feature nor an entity"),
        ("delay - (all rows: count)", {}, "the row's own 'delay'"),
        ("all rows: mean of delay > 15", {"label_delay": None}, "label_delay or horizon"),
    ],
)
def test_one_that_is_wrong_or_could_leak_is_refused(text, settings, said):
    with pytest.raises(SpecError, match=said):
        schema_with(text, **settings)


@pytest.mark.parametrize(
    "sql",
    [
        "kind = 'a: b'",
        '"a: b" + 1',
        "{'a': 1}.a",
        "x + 1 -- why: so",
        "list_sum(list_transform([x], lambda v: v))",
    ],
)
def test_sql_with_a_colon_stays_sql(sql):
    assert not looks_like_history(sql)
