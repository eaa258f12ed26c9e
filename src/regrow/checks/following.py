"""Updates a suite's drafted bounds from the rows that were accepted. The user's own lines stay as they are."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from regrow.checks.limits import ENOUGH_VALUES, finite_range, least_median, usual_limits, zero_share
from regrow.checks.suite import (
    FILLED,
    MEDIAN,
    SPREAD,
    Entry,
    Revision,
    Suite,
    bounds,
    not_empty,
    value_bounds,
)
from regrow.checks.values import finite

_Lines = dict[tuple[str, bool], Entry]
"""A column's drafted lines, by their type and by whether they let some values through."""


class Past(NamedTuple):
    """A column's accepted rows, oldest first."""

    missing: np.ndarray
    values: np.ndarray | None
    """None for a column that gets no bounds."""


def entries_of(suite_text: str | bytes) -> list[Entry]:
    """Empty if the text is not a suite. Validation reports that error."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(suite_text, type=Suite).expectations
    return []


def follow(written: list[Entry], drafted: list[Entry], pasts: Mapping[str, Past]) -> Revision:
    """Replacements for those `drafted` lines that the user has left unchanged in the `written` suite."""
    removed: list[Entry] = []
    added: list[Entry] = []
    now, originally = _by_column(written), _by_column(drafted)
    for name, past in pasts.items():
        first = _lines(originally[name])
        lines = first if past.values is None else _updated_bounds(name, first, past.values)
        if filled := first.get((FILLED, False)):
            lines = lines | _lines(_more_lenient(filled, entry) for entry in not_empty(name, past.missing))
        removed += [entry for entry in now[name] if entry in originally[name]]
        # If the user changed or deleted one of a column's lines, it gets no new kinds of line.
        untouched = now[name] == originally[name]
        added += [entry for kind, entry in lines.items() if untouched or first.get(kind) in now[name]]
    return Revision(removed, added)


def _by_column(entries: list[Entry]) -> dict[str, list[Entry]]:
    found = defaultdict(list)
    for entry in entries:
        if isinstance(kwargs := entry.get("kwargs"), dict) and isinstance(name := kwargs.get("column"), str):
            found[name].append(entry)
    return found


def _lines(entries: Iterable[Entry]) -> _Lines:
    return {(entry["type"], "mostly" in entry["kwargs"]): entry for entry in entries}


def _updated_bounds(name: str, first: _Lines, history: np.ndarray) -> _Lines:
    limits, had_bounds = usual_limits(history), (MEDIAN, False) in first
    if not limits or not (had_bounds or _shows_its_scale(finite(history))):
        return first if had_bounds else first | _lines(value_bounds(name, finite_range(history)))
    moved = _lines(bounds(name, limits))
    lines = first | {kind: _wider(first.get(kind, entry), entry) for kind, entry in moved.items()}
    if floor := least_median(history):
        median = lines[MEDIAN, False]
        lines[MEDIAN, False] = _with(median, min_value=max(floor, median["kwargs"]["min_value"]))
    if zero_share(history) > 0.75:  # out of season it hardly varies
        lines.pop((SPREAD, False), None)
    return lines


def _shows_its_scale(values: np.ndarray) -> bool:
    """A day's rows may share one value. A few days show the scale of a price, but not the scale of rainfall."""
    changes = int(np.count_nonzero(np.diff(values)))
    return changes >= ENOUGH_VALUES or (changes >= 2 and values.max() < 2**changes * values.min())


def _wider(first: Entry, second: Entry) -> Entry:
    """The wider of two bounds. An end that is open in either stays open, unless that would leave no bound."""
    old, new = first["kwargs"], second["kwargs"]
    ends = {
        side: outer(old[side], new[side]) if side in old and side in new else None
        for side, outer in (("min_value", min), ("max_value", max))
    }
    return second if set(ends.values()) == {None} else _with(second, **ends)


def _more_lenient(first: Entry, second: Entry) -> Entry:
    rows = max(entry["meta"]["min_rows"] for entry in (first, second))
    return first | _wider(first, second) | {"meta": {"min_rows": rows}}


def _with(entry: Entry, **ends: float | None) -> Entry:
    return entry | {
        "kwargs": {key: value for key, value in (entry["kwargs"] | ends).items() if value is not None}
    }
