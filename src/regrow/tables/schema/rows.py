"""A batch's rows under a schema: typed, labelled, identified, and with their errors listed."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from regrow.errors import DataError
from regrow.system.spill import spilled_columns
from regrow.tables.kinds import IN_WORDS
from regrow.tables.names import match_columns
from regrow.tables.parse.columns import ARROW_TYPES
from regrow.tables.raw import RawTable, with_conventions_of
from regrow.tables.schema.hashing import row_hashes, text_hashes
from regrow.tables.schema.instants import as_seconds, remainders
from regrow.tables.schema.preparing import parse_table, row_keys
from regrow.tables.schema.schema import Schema
from regrow.tables.schema.target import encode_target

# It is odd, so that each remainder changes a hash by a different amount, and 0 does not change it.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class TypedRows:
    columns: pa.Table
    """Every column of the schema, parsed; null where the batch lacks it."""
    checked: list[str]
    """The columns that the batch has and that training reads."""
    labels: np.ndarray
    """NaN where a row has none."""
    key_ids: np.ndarray | None
    """A hash of each row's key; 0 where it is missing."""
    times: pa.ChunkedArray
    remainders: np.ndarray
    """With the times, they name each row's instant."""
    hashed: pa.Table
    """What `contents` hashes: the schema's columns parsed, and any other columns as they are."""
    problems: dict[int, str]

    @cached_property
    def contents(self) -> np.ndarray:
        """A hash of each row."""
        return row_hashes(self.hashed) + self.remainders.view(np.uint64) * _MULTIPLIER

    def repeated(self, among: np.ndarray) -> np.ndarray:
        """For each of these rows, whether an earlier one of them has its key and time."""
        assert self.key_ids is not None
        keys = self.key_ids[among]
        ordered = np.sort(keys)
        shared = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
        rows = among[shared]
        identities = pa.table(
            {"key": keys[shared], "time": self.times.take(rows), "remainder": self.remainders[rows]}
        )
        found = np.zeros(len(among), bool)
        found[shared] = identities.to_pandas().duplicated()
        return found


def holds_only_labels(raw: RawTable, schema: Schema) -> bool:
    """Whether a table is late labels: a key and a target, and no feature except the key and the time."""
    present = match_columns(schema.types, raw.cells.column_names)
    features = set(schema.columns_for(schema.features)) - set(schema.identity)
    has_labels = bool(schema.key) and present.keys() >= {*schema.key, *schema.target.reads}
    return has_labels and bool(features) and not features & present.keys()


def type_rows(raw: RawTable, schema: Schema, *, labels_only: bool) -> TypedRows:
    raw = with_conventions_of(raw, schema.all_types())
    present = match_columns(schema.types, raw.cells.column_names)
    used = dict.fromkeys([*schema.training_columns(), *schema.target.reads])
    parsed = parse_table(raw, {name: schema.types[name] for name in used}, schema.read, schema.target)
    unused = [name for name in schema.types if name not in used]
    others = spilled_columns((_unused(raw, schema, name) for name in unused), raw.scratch)
    columns = pa.table([*parsed.table.columns, *others], [*used, *unused]).select(list(schema.types))

    problems: dict[int, list[str]] = defaultdict(list)
    for row, reason in raw.broken.items():
        problems[row].append(reason)
    for name, rows in parsed.unreadable.items():
        wanted = IN_WORDS[schema.types[name]]
        for row, cell in zip(rows.tolist(), raw.cells[present[name]].take(rows).to_pylist(), strict=True):
            problems[row].append(f"{name!r} is {cell!r:.60}, which is not {wanted}")
    labels, bad_labels = encode_target(schema.target, columns)
    for row, reason in bad_labels.items():
        problems[row].append(reason)
    for name in schema.identity:
        if name in present or not labels_only:
            empty = np.flatnonzero(columns[name].is_null().to_numpy())
            role = "key" if name in schema.key else "time"
            for row in np.setdiff1d(empty, parsed.unreadable.get(name, [])).tolist():
                problems[row].append(f"{name!r} is empty, but it is the {role}")
    if schema.weight and not labels_only:
        weights = columns[schema.weight].to_numpy()
        for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0))).tolist():
            problems[row].append(f"the weight {schema.weight!r} is not a number of 0 or more")

    keys = spilled_columns([row_keys(raw, schema)], raw.scratch)[0] if schema.key else None
    parsed_from = set(present.values())
    hashed = {name: raw.cells[name] for name in raw.cells.column_names if name not in parsed_from}
    hashed |= {name: columns[name] for name in present} | ({} if keys is None else {"\x1fkey": keys})
    times, remainder = pa.chunked_array([np.zeros(len(columns))]), np.zeros(len(columns), np.int64)
    if schema.time:
        remainder = remainders(raw, schema.time, columns[schema.time], schema.read)
        times = as_seconds(columns[schema.time], remainder)
    return TypedRows(
        columns=columns,
        checked=[name for name in used if name in present],
        labels=labels,
        key_ids=None if keys is None else text_hashes(keys),
        times=times,
        remainders=remainder,
        hashed=pa.table(hashed) if hashed else raw.cells,
        problems={row: "; ".join(reasons) for row, reasons in sorted(problems.items())},
    )


def _unused(raw: RawTable, schema: Schema, name: str) -> pa.ChunkedArray:
    """A column that no model reads may be ambiguous without stopping the batch; its cells are kept anyway."""
    with suppress(DataError):
        return parse_table(raw, {name: schema.types[name]}, schema.read).table[name]
    return pa.chunked_array([pa.nulls(len(raw.cells), ARROW_TYPES[schema.types[name]])])
