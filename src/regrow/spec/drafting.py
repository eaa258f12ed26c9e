"""Drafting a spec from a first table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from regrow.checks.leaks import Leak, find_leaks
from regrow.checks.limits import is_id
from regrow.datasets.dataset import Dataset
from regrow.datasets.from_rows import dataset_of
from regrow.errors import DataError
from regrow.evaluate.metrics import get_metric
from regrow.spec.choices import Choices, as_length
from regrow.spec.resolving import resolve, target_source
from regrow.spec.role_drafting import draft_entities, draft_segments, recurring_key
from regrow.spec.settings import Columns, Spec
from regrow.spec.target_drafting import draft_target
from regrow.system.spill import rows_of
from regrow.tables.kinds import ColumnType
from regrow.tables.options import ReadOptions
from regrow.tables.parse.columns import parse_column
from regrow.tables.parse.inference import infer_options, infer_types, keeping_apart
from regrow.tables.raw import RawTable
from regrow.tables.schema.preparing import require_columns, split_names
from regrow.tables.schema.rows import TypedRows, type_rows
from regrow.tables.schema.schema import Schema

_DATES_AS_NUMBERS = ((1000_01_01, 2999_12_31), (32_874, 51_136))
"""yyyymmdd, and a spreadsheet's serial days from 1990 to 2039."""


@dataclass(frozen=True)
class Draft:
    spec: Spec
    dropped: dict[str, str]
    """Why each column that the user did not name is dropped."""
    leaks: list[Leak]
    notes: list[str]
    rows: TypedRows
    dataset: Dataset
    """The table's good, labelled rows."""

    def unvarying(self, schema: Schema) -> dict[str, str]:
        """The columns that are empty or constant so far, each with which it is."""
        found = {}
        for name in self.rows.columns.column_names:
            column = self.rows.columns[name]
            if column.null_count == len(column):
                found[name] = "empty"
            elif name in schema.features and pc.all(pc.equal(column, column[0]), skip_nulls=False).as_py():
                found[name] = "constant"
        return found

    def kept_rows(self, schema: Schema) -> Dataset:
        """`dataset` without the columns that are now dropped."""
        columns = self.dataset.columns
        return replace(
            self.dataset, columns=columns.select([n for n in columns.column_names if n in schema.features])
        )

    def remarks(self) -> list[str]:
        """What the user should know about the guesses in it."""
        return [*self.notes, *(f"{reason} It is listed under drop." for reason in self.dropped.values())]


def draft(
    raw: RawTable, choices: Choices, options: ReadOptions, weight: str = "", unlabelled: str = ""
) -> Draft:
    assert choices.target
    if len(raw.cells) == 0:
        raise DataError(f"{raw.source} has no rows. Export it again.")
    types = infer_types(raw, options)
    stated, options = options, infer_options(raw, options, types)
    inferred_missing = set(options.missing).difference(stated.missing)
    key, drop, categorical = (
        columns_named(raw, getattr(choices, role), role) for role in ("key", "drop", "categorical")
    )
    entities = columns_named(raw, choices.entities, "entity")
    time, group = (
        name and columns_named(raw, [name], role)[0]
        for role, name in (("time", choices.time), ("group", choices.group))
    )
    types |= dict.fromkeys([*categorical, *([group] if group and group != time else [])], "category")
    notes = []
    if time:
        inferred, types[time] = types[time], time_type(raw, time, types[time], options)
        if (inferred, types[time]) == ("number", "datetime"):
            notes.append(
                f"The numbers in {time!r} are read as dates. If they only count, list it under number."
            )

    options = keeping_apart(raw, options, [*key, *categorical, *([group] if group else [])])
    name, expression = target_source(choices.target, types, options)
    spec, target_notes = draft_target(
        raw, name, expression, types, choices, options, inferred_missing, only_positives=bool(unlabelled)
    )
    if expression is None:
        types[name] = "category" if spec.classes else "number"
    spec = structs.replace(
        spec,
        metric=get_metric(choices.metric, spec.task).name,
        key=key,
        time=time,
        group=group,
        weight=weight if types.get(weight) == "number" else None,
        drop=drop,
        entities=entities,
        label_delay=choices.label_delay and as_length(choices.label_delay),
        horizon=choices.horizon and as_length(choices.horizon),
        columns=by_type(types),
    )
    if time and not entities and spec.task != "ranking":
        entities = recurring_key(raw, key, time, types, options)
    spec = _with_entities(spec, entities, types)
    schema = resolve(spec)
    rows = type_rows(raw, schema, labels_only=False)
    spec = structs.replace(spec, entities=entities or draft_entities(rows.columns, schema))
    if (schema := resolve(spec)).has_gap and not schema.learns_history:
        schema = resolve(spec := structs.replace(spec, history=True))
    spec = structs.replace(spec, segments=draft_segments(rows.columns, schema))
    notes += [*target_notes, *_repeated_identities(rows, spec, raw.source)]
    labels = np.nan_to_num(rows.labels) if unlabelled else rows.labels
    usable = ~np.isnan(labels)
    usable[list(rows.problems)] = False
    parsed = rows_of(rows.columns.select(schema.snapshot_columns()), np.flatnonzero(usable), raw.scratch)
    dataset = dataset_of(parsed, labels[usable], schema, None)

    candidates = [name for name in schema.features if name != time and name not in categorical]
    leaks = find_leaks(dataset)
    suspects = {leak.column for leak in leaks} if spec.classes else set()
    dropped = {
        name: f"{name!r} only numbers the rows."
        for name in candidates
        if _numbers_the_rows(rows.columns[name], tracks_the_class=name in suspects)
    }
    for leak in leaks:
        if leak.sure:
            dropped.setdefault(leak.column, leak.reason)
    if len(dropped) == len(schema.features):
        dropped = {}
    segments = tuple(name for name in spec.segments if name not in dropped)
    return Draft(
        structs.replace(spec, drop=(*drop, *dropped), segments=segments), dropped, leaks, notes, rows, dataset
    )


def by_type(types: Mapping[str, ColumnType]) -> Columns:
    return Columns(
        **{kind: tuple(name for name in types if types[name] == kind) for kind in set(types.values())}
    )


def _with_entities(spec: Spec, entities: tuple[str, ...], types: Mapping[str, ColumnType]) -> Spec:
    """A key that comes back names a shop or a customer, however it is written."""
    named = {name: "category" for name in entities if name in spec.key and types[name] != "datetime"}
    # History holds an entity's values, and no export may hold the text of words.
    named = {name: "text" for name in entities if types[name] == "words"} | named
    return structs.replace(spec, entities=entities, columns=by_type({**types, **named}))  # type: ignore[dict-item]


def columns_named(raw: RawTable, pieces: Sequence[str], role: str) -> tuple[str, ...]:
    """The columns that an option names, as the table spells them."""
    names = raw.cells.column_names
    return tuple(require_columns(raw.source, names, split_names(pieces, names), f"Check --{role}.").values())


def time_type(raw: RawTable, name: str, inferred: ColumnType, options: ReadOptions) -> ColumnType:
    if inferred == "number":
        low, high = pc.min_max(parse_column(raw, name, "number", options).values).values()
        if not any(first <= low.as_py() and high.as_py() <= last for first, last in _DATES_AS_NUMBERS):
            return "number"
    bad = parse_column(raw, name, "datetime", options).bad
    if len(bad) <= len(raw.cells) / 20:
        return "datetime"
    if inferred == "number":
        return "number"
    raise DataError(
        f"{raw.source}: the time column {name!r} holds {raw.cells[name][int(bad[0])].as_py()!r:.60}, which is "
        "neither a date nor a number. Write its dates as 2024-01-31, or name another column."
    )


def _numbers_the_rows(column: pa.ChunkedArray, *, tracks_the_class: bool) -> bool:
    if not pa.types.is_floating(column.type) or column.null_count or len(column) < 10:
        return False
    values = column.to_numpy()
    if (values != np.floor(values)).any() or np.isinf(values).any():
        return False
    steps = np.diff(values)
    # In a file that is sorted by class, ids with any gaps give the class away.
    if (steps > 0).all() and tracks_the_class:
        return True
    # A few dozen numbers in a row may well be years, or ages.
    return is_id(values) if len(values) >= 100 else bool(values[0] in (0, 1) and (steps == 1).all())


def _repeated_identities(rows: TypedRows, spec: Spec, source: str) -> list[str]:
    if rows.key_ids is None:
        return []
    repeats = int(rows.repeated(np.flatnonzero(rows.key_ids)).sum())
    identity = "key and time" if spec.time else "key"
    what = f"{repeats:,} of the {len(rows.labels):,} rows of {source} repeat an earlier row's {identity}"
    if repeats > len(rows.labels) / 2:
        raise DataError(
            f"{what}, and each would replace that row. Add columns to --key, or --time, until they tell the "
            "rows apart; for rows that only belong together, use --group."
        )
    return [f"{what}, and count as corrections of it."] if repeats else []
