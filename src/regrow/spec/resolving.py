"""From a spec to its schema: every name looked up, every combination checked."""

from collections.abc import Iterable, Mapping

from regrow.errors import SpecError, did_you_mean
from regrow.evaluate.metrics import get_metric
from regrow.formats import BUNDLE_FORMAT
from regrow.history.checking import fault_of
from regrow.history.names import looks_like_history, read_name
from regrow.spec.event_resolving import drafted_tables, log_types
from regrow.spec.settings import Columns, EventTable, SideTable, Spec
from regrow.tables.kinds import ColumnType
from regrow.tables.names import fold, match_columns
from regrow.tables.options import Duration, ReadOptions, seconds
from regrow.tables.parse.columns import is_as_written
from regrow.tables.parse.labels import read_label
from regrow.tables.schema.aggregates import compile_aggregate
from regrow.tables.schema.expressions import compile_expression
from regrow.tables.schema.schema import EventJoin, Expression, Label, Schema, SideJoin, Target
from regrow.tables.schema.target import class_indices, label_text


def resolve(spec: Spec) -> Schema:
    types = _types(spec.columns, "[columns]")
    within = time_span(spec, "within")
    if within is not None:
        types[spec.target] = _made_target(spec, types)
    target = _target(spec, types)
    metric = get_metric(spec.metric, spec.task)
    key = tuple(_column(name, types, "key") for name in spec.key)
    time, group, weight = (
        name and _column(name, types, role)
        for role, name in (("time", spec.time), ("group", spec.group), ("weight", spec.weight))
    )
    if time and types[time] not in ("datetime", "number"):
        raise SpecError(f"time is {time!r}, so list that column under datetime or number in [columns].")
    if weight and types[weight] != "number":
        raise SpecError(f"weight is {weight!r}, so list that column under number in [columns].")
    if spec.task == "ranking" and not group:
        raise SpecError("Ranking needs the column that names each query: set group, or pass --group.")
    if spec.own_databases and not key:
        raise SpecError(
            "A database's rows come in no fixed order. Set key, so that regrow can tell new rows from stored ones."
        )
    if clash := set(target.reads) & {*key, time, group}:
        raise SpecError(f"{clash.pop()!r} is the target, so it cannot also be the key, time or group.")
    entities, segments = (
        tuple(dict.fromkeys(_column(name, types, role) for name in getattr(spec, role)))
        for role in ("entities", "segments")
    )
    if clash := set(target.reads) & {*entities, *segments}:
        raise SpecError(f"{clash.pop()!r} is the target, so it cannot also be an entity or a segment.")
    if entities and not time:
        raise SpecError("entities needs a time column. Set time to the column that says when a row happened.")
    label_delay, horizon, _ = (time_span(spec, setting) for setting in ("label_delay", "horizon", "window"))
    if spec.history and not time:
        raise SpecError("history needs a time column. Set time to the column that says when a row happened.")
    events = {name: _events(spec, name, table, types) for name, table in drafted_tables(spec).items()}
    if within is not None:
        label_delay = max(label_delay or 0, within + next(iter(events.values())).lag)
    if spec.unlabelled and (spec.task != "binary" or label_delay is None):
        raise SpecError(
            'unlabelled = "negative" needs two classes, and a label_delay that says how long a positive label '
            "may take to come."
        )

    sides = {name: _side(spec, name, side, types) for name, side in spec.side_tables.items()}
    known = dict(types)
    for name, side in sides.items():
        joined = {f"{name}_{column}": kind for column, kind in side.types.items()}
        _add(known, joined, f"[side_tables.{name}]")
    outline = Schema(types=types, target=target, features=(), time=time, events=events)
    written = {name: text for name, text in spec.features.items() if looks_like_history(text)}
    # Until its tables are drafted, a feature cannot be read.
    history = {
        name: read_name(text, outline, f"The feature {name!r}")
        for name, text in written.items()
        if len(events) == len(spec.events)
    }
    _add(known, dict.fromkeys(written, "number"), "[features]")
    derived = _derived(spec, known, target)

    # One key column only names a row, unless it comes back. The parts of a longer key also describe the row.
    unused = {*target.reads, *(key if len(key) == 1 and key[0] not in entities else ()), group, weight}
    unused |= {_column(name, known, "drop") for name in spec.drop}
    unused |= written.keys() - history.keys()
    features = tuple(name for name, kind in known.items() if name not in unused and kind != "text")
    if not features:
        texts = ", ".join([repr(name) for name in known if name not in unused][:8])
        raise SpecError(
            f"No column is left to learn from: {texts} would be, but free text and ids are not learned from. Add "
            "columns of numbers, categories or dates; if the values repeat, pass --categorical or list them under "
            "category."
            if texts
            else "No column is left to learn from: all are dropped, or are the key, group, weight or target."
        )
    if not spec.learn.is_plain:  # LightGBM is slow to import
        from regrow.learn.validate_settings import validate_settings

        numbers = [name for name in features if known[name] in ("number", "boolean")]
        validate_settings(spec.learn, spec.task, len(target.classes), metric, numbers)
    schema = Schema(
        format=BUNDLE_FORMAT,
        types=types,
        target=target,
        features=features,
        read=spec.read,
        key=key,
        time=time,
        group=group,
        weight=weight,
        sides=sides,
        derived=derived,
        entities=entities,
        segments=segments,
        label_delay=label_delay,
        horizon=horizon,
        unlabelled_is_negative=bool(spec.unlabelled),
        learns_history=bool(entities or events or horizon is not None)
        if spec.history is None
        else spec.history,
        events=events,
        history=history,
        within=within,
    )
    for name, feature in history.items():
        if fault := fault_of(feature, schema):
            raise SpecError(f"The feature {name!r} {fault}.")
    _require_monotone_features(schema, spec.learn.monotone)
    return schema


def _require_monotone_features(schema: Schema, monotone: Mapping[str, int]) -> None:
    for name in schema.derived:
        sources = [column for column in schema.closure([name]) if monotone.get(column)]
        if sources and name in schema.features and name not in monotone:
            raise SpecError(
                f"The feature {name!r} is computed from {sources[0]!r}, so the score could move against monotone "
                "through it. Drop it, or give it a direction under monotone too."
            )


def time_span(spec: Spec, setting: str) -> float | None:
    """A setting that is a length of time, in the time column's unit: seconds for dates, else its own numbers."""
    duration = getattr(spec, setting)
    return None if duration is None else _span(spec, duration, setting)


def _span(spec: Spec, duration: Duration, setting: str) -> float:
    if spec.time is None:
        raise SpecError(
            f"{setting} needs a time column. Set time to the column that says when a row happened."
        )
    if match_columns([spec.time], spec.columns.datetime):
        return seconds(duration, setting)
    if isinstance(duration, str) or not 0 <= duration < float("inf"):
        raise SpecError(
            f"{setting} is {duration!r}, but the time column holds plain numbers. Give a number of 0 or more "
            "in that column's unit, or list the column under datetime in [columns]."
        )
    return duration


def _types(columns: Columns, where: str) -> dict[str, ColumnType]:
    types: dict[str, ColumnType] = {}
    for name, kind in columns.pairs():
        if name in types:
            raise SpecError(f"{where} lists {name!r} twice, as {types[name]} and as {kind}. Keep one.")
        types[name] = kind
    return types


def _add(known: dict[str, ColumnType], new: Mapping[str, ColumnType], where: str) -> None:
    taken = set(map(fold, known))
    for name in new:
        if fold(name) in taken:
            raise SpecError(f"{where} makes a column {name!r}, but that name is taken. Choose another.")
    known |= new


def _column(name: str, among: Iterable[str], role: str) -> str:
    found = match_columns([name], among)
    if not found:
        raise SpecError(f"{role} names {name!r}, which is not in [columns].{did_you_mean(name, among)}")
    return found[name]


def target_source(
    name: str, types: Mapping[str, ColumnType], options: ReadOptions
) -> tuple[str, Expression | None]:
    """The target's column; or its text and the expression that it is."""
    if found := match_columns([name], types):
        return found[name], None
    try:
        return name, compile_expression(name, types, options, f"The target {name!r}")
    except SpecError:
        near = did_you_mean(name, types, cutoff=0.8)
        if not near and set(name) & set("<>=()+*/"):
            raise
    listed = ", ".join(map(repr, list(types)[:12])) + (" and more" if len(types) > 12 else "")
    raise SpecError(f"The target {name!r} is not a column.{near or f' The columns are {listed}.'}")


def _target(spec: Spec, types: Mapping[str, ColumnType]) -> Target:
    name, expression = target_source(spec.target, types, spec.read)
    if spec.task in ("binary", "multiclass"):
        if expression is None and types[name] not in ("category", "number"):
            raise SpecError(f"The target {name!r} holds classes, so list it under category in [columns].")
        return Target(name, spec.task, _classes(spec, name), expression)
    if (expression.kind if expression else types[name]) not in ("number", "boolean"):
        raise SpecError(f"For {spec.task} the target {name!r} must be listed under number in [columns].")
    return Target(name, spec.task, (), expression)


def _classes(spec: Spec, name: str) -> tuple[Label, ...]:
    as_written = is_as_written(name, spec.read)
    keys = [read_label(text, as_written) or text for text in map(label_text, spec.classes)]
    if len(set(keys)) < max(2, len(keys)):
        raise SpecError(
            f"classes must list each of the target's labels once, not {list(spec.classes)!r}. To tell 1 from 1.0 "
            f"or True from true, list {name!r} in as_written under [read]."
        )
    if spec.task == "multiclass":
        return spec.classes
    if len(keys) > 2:
        raise SpecError(f'classes lists {len(keys)} labels, so set task = "multiclass".')
    [positive] = class_indices(spec.classes, [spec.positive])
    if spec.positive is None or positive is None:
        raise SpecError(f"positive must be one of the classes {list(spec.classes)!r}, not {spec.positive!r}.")
    return spec.classes if positive == 1 else spec.classes[::-1]


def _side(spec: Spec, name: str, side: SideTable, types: Mapping[str, ColumnType]) -> SideJoin:
    where = f"side_tables.{name}"
    lag = _span(spec, side.lag, f"{where}.lag")
    assert spec.time
    return SideJoin(
        source=side.source,
        on=tuple(_column(column, types, f"{where}.on") for column in side.on),
        time=side.time or spec.time,
        types=_types(side.columns, f"[{where}.columns]"),
        lag=lag,
        max_age=None if side.max_age is None else _span(spec, side.max_age, f"{where}.max_age"),
    )


def _events(spec: Spec, name: str, table: EventTable, types: Mapping[str, ColumnType]) -> EventJoin:
    where = f"events.{name}"
    lag = _span(spec, table.lag or 0, f"{where}.lag")
    assert spec.time
    on = tuple(_column(column, types, f"{where}.on") for column in table.on or ())
    if spec.target in on:
        raise SpecError(f"{where}.on names the target, which a row to score does not have.")
    time, own = table.time or spec.time, _types(table.columns or Columns(), f"[{where}.columns]")
    return EventJoin(
        on, time, {column: kind for column, kind in own.items() if column not in (*on, time)}, lag
    )


def _made_target(spec: Spec, types: Mapping[str, ColumnType]) -> ColumnType:
    """The type of the column that holds the labels of rows that are made from a log. The target's SQL is its name."""
    if not time_span(spec, "within") or time_span(spec, "cut_offs") == 0:
        raise SpecError("within and cut_offs must be longer than 0.")
    is_test = compile_aggregate(spec.target, log_types(spec, types)).kind == "boolean"
    if spec.task != ("binary" if is_test else "regression"):
        raise SpecError(
            f'For the target {spec.target!r}, set task = "{"binary" if is_test else "regression"}".'
        )
    return "category" if is_test else "number"


def _derived(spec: Spec, known: dict[str, ColumnType], target: Target) -> dict[str, Expression]:
    """The derived features, each added to `known` so that later ones can read it."""
    derived = {}
    for name, text in spec.features.items():
        if looks_like_history(text):
            continue
        derived[name] = feature = compile_expression(text, known, spec.read, f"The feature {name!r}")
        if leaked := set(feature.reads) & set(target.reads):
            raise SpecError(f"The feature {name!r} reads the target's column {leaked.pop()!r}. Remove it.")
        _add(known, {name: feature.kind}, "[features]")
    return derived
