"""Drafting a table's entities and segments, and asking for the gap where its labels leave that in doubt."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.datasets.dataset import Dataset
from regrow.datasets.entities import entity_codes, group_codes, label_tie
from regrow.datasets.periods import days_of
from regrow.errors import UnknownGapError
from regrow.tables.arrays import widen
from regrow.tables.kinds import STRING_TYPES, ColumnType
from regrow.tables.options import ReadOptions
from regrow.tables.raw import RawTable
from regrow.tables.schema.instants import as_seconds
from regrow.tables.schema.preparing import parse_table
from regrow.tables.schema.schema import Schema

_MOST_LEVELS, _MOST_SEGMENTS, _ROWS_PER_LEVEL = 20, 5, 50
_MOST_ROWS, _MOST_CANDIDATES, _MOST_PAIRED = 300_000, 30, 6
_ONCE_A_DAY, _DENSE, _MANY_ENTITIES = 0.98, 0.25, 50


def draft_segments(columns: pa.Table, schema: Schema) -> tuple[str, ...]:
    """The categories with the fewest levels."""
    most = min(_MOST_LEVELS, len(columns) / _ROWS_PER_LEVEL)
    names = [name for name in schema.features if schema.types[name] == "category" and name not in schema.key]
    levels = {name: len(pc.unique(columns[name]).drop_null()) for name in names}
    few = [name for name in names if 2 <= levels[name] <= most]
    return tuple(sorted(few, key=levels.__getitem__)[:_MOST_SEGMENTS])


def recurring_key(
    raw: RawTable, key: Sequence[str], time: str, types: Mapping[str, ColumnType], options: ReadOptions
) -> tuple[str, ...]:
    """The key, if it comes back at other times, or if the table is one snapshot."""
    if not (names := tuple(name for name in key if name != time)):
        return ()
    wanted: dict[str, ColumnType] = {
        name: "text" if name in names else types[name] for name in (*names, time)
    }
    *columns, times = parse_table(raw, wanted, options).table.columns
    return names if len(pc.unique(times)) == 1 or entity_codes(columns) is not None else ()


def draft_entities(columns: pa.Table, schema: Schema) -> tuple[str, ...]:
    """A column, or two, whose values come back and have one row a day at most."""
    if schema.time is None or schema.target.task == "ranking":
        return ()
    days = days_of(as_seconds(columns[schema.time]).fill_null(0).to_numpy())
    latest = np.flatnonzero(days >= np.sort(days)[-_MOST_ROWS:][0])
    days = np.unique(days[latest], return_inverse=True)[1]
    taken = {*schema.identity, *schema.target.reads, schema.group, schema.weight}
    kinds = {name: kind for name, kind in schema.types.items() if name not in taken}
    labels = [name for name, kind in kinds.items() if kind in STRING_TYPES][:_MOST_CANDIDATES]
    numbers = [name for name, kind in kinds.items() if kind == "number"][:_MOST_CANDIDATES]
    values = {name: widen(columns[name].take(latest)) for name in (*labels, *numbers)}
    codes = [name for name in numbers if pc.all(pc.equal(values[name], pc.floor(values[name]))).as_py()]
    if not days.any():  # One snapshot shows no one coming back yet, but an id in it will.
        return next(
            ((name,) for name in (*labels, *codes) if len(pc.unique(values[name])) == len(days) > 1), ()
        )
    singles = [(name,) for name in (*labels, *codes)]
    for names in (*singles, *combinations([*labels, *codes][:_MOST_PAIRED], 2)):
        if _names_entities(
            [values[name] for name in names], days, may_be_sparse=names in singles[: len(labels)]
        ):
            return names
    return ()


def _names_entities(columns: Sequence[pa.ChunkedArray], days: np.ndarray, *, may_be_sparse: bool) -> bool:
    """Snapshots have most entities on most days. In a log of events, the entities are many."""
    if (codes := entity_codes(columns)) is None:
        return False
    entities, periods = codes.max() + 1, days.max() + 1
    is_dense = entities > 1 and len(codes) >= max(_DENSE * entities, 1.5) * periods
    if not (is_dense or (may_be_sparse and entities >= max(_MANY_ENTITIES, 2 * np.sqrt(len(codes))))):
        return False
    once = (group_codes(pa.chunked_array([codes * periods + days])).max() + 1) / len(codes)
    return bool(once >= _ONCE_A_DAY)


def require_gap(dataset: Dataset, schema: Schema, fix: str) -> None:
    """Outcomes that overlap look just like a steady customer, so only the user can say which this is."""
    if schema.has_gap or not schema.entity_columns or (tie := label_tie(dataset)) is None:
        return
    raise UnknownGapError(
        f"Each {' and '.join(map(repr, schema.entity_columns))} comes back, and its labels are alike from one row "
        f"to the next (correlation {tie:.2f}). If a label looks ahead in time, neighbouring rows share their "
        "outcome, and a score that ignored this would be too good.",
        fix,
    )
