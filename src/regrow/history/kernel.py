"""The one computation of every aggregate, for a table and for a single request.

An entity's rows are in time order. A first pass leaves three running figures after each row, so an aggregate is then
a look-up at the last row that was known. No figure depends on a later row.
"""

import math
from typing import Any

from regrow.system.kernels import Kernel, helper

COUNT, SUM, MEAN, MIN, MAX, DISTINCT, SINCE_LAST, SINCE_FIRST = range(8)
# The columns of a program, which has one row for each aggregate.
STATISTIC, VALUE, CLOCK, LAG, IS_STRICT, WINDOW, HALF_LIFE, TIMES, UNIT = range(9)
_RATING, _SEEN, _SURPRISE, _PENDING = range(4)
_PRIOR_ROWS = 3


@helper
def _accumulate(times: Any, values: Any, running: Any) -> None:
    """The sum, what rounding took from it, and the count. So one huge value spoils no later window."""
    total = lost = count = 0.0
    running[0, 0] = running[0, 1] = running[0, 2] = 0.0
    for row in range(len(times)):
        value = values[row]
        if not math.isnan(value):
            added = total + value
            part = added - total
            lost += (total - (added - part)) + (value - part)
            total, count = added, count + 1
        running[row + 1, 0], running[row + 1, 1], running[row + 1, 2] = total, lost, count


@helper
def _decay(times: Any, values: Any, half_life: float, running: Any) -> None:
    """The mean, its weight, and the time at which it has that weight."""
    mean, weight, last = 0.0, 0.0, -math.inf
    running[0, 0], running[0, 1], running[0, 2] = mean, weight, last
    for row in range(len(times)):
        value = values[row]
        if not math.isnan(value):
            if times[row] > last:
                weight *= math.exp2((last - times[row]) / half_life)
            weight, last = weight + 1, times[row]
            mean += (value - mean) / weight
        running[row + 1, 0], running[row + 1, 1], running[row + 1, 2] = mean, weight, last


@helper
def _position(ordered: Any, end: int, limit: float, is_strict: bool) -> int:
    """How many of the first `end` items are below the limit or, unless strict, equal to it."""
    start = 0
    while start < end:
        middle = (start + end) >> 1
        if ordered[middle] < limit or (ordered[middle] == limit and not is_strict):
            start = middle + 1
        else:
            end = middle
    return start


@helper
def _last_with_value(values: Any, running: Any, end: int) -> int:
    """Before `end`; -1 if there is none."""
    if end and not math.isnan(values[end - 1]):
        return end - 1
    return _position(running[:, 2], end + 1, running[end, 2], True) - 1


@helper
def _start_of_last_time(times: Any, values: Any, running: Any, end: int) -> int:
    row = _last_with_value(values, running, end)
    if row <= 0 or times[row - 1] < times[row]:
        return max(row, 0)
    return _position(times, row, times[row], True)


@helper
def _scan(statistic: int, values: Any, start: int, end: int) -> float:
    """For DISTINCT, a row's value is how many rows back its category last was."""
    found = 0.0 if statistic == DISTINCT else math.nan
    for row in range(start, end):
        value = values[row]
        if statistic == DISTINCT:
            found += value > row - start
        elif math.isnan(found) or (value < found if statistic == MIN else value > found):
            found = value
    return found


@helper
def _look_up(step: Any, times: Any, values: Any, running: Any, now: float, end: int) -> float:
    statistic, edge = int(step[STATISTIC]), now - step[LAG]
    if step[HALF_LIFE]:
        mean, weight, last = running[end, 0], running[end, 1], running[end, 2]
        if statistic == MEAN:
            return mean if weight else math.nan
        weight *= math.exp2((last - edge) / step[HALF_LIFE])
        return weight if statistic == COUNT else weight * mean
    start = _position(times, end, edge - step[WINDOW], step[IS_STRICT] > 0) if step[WINDOW] else 0
    if step[TIMES]:
        start = end
        for _ in range(int(step[TIMES])):
            start = _start_of_last_time(times, values, running, start)
    count = running[end, 2] - running[start, 2]
    if statistic == COUNT:
        return count
    if statistic in (SUM, MEAN):
        total = (running[end, 0] - running[start, 0]) + (running[end, 1] - running[start, 1])
        return total if statistic == SUM else total / count if count else math.nan
    if statistic in (MIN, MAX, DISTINCT):
        return _scan(statistic, values, start, end)
    if not count:
        return math.nan
    if statistic == SINCE_LAST:
        return (now - times[_last_with_value(values, running, end)]) / step[UNIT]
    return (now - times[_position(running[:, 2], end + 1, running[start, 2], False) - 1]) / step[UNIT]


@Kernel
def aggregate(
    queries: Any,
    program: Any,
    starts: Any,
    all_times: Any,
    all_values: Any,
    running: Any,
    is_ready: bool,
    out: Any,
) -> None:
    """A query is an entity, then the row's time on each clock. It is quickest if an entity's queries are together.

    `running` needs room for the longest entity. If it `is_ready`, it holds the figures of the queries' one entity.
    """
    current = -1
    for query in range(len(queries)):
        entity = int(queries[query, 0])
        first, last = starts[entity], starts[entity + 1]
        times = all_times[first:last]
        edge, end, was_strict = math.nan, 0, False
        for index in range(len(program)):
            step = program[index]
            values = all_values[int(step[VALUE]), first:last]
            if entity != current and not is_ready:
                if step[HALF_LIFE]:
                    _decay(times, values, step[HALF_LIFE], running[index])
                else:
                    _accumulate(times, values, running[index])
            now, is_strict = queries[query, 1 + int(step[CLOCK])], step[IS_STRICT] > 0
            if now - step[LAG] != edge or is_strict != was_strict:
                edge, was_strict = now - step[LAG], is_strict
                end = _position(times, len(times), edge, is_strict)
            is_placed = not math.isnan(now)
            out[index, query] = (
                _look_up(step, times, values, running[index], now, end) if is_placed else math.nan
            )
        current = entity


@helper
def _update(own: Any, prior_rows: int, memory: float) -> None:
    if own[_PENDING]:
        own[_RATING] += own[_SURPRISE] / (min(own[_SEEN] + prior_rows, memory) + own[_PENDING])
        own[_SEEN] += own[_PENDING]
        own[_SURPRISE] = own[_PENDING] = 0


@Kernel
def rate(outcomes: Any, sides: Any, memory: float, sign: float, state: Any, out: Any) -> None:
    """Ratings of entities that meet in pairs, as in Elo's system: an outcome moves both by a part of its surprise.

    `outcomes` has the time and the value of rows in time order, and `sides` their two entities. `out` gets both
    ratings after each row. `state` has zeros: a row for each entity, and one for the overall level.
    """
    start, overall = 0, len(state) - 1
    while start < len(outcomes):
        end = start
        # The rows of one time are judged together, so that their order does not matter.
        while end < len(outcomes) and outcomes[end, 0] == outcomes[start, 0]:
            one, other = sides[end, 0], sides[end, 1]
            miss = (
                outcomes[end, 1]
                - state[overall, _RATING]
                - state[one, _RATING]
                - sign * state[other, _RATING]
            )
            state[overall, _SURPRISE] += miss
            state[overall, _PENDING] += 1
            if state[overall, _SEEN]:
                state[one, _SURPRISE] += miss
                state[other, _SURPRISE] += sign * miss
            state[one, _PENDING] += 1
            state[other, _PENDING] += 1
            end += 1
        _update(state[overall], 0, 100 * memory)
        for row in range(start, end):
            _update(state[sides[row, 0]], _PRIOR_ROWS, memory)
            _update(state[sides[row, 1]], _PRIOR_ROWS, memory)
            out[row, 0], out[row, 1] = state[sides[row, 0], _RATING], state[sides[row, 1], _RATING]
        start = end
