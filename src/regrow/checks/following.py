"""Moves a suite's drafted bounds along with the rows that were accepted. The user's own lines stay."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from regrow.checks.limits import ENOUGH_VALUES, finite_range, least_median, usual_limits, zero_share
from regrow.checks.suite import FILLED, MEDIAN, SPREAD, Entry, Revision, Suite, bounds, filling, value_bounds
from regrow.checks.values import finite

_Lines = dict[tuple[str, bool], Entry]
"""A column's drafted lines, by their type and by whether they let some values through."""


class Past(NamedTuple):
    """A column's accepted rows, oldest first."""

    missing: np.ndarray
    values: np.ndarray | None
    """None for a column that gets no bounds."""


def entries_of(suite_text: str | bytes) -> list[Entry]:
    """Empty for a text that is no suite. Validation says what is wrong with it."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(suite_text, type=Suite).expectations
    return []


def follow(written: list[Entry], drafted: list[Entry], pasts: Mapping[str, Past]) -> Revision:
    """What takes the place of the `drafted` lines that are still `written`."""
    stale: list[Entry] = []
    fresh: list[Entry] = []
    now, then = _by_column(written), _by_column(drafted)
    for name, past in pasts.items():
        first = _lines(then[name])
        lines = first if past.values is None else _scaled(name, first, past.values)
        if filled := first.get((FILLED, False)):
            lines = lines | _lines(_more_lenient(filled, one) for one in filling(name, past.missing))
        stale += [entry for entry in now[name] if entry in then[name]]
        # Whoever has changed or deleted one of a column's lines gets no new kinds of line for it.
        untouched = now[name] == then[name]
        fresh += [entry for kind, entry in lines.items() if untouched or first.get(kind) in now[name]]
    return Revision(stale, fresh)


def _by_column(entries: list[Entry]) -> dict[str, list[Entry]]:
    found = defaultdict(list)
    for entry in entries:
        if isinstance(kwargs := entry.get("kwargs"), dict) and isinstance(name := kwargs.get("column"), str):
            found[name].append(entry)
    return found


def _lines(entries: Iterable[Entry]) -> _Lines:
    return {(entry["type"], "mostly" in entry["kwargs"]): entry for entry in entries}


def _scaled(name: str, first: _Lines, history: np.ndarray) -> _Lines:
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
    """Each day's rows may share one value: a few days tell the scale of a price, but not that of the rain."""
    changes = int(np.count_nonzero(np.diff(values)))
    return changes >= ENOUGH_VALUES or (changes >= 2 and values.max() < 2**changes * values.min())


def _wider(first: Entry, second: Entry) -> Entry:
    """A side that either leaves open stays open, unless that would leave no bound."""
    ours, theirs = first["kwargs"], second["kwargs"]
    ends = {
        side: outer(ours[side], theirs[side]) if side in ours and side in theirs else None
        for side, outer in (("min_value", min), ("max_value", max))
    }
    return second if set(ends.values()) == {None} else _with(second, **ends)


def _more_lenient(first: Entry, second: Entry) -> Entry:
    rows = max(entry["meta"]["min_rows"] for entry in (first, second))
    return first | _wider(first, second) | {"meta": {"min_rows": rows}}


def _with(entry: Entry, **ends: float | None) -> Entry:
    return entry | {"kwargs": {key: one for key, one in (entry["kwargs"] | ends).items() if one is not None}}
