from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.datasets.entities import EarlierRows, label_tie
from regrow.datasets.gap import Gap
from regrow.datasets.splits import cut_holdout, make_folds
from tests.panels import DAY, START, panel


def noise(periods, entities, seed=0):
    return np.random.default_rng(seed).normal(size=(periods, entities))


def test_a_label_exactly_as_old_as_the_delay_is_known_but_no_row_of_the_moment_of_scoring():
    assert Gap(label_delay=3, horizon=2).last_known(10.0) == 5
    assert 7.999 < Gap(horizon=2).last_known(10.0) < 8


@given(periods=st.integers(5, 40), delay=st.integers(0, 6), horizon=st.integers(0, 3), grouped=st.booleans())
@settings(max_examples=40, deadline=None, derandomize=True)
def test_every_split_keeps_the_gap_and_whole_days_or_else_entities_apart(periods, delay, horizon, grouped):
    rows = panel(noise(periods, 30), gap=Gap(delay * DAY, horizon * DAY))
    hours = 3600.0 * (np.arange(len(rows)) % 24)
    rows = replace(rows, times=rows.times + hours, groups=rows.entities if grouped else None)
    for index, (training, later) in enumerate([cut_holdout(rows, 0.2, 0), *make_folds(rows, 0)]):
        are_apart = set(rows.entities[training]).isdisjoint(rows.entities[later])
        start = rows.times[later].min() // DAY * DAY
        keeps_gap = (rows.times[training] <= rows.gap.last_known(start)).all()
        assert keeps_gap or (index > 0 and are_apart)
        assert are_apart or not grouped
        assert grouped or not keeps_gap or len(later) % 30 == 0


def test_folds_that_cannot_keep_the_gap_keep_entities_apart():
    rows = panel(noise(3, 50), gap=Gap(label_delay=3 * DAY))
    folds = make_folds(rows, 0)
    assert len(folds) == 5
    assert all(set(rows.entities[training]).isdisjoint(rows.entities[held]) for training, held in folds)


@given(seed=st.integers(0, 999))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_earlier_rows_are_those_that_a_plain_search_finds(seed):
    entities, times, until = np.random.default_rng(seed).integers(0, [[4], [9], [10]], (3, 30))
    found = EarlierRows(entities, times).last(np.arange(30), until - 1)
    for row, position in enumerate(found):
        candidates = [
            other for other in range(30) if entities[other] == entities[row] and times[other] < until[row]
        ]
        assert position == max(candidates, key=lambda other: (times[other], other), default=-1)


def test_overlapping_outcomes_tie_labels_but_a_shared_season_does_not():
    lapses = noise(12, 300) > 1.5
    overlapping = panel(lapses[:-2] | lapses[1:-1] | lapses[2:], classes=2)
    assert label_tie(overlapping) == pytest.approx(0.64, abs=0.08)
    assert label_tie(replace(overlapping, groups=overlapping.entities)) is None
    assert label_tie(panel(lapses, classes=2)) is None
    assert label_tie(panel(noise(12, 300) + np.arange(12)[:, None])) is None


def test_a_holdout_takes_the_groups_that_are_new_where_there_are_enough():
    rows = panel(noise(20, 10))
    rows = replace(rows, groups=((rows.times - START) // (3 * DAY)).astype(int) * 10 + rows.entities)
    training, holdout = cut_holdout(rows, 0.2, 0)
    assert len(training) >= 150 and len(holdout) >= 20
    assert set(rows.groups[training]).isdisjoint(rows.groups[holdout])
