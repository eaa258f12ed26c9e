"""How old data and a model may get before that is worth an alert."""

import math
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from regrow.clock import now
from regrow.monitor.findings import Age
from regrow.monitor.settings import MonitorSettings

_DAY = 86_400
_LONG = 90 * _DAY
_LONG_WEEKEND = 4 * _DAY
_FEWEST_GAPS, _RECENT_GAPS = 3, 10


def data_age(arrivals: Sequence[datetime], settings: MonitorSettings) -> Age | None:
    """By default, data is stale after three of its usual pauses."""
    if not arrivals:
        return None
    pauses = [(later - earlier).total_seconds() for earlier, later in pairwise(sorted(arrivals))]
    # Files that come within hours of each other are one delivery.
    gaps = [pause for pause in pauses if pause > _DAY / 4][-_RECENT_GAPS:]
    usual = _LONG
    if len(gaps) >= _FEWEST_GAPS:
        usual = max(_LONG_WEEKEND, round(3 * sorted(gaps)[len(gaps) // 2]))
    return _age(max(arrivals), settings.age_limit("max_data_age"), usual)


def model_age(created: datetime, settings: MonitorSettings, *, replaceable: bool) -> Age:
    """By default, a champion is stale only if a newer one could have been made."""
    return _age(created, settings.age_limit("max_model_age"), _LONG if replaceable else math.inf)


def _age(since: datetime, given: float | None, default: float) -> Age:
    limit = default if given is None else given
    return Age((now() - since).total_seconds(), None if math.isinf(limit) else limit)
