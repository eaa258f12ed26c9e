import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from regrow.history.requests import Requests
from regrow.tables.schema.history_features import Aggregate, Grouping
from tests.history.reference import World, as_table

RATING = Aggregate(Grouping(by=("a",), other="b", opposed=True), "rating", "y", times=5)


def computed(history, features, rows):
    return np.array(list(history.compute(features, as_table(rows))))


@pytest.mark.parametrize("seed", range(4))
def test_features_equal_their_definition(seed):
    world = World(seed)
    features, rows = world.features(), world.rows[:8]
    for feature, found in zip(features, computed(world.history(), features, rows), strict=True):
        expected = [world.expected(feature, row) for row in rows.to_dict("records")]
        np.testing.assert_allclose(found, expected, atol=1e-9, err_msg=repr(feature))


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 9))]
)
@pytest.mark.parametrize("harm", ["changed", "deleted"])
def test_what_a_row_could_not_know_has_no_effect_on_it(seed, harm):
    world = World(seed)
    features, rows, events = [*world.features(), RATING], world.rows, world.events
    before = computed(world.history(), features, rows)
    for now in world.random.choice(rows["t"], 2):
        is_known, is_mature = (world.is_known(rows["t"], now, of_labels=each) for each in (False, True))
        is_known_event, other = world.is_known(events["t"], now, source="orders"), World(seed + 99)
        if harm == "changed":
            left = rows.where(is_known, other.rows.assign(t=rows["t"])).assign(
                y=rows["y"].where(is_mature, 1e9)
            )
            left_events = events.where(is_known_event, other.events.assign(t=events["t"]))
        else:
            left, left_events = rows.assign(y=rows["y"].where(is_mature))[is_known], events[is_known_event]
        asked = rows["t"] == now
        after = computed(world.history(left, left_events), features, rows[asked])
        np.testing.assert_array_equal(after, before[:, asked])


@pytest.mark.parametrize("seed", range(4))
def test_a_request_gets_what_a_table_does_whatever_the_order_of_the_rows(seed):
    world = World(seed)
    rows = pd.concat([world.rows.assign(t=world.rows["t"] + 24 * step * world.unit) for step in range(3)])
    features = [*world.features(), RATING]
    history, asked = world.history(rows), pd.concat([rows[::7], rows[:1].assign(a="new")])
    expected = computed(history, features, asked)
    requests = Requests(history, dict(enumerate(features)))
    found = [requests.features(row, row[("\x1ftime")]) for row in as_table(asked).to_pylist()]
    np.testing.assert_array_equal(np.array([list(each.values()) for each in found]).T, expected)
    shuffled = world.history(rows.sample(frac=1, random_state=0), world.events[::-1])
    means = [index for index, each in enumerate(features) if isinstance(each, Aggregate)]
    np.testing.assert_allclose(computed(shuffled, features, asked)[means], expected[means], atol=1e-9)


def series(values):
    world = World(0)
    world.schema = structs.replace(world.schema, label_delay=0, horizon=0)
    return world, pd.DataFrame(
        {"t": np.arange(len(values), dtype=float), "a": "p", "b": "q", "n": 0.0, "x": values, "y": 0.0}
    )


def test_a_huge_or_infinite_value_spoils_no_later_window():
    world, rows = series([1e18, np.inf, 0.1, 0.2, 0.3, 0.0])
    [sums] = computed(world.history(rows), [Aggregate(Grouping(by=("a",)), "sum", "x", window=2)], rows)
    np.testing.assert_allclose(sums, [0, 1e18, 1e18, 0.1, 0.3, 0.5])


def test_ratings_find_each_teams_strength_though_it_meets_only_its_like():
    random, teams = np.random.default_rng(0), np.array([f"t{number}" for number in range(20)])
    home = random.integers(20, size=6000)
    away = np.where(home < 17, home + random.integers(1, 4, 6000), home - 2)
    home, away = np.where(random.random(6000) < 0.5, (home, away), (away, home))
    world, rows = series(np.zeros(6000))
    rows = rows.assign(a=teams[home], b=teams[away], y=0.5 + (home - away) / 4 + random.normal(0, 0.3, 6000))
    asked = rows[:20].assign(a=teams, t=1e4)
    [ratings] = computed(world.history(rows), [structs.replace(RATING, times=10)], asked)
    assert np.corrcoef(ratings, np.arange(20))[0, 1] > 0.98
