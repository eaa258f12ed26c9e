"""History features for a single request, in microseconds."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from regrow.history.computing import History, by_grouping, evaluate
from regrow.history.staleness import Clock
from regrow.tables.schema.history_features import Aggregate, Arithmetic, HistoryFeature, Term

_SHORT = 64
"""An entity with more rows keeps its running figures from one request to the next."""
_MOST_KEPT_BYTES = 256 << 20


class Requests:
    def __init__(self, history: History, features: Mapping[str, HistoryFeature]) -> None:
        self.history, self._names, grouped = history, list(features), by_grouping(features.values())
        self._programs = [
            history.program(some, history.sources[by.events].groups(by)) for by, some in grouped.items()
        ]
        ends = list(accumulate(map(len, grouped.values()), initial=0))
        self._places = [slice(*pair) for pair in pairwise(ends)]
        self._scratch_shape = max(self._programs, key=lambda each: len(each.steps)).room_for(_SHORT).shape
        self._clocks = [clock for source in history.sources for clock in history.clocks(source) if clock.pace]
        self._kept: dict[tuple[int, int], np.ndarray] = {}
        self._kept_bytes = 0
        places = {
            each: place for place, each in enumerate(each for some in grouped.values() for each in some)
        }
        self._terms = [_numbered(feature, places) for feature in features.values()]

    def stale_clocks(self, time: float) -> list[Clock]:
        return [clock for clock in self._clocks if clock.is_stale_at(time)]

    def features(
        self, values: Mapping[str, Any], time: float, stale: Sequence[Clock] = ()
    ) -> dict[str, float]:
        """`values` holds the row's parsed cells."""
        entities = [program.groups.entity_of(values, time) for program in self._programs]
        queries, out = np.full((len(entities), 3), time, float), np.empty((self._places[-1].stop, 1))
        queries[:, 0], scratch = entities, np.empty(self._scratch_shape)
        for clock in stale:
            assert clock.pace
            reading = [program.groups.grouping.events == clock.pace.events for program in self._programs]
            queries[reading, 1 + clock.pace.of_labels] = clock.times(np.array([time]))
        for index, (program, entity) in enumerate(zip(self._programs, entities, strict=True)):
            if (kept := self._kept.get((index, entity))) is not None:
                running = kept
            else:
                rows = program.groups.starts.item(entity + 1) - program.groups.starts.item(entity)
                running = scratch if rows <= _SHORT else program.room_for(rows)
            program.run(
                queries[index : index + 1], running, out[self._places[index]], is_ready=kept is not None
            )
            if kept is None and running is not scratch:
                self._keep((index, entity), running)
        found = list(out[:, 0])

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
