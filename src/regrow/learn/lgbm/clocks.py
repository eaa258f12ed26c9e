"""Features that only tell the time. A tree gives every future row the leaf of their latest values."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from regrow.checks.values import ranks
from regrow.datasets.dataset import Dataset
from regrow.datasets.periods import DAY, are_dates
from regrow.sampling import sample_rows
from regrow.tables.arrays import is_numeric, widen
from regrow.tables.schema.encoding_features import Plain, date_parts

_ROWS = 500
_FOLLOWS, _SAME = 0.98, 0.8
_HISTORY_FOR = {"month": 360 * DAY, "day": 90 * DAY}
"""In a shorter history a calendar part does not come back, and only names certain days."""
_LATEST, _MOST_LATEST, _LATEST_UNDATED = 28 * DAY, 0.25, 0.03


@dataclass(frozen=True)
class Clocks:
    rising: tuple[Plain, ...] = ()
    """They rise with the time, as it does itself. A model gets them only if they help it on later rows."""
    premature: tuple[Plain, ...] = ()
    """Calendar parts for which the history is too short."""

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        if dataset.times is None or not (span := np.ptp(dataset.times)) > 0:
            return cls()
        rows = sample_rows(len(dataset), _ROWS)
        rows = rows[np.argsort(dataset.times[rows], kind="stable")]
        times, columns = dataset.times[rows], dataset.columns.take(rows)
        calendar = {}
        if are_dates(times):
            moments = pa.chunked_array([(times * 1e6).astype(np.int64)]).cast(pa.timestamp("us"))
            calendar = {part: date_parts(moments, part) for part in _HISTORY_FOR}
        too_soon = [part for part in calendar if span < _HISTORY_FOR[part]]
        rising, premature = [], []
        for name, column in zip(columns.column_names, columns.columns, strict=True):
            if pa.types.is_timestamp(column.type) and _rises(date_parts(column, "time"), times):
                rising.append(Plain(name, "time"))
                premature += [Plain(name, part) for part in too_soon]  # type: ignore[arg-type]
            elif is_numeric(column.type):
                values = widen(column).to_numpy()
                if any(np.mean(values == calendar[part]) > _SAME for part in too_soon):
                    premature.append(Plain(name, "number"))
                elif _rises(values, times):
                    rising.append(Plain(name, "number"))
        return cls(tuple(rising), tuple(premature))


def _rises(values: np.ndarray, times: np.ndarray) -> bool:
    known = ~np.isnan(values)
    values, times = values[known], times[known]
    if len(values) < len(known) / 2 or not np.ptp(times):
        return False
    if np.array_equal(values, times):
        return True
    # A flag that was switched on once is a fact, not a clock.
    if len(np.unique(values)) < 3:
        return False
    return bool((np.diff(values) >= 0).all() or np.corrcoef(ranks(values), ranks(times))[0, 1] > _FOLLOWS)


def latest_stretch(times: np.ndarray) -> np.ndarray:
    """The rows that a clock must not tell apart, so that the future gets their level and not the last day's."""
    if not are_dates(times):
        return times >= np.quantile(times, 1 - _LATEST_UNDATED, method="higher")
    return (times > times.max() - _LATEST) & (times >= np.quantile(times, 1 - _MOST_LATEST, method="higher"))
