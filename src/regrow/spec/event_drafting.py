"""Drafting [events.NAME] from an event table, and the spec of a project whose rows are made from a log."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow.compute as pc
from msgspec import structs

from regrow.datasets.periods import DAY, step_of
from regrow.errors import DataError, SpecError
from regrow.evaluate.metrics import get_metric
from regrow.sampling import sample_rows
from regrow.spec.choices import Choices, as_length
from regrow.spec.drafting import by_type, columns_named, time_type
from regrow.spec.resolving import time_span
from regrow.spec.settings import EventTable, Spec
from regrow.tables.kinds import STRING_TYPES, ColumnType
from regrow.tables.names import match_columns
from regrow.tables.options import ReadOptions
from regrow.tables.parse.inference import infer_options, infer_types, keeping_apart
from regrow.tables.raw import RawTable
from regrow.tables.schema.aggregates import compile_aggregate
from regrow.tables.schema.instants import as_seconds
from regrow.tables.schema.preparing import parse_table
from regrow.tables.schema.schema import Schema

_PROBED_ROWS = 200_000
_WANTED_ROWS, _FEWEST_CUT_OFFS, _MOST_CUT_OFFS = 1_000_000, 12, 48


def table_name(stem: str, taken: Collection[str]) -> str:
    """From a file's name: orders_2024-06 gives orders."""
    name = re.sub(r"\W+", "_", re.sub(r"[\W\d_]+$", "", stem), flags=re.ASCII).strip("_")[:40] or "events"
    options = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(each for each in options if each.lower() not in {"rows", *map(str.lower, taken)})


def draft_events(raw: RawTable, name: str, written: EventTable, schema: Schema) -> EventTable:
    """What is not `written` is found by matching names."""
    assert schema.time
    types = _types(raw, schema.read)
    shared = match_columns(
        [each for each in schema.types if each not in (schema.time, *schema.target.reads)], types
    )
    on = written.on
    if on is None:
        ids = [each for each in shared if schema.types[each] in STRING_TYPES]
        on = tuple(each for each in shared if each in (*schema.entities, *schema.key)) or tuple(ids or shared)
        if not on and schema.entity_columns:
            raise DataError(
                f"{raw.source} has no column that says whose events these are, such as {schema.entity_columns[0]!r}. "
                f"Give it that name. If the events concern all rows, write on = [] under [events.{name}]."
            )
    dates = [each for each, kind in types.items() if kind == "datetime" and schema.dated]
    times = (
        columns_named(raw, [written.time], "events")
        if written.time
        else [*match_columns([schema.time], types).values()] or dates
    )
    if len(times) != 1:
        found = f"several columns of dates ({', '.join(map(repr, times))})" if times else "no column of times"
        raise DataError(
            f"{raw.source} has {found}. In regrow.toml, write [events.{name}] with its source, and with time = the "
            "column that says when all of an event's cells were known."
        )
    [time], joining = times, set(columns_named(raw, on, "events"))
    others = {each: kind for each, kind in types.items() if each not in {time, *joining}}
    lag = written.lag
    if lag is None:
        # An event that has only a date may be later than a row of that day.
        are_days = schema.dated and not (_times(raw, time, "datetime", schema.read) % DAY).any()
        lag = "1d" if are_days else 0
    return structs.replace(written, on=on, time=time, lag=lag, columns=by_type(others))


def draft_log(raw: RawTable, name: str, choices: Choices, options: ReadOptions) -> Spec:
    """The log becomes the event table `name`, and the rows are its entities at cut-offs."""
    if not (choices.target and choices.within and choices.time and choices.entities):
        raise SpecError("With --within, also name the log's --time and its --entity, such as the customer.")
    types = _types(raw, options)
    [time], entities = (
        columns_named(raw, [choices.time], "time"),
        columns_named(raw, choices.entities, "entity"),
    )
    key, drop, categorical = (
        columns_named(raw, getattr(choices, role), role) for role in ("key", "drop", "categorical")
    )
    options = keeping_apart(raw, infer_options(raw, options, types), [*entities, *key, *categorical])
    types |= dict.fromkeys([*entities, *categorical], "category")
    types[time] = time_type(raw, time, types[time], options)
    target = compile_aggregate(
        choices.target, {each: kind for each, kind in types.items() if each not in drop}
    )
    is_binary, own = target.kind == "boolean", (*entities, time)
    columns = by_type({each: kind for each, kind in types.items() if each not in (*own, *drop)})
    spec = Spec(
        target=choices.target,
        task="binary" if is_binary else "regression",
        classes=(False, True) * is_binary,
        positive=(True if choices.positive is None else choices.positive) if is_binary else None,
        metric=get_metric(choices.metric, "binary" if is_binary else "regression").name,
        key=entities,
        time=time,
        entities=entities,
        drop=entities,
        within=as_length(choices.within),
        horizon=choices.horizon and as_length(choices.horizon),
        label_delay=choices.label_delay and as_length(choices.label_delay),
        columns=by_type({each: types[each] for each in own}),
        events={name: EventTable(on=entities, time=time, key=key, lag=0, columns=columns)},
        read=options,
    )
    return structs.replace(spec, cut_offs=_cut_off_step(raw, spec, types[time], entities))


def _types(raw: RawTable, options: ReadOptions) -> dict[str, ColumnType]:
    if not len(raw.cells):
        raise DataError(f"{raw.source} has no rows. Export it again.")
    return infer_types(raw, options)


def _cut_off_step(raw: RawTable, spec: Spec, kind: ColumnType, entities: Sequence[str]) -> str | float:
    """Often enough to give many rows, but no more often than their labels differ much."""
    assert spec.time
    times, within = _times(raw, spec.time, kind, spec.read), time_span(spec, "within") or 0
    if not len(times):
        raise DataError(f"{raw.source} has no rows with a {spec.time!r}. Export it again.")
    count = max(len(pc.unique(raw.cells[name])) for name in entities)
    span = np.ptp(np.quantile(times, [0.001, 0.999])) - within
    step = max(
        span / np.clip(_WANTED_ROWS / count, _FEWEST_CUT_OFFS, _MOST_CUT_OFFS), within / 8, step_of(times)
    )
    if kind != "datetime":
        return as_length(math.ceil(step) if not (times % 1).any() else f"{step:.1g}")
    unit, size = next(each for each in (("d", DAY), ("h", 3600), ("min", 60), ("s", 0)) if step >= each[1])
    return f"{max(round(step / (size or 1)), 1)}{unit}"


def _times(raw: RawTable, name: str, kind: ColumnType, options: ReadOptions) -> np.ndarray:
    """Of a sample of the rows."""
    some = RawTable(
        raw.cells.select([name]).take(sample_rows(len(raw.cells), _PROBED_ROWS)), raw.source, raw.conventions
    )
    return as_seconds(parse_table(some, {name: kind}, options).table[name]).drop_null().to_numpy()
