from datetime import timedelta

import pytest

from regrow.clock import now
from regrow.errors import SpecError
from regrow.monitor.ages import data_age, model_age
from regrow.monitor.settings import MonitorSettings


def ago(days):
    return now() - timedelta(days=days)


@pytest.mark.parametrize(
    ("arrivals", "stale"),
    [
        (range(3, 30), False),  # daily, and a long weekend
        (range(5, 30), True),
        (range(14, 100, 7), False),  # weekly, one missed
        (range(22, 100, 7), True),
        (range(45, 400, 30), False),
        ([40, 40.01, 40.02, 40.03, 40.04], False),  # one delivery of several files
        ([91], True),
    ],
)
def test_data_is_stale_by_its_own_rhythm(arrivals, stale):
    assert data_age([ago(days) for days in arrivals], MonitorSettings()).stale == stale


def test_an_old_model_is_stale_only_if_it_could_have_been_replaced():
    assert model_age(ago(100), MonitorSettings(), replaceable=True).stale
    assert not model_age(ago(100), MonitorSettings(), replaceable=False).stale
    assert not model_age(ago(60), MonitorSettings(), replaceable=True).stale


def test_limits_can_be_set_or_lifted():
    settings = MonitorSettings(max_data_age="never", max_model_age="2w")
    assert data_age([ago(1000)], settings).limit is None
    assert model_age(ago(15), settings, replaceable=False).stale
    with pytest.raises(SpecError, match="max_data_age is 'soon'"):
        MonitorSettings(max_data_age="soon")
