"""History features for a single request, in microseconds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from regrow.history.computing import History, by_grouping, evaluate
from regrow.tables.schema.history_features import Aggregate, Arithmetic, HistoryFeature, Term

_SHORT = 64
"""An entity with more rows keeps its running figures from one request to the next."""
_MOST_KEPT_BYTES = 256 << 20


class Requests:
    def __init__(self, history: History, features: Mapping[str, HistoryFeature]) -> None:
        self.history, self._names, grouped = history, list(features), by_grouping(features.values())
        self._programs = [history.program(aggregates) for aggregates in grouped.values()]
        self._clocks = {source: history.clocks(source) for source in history.sources}
        self._kept: dict[tuple[int, int], np.ndarray] = {}
        self._kept_bytes = 0
        places = {
            each: place for place, each in enumerate(each for some in grouped.values() for each in some)
        }
        self._terms = [_numbered(feature, places) for feature in features.values()]

    def is_fresh(self, time: float) -> bool:
        """Otherwise the row must be scored as a table, which knows what to do about stale history."""
        return not any(clock.is_stale_at(time) for clocks in self._clocks.values() for clock in clocks)

    def features(self, values: Mapping[str, Any], time: float) -> dict[str, float]:
        """`values` holds the row's parsed cells."""
        found: list[Any] = []
        for index, program in enumerate(self._programs):
            entity, starts = program.groups.entity_of(values, time), program.groups.starts
            running = self._kept.get((index, entity))
            is_ready, rows = running is not None, starts[entity + 1] - starts[entity]
            running = program.room_for(rows) if running is None else running
            found.extend(program.run(np.array([[entity, time, time]]), running, is_ready=is_ready)[:, 0])
            if rows > _SHORT and not is_ready:
                self._keep((index, entity), running)

        def value_of(part: Any) -> Any:
            return found[part] if isinstance(part, int) else np.float64(values[part])

        with np.errstate(all="ignore"):
            return {
                name: float(evaluate(term, value_of))
                for name, term in zip(self._names, self._terms, strict=True)
            }

    def _keep(self, key: tuple[int, int], running: np.ndarray) -> None:
        if self._kept_bytes > _MOST_KEPT_BYTES:
            self._kept, self._kept_bytes = {}, 0
        self._kept[key] = running
        self._kept_bytes += running.nbytes


def _numbered(term: Term, places: Mapping[Aggregate, int]) -> Any:
    """With each aggregate's place among the results in its stead. Hashing it for each request would be slow."""
    if isinstance(term, Arithmetic):
        return Arithmetic(_numbered(term.left, places), term.operator, _numbered(term.right, places))
    return term if isinstance(term, str) else places[term]
