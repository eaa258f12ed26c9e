"""Drafts a Great Expectations suite from a table, without importing Great Expectations."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.checks.limits import BULK, ENOUGH_VALUES, find_limits, keeps_growing, rows_to_miss
from regrow.checks.values import finite, numbers
from regrow.tables.kinds import ColumnType

SUITE_FILE = "expectations.json"
_NOTES = (
    "Edit freely, and add any expectation from greatexpectations.io/expectations. One on values sends the "
    "rows that break it to quarantine; any other fails the batch. With a severity of 'warning' it only warns."
)

Entry = dict[str, Any]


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
            entries.extend(_filled(name, table[name], by_time))
        if types.get(name) == "number" and name != time:
            entries.extend(_in_scale(name, numbers(table[name]), by_time))
    lines = ",\n".join(f"    {json.dumps(entry, ensure_ascii=False)}" for entry in entries)
    return f'{{\n  "name": "regrow",\n  "notes": "{_NOTES}",\n  "expectations": [\n{lines}\n  ]\n}}\n'


def _entry(kind: str, **kwargs: Any) -> Entry:
    return {"type": kind, "kwargs": {key: value for key, value in kwargs.items() if value is not None}}


def _filled(name: str, column: pa.ChunkedArray, by_time: np.ndarray | None) -> Iterator[Entry]:
    if column.null_count == len(column):
        return
    missing = column.is_null().to_numpy()
    filled = 1 - missing.mean()
    rows = max(rows_to_miss(missing), 0 if by_time is None else rows_to_miss(missing[by_time]))
    entry = _entry(
        "expect_column_proportion_of_non_null_values_to_be_between",
        column=name,
        min_value=float(f"{filled / 20:.1g}"),
    )
    # A column that is seldom filled may well be out of season.
    yield entry | {"meta": {"min_rows": rows}} | ({"severity": "warning"} if filled < 0.1 else {})


def _in_scale(name: str, values: np.ndarray, by_time: np.ndarray | None) -> Iterator[Entry]:
    if by_time is not None:
        if keeps_growing(name, finite(values)):
            return
        values = values[by_time]
    limits = find_limits(name, values)
    if limits is None:
        return
    if limits.values != (None, None):
        low, high = limits.values
        yield _entry("expect_column_values_to_be_between", column=name, min_value=low, max_value=high) | {
            "meta": {"only_numbers": True}
        }
    meta = {"meta": {"only_numbers": True, "min_values": ENOUGH_VALUES}}
    low, high = limits.median
    yield _entry("expect_column_median_to_be_between", column=name, min_value=low, max_value=high) | meta
    if limits.bulk:
        low, high = limits.bulk
        kind = "expect_column_values_to_be_between"
        yield _entry(kind, column=name, min_value=low, max_value=high, mostly=BULK) | meta
    if limits.least_spread:
        yield _entry("expect_column_stdev_to_be_between", column=name, min_value=limits.least_spread) | meta
