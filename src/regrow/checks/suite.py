"""Drafts a Great Expectations suite from a table, without importing Great Expectations."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from regrow.checks.limits import BULK, ENOUGH_VALUES, Limits, Range, find_limits, keeps_growing, rows_to_miss
from regrow.checks.values import finite, numbers
from regrow.tables.kinds import ColumnType

SUITE_FILE = "expectations.json"
BETWEEN = "expect_column_values_to_be_between"
FILLED = "expect_column_proportion_of_non_null_values_to_be_between"
MEDIAN = "expect_column_median_to_be_between"
SPREAD = "expect_column_stdev_to_be_between"
_NOTES = (
    "Edit freely, and add any expectation from greatexpectations.io/expectations. One on values sends the "
    "rows that break it to quarantine; any other fails the batch. With a severity of 'warning' it only warns. "
    "Drafted bounds move with the batches that are accepted; a line that you change stays as you wrote it."
)

Entry = dict[str, Any]


class Suite(Struct, frozen=True):
    expectations: list[Entry]


class Revision(Struct, frozen=True):
    """Entries to remove from a suite and to add to it, for one batch. The file stays as it is."""

    removed: list[Entry] = []
    added: list[Entry] = []


def draft_suite(
    table: pa.Table,
    types: Mapping[str, ColumnType],
    *,
    target: str | None,
    time: str | None,
) -> str:
    """The text of a suite that ordinary later batches pass."""
    by_time = pc.sort_indices(table[time]).to_numpy() if time in table.column_names else None
    entries = [_entry("expect_table_row_count_to_be_between", min_value=1)]
    for name in table.column_names:
        if name != target:  # labels may come later
            missing = table[name].is_null().to_numpy()
            entries.extend(not_empty(name, missing, *([] if by_time is None else [missing[by_time]])))
        if types.get(name) == "number" and name != time:
            entries.extend(_number_bounds(name, numbers(table[name]), by_time))
    lines = ",\n".join(f"    {json.dumps(entry, ensure_ascii=False)}" for entry in entries)
    return f'{{\n  "name": "regrow",\n  "notes": "{_NOTES}",\n  "expectations": [\n{lines}\n  ]\n}}\n'


def _entry(kind: str, **kwargs: Any) -> Entry:
    return {"type": kind, "kwargs": {key: value for key, value in kwargs.items() if value is not None}}


def not_empty(name: str, *orders: np.ndarray) -> Iterator[Entry]:
    """The check that a column has not become empty. `orders` mark its missing values, in each likely row order."""
    filled = 1 - orders[0].mean() if len(orders[0]) else 0
    if not filled:
        return
    entry = _entry(FILLED, column=name, min_value=float(f"{filled / 20:.1g}"))
    meta = {"meta": {"min_rows": max(map(rows_to_miss, orders))}}
    # A column that is seldom filled may just be out of season.
    yield entry | meta | ({"severity": "warning"} if filled < 0.1 else {})


def _number_bounds(name: str, values: np.ndarray, by_time: np.ndarray | None) -> Iterator[Entry]:
    if by_time is not None:
        if keeps_growing(finite(values)):
            return
        values = values[by_time]
    if limits := find_limits(values):
        yield from bounds(name, limits)


def value_bounds(name: str, ends: Range) -> Iterator[Entry]:
    if ends != (None, None):
        entry = _entry(BETWEEN, column=name, min_value=ends[0], max_value=ends[1])
        yield entry | {"meta": {"only_numbers": True}}


def bounds(name: str, limits: Limits) -> Iterator[Entry]:
    yield from value_bounds(name, limits.values)
    meta = {"meta": {"only_numbers": True, "min_values": ENOUGH_VALUES}}
    low, high = limits.median
    yield _entry(MEDIAN, column=name, min_value=low, max_value=high) | meta
    if limits.bulk:
        low, high = limits.bulk
        yield _entry(BETWEEN, column=name, min_value=low, max_value=high, mostly=BULK) | meta
    if limits.least_spread:
        yield _entry(SPREAD, column=name, min_value=limits.least_spread) | meta
