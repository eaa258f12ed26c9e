"""Whether a history feature can be computed under a schema, and without reading what a row could not know."""

from regrow.tables.kinds import STRING_TYPES
from regrow.tables.schema.history_features import Aggregate, Term, aggregates_in, cells_in
from regrow.tables.schema.schema import Schema
from regrow.tables.schema.target import class_indices

_NUMERIC = ("number", "boolean")


def fault_of(feature: Term, schema: Schema) -> str | None:
    """The end of a sentence about the feature. None if it is sound."""
    if schema.time is None:
        return "needs a time column"
    for name in cells_in(feature):
        if name not in schema.features or schema.types.get(name) not in _NUMERIC:
            return f"reads the row's own {name!r}, which is not a number that the model may learn from"
    return next(filter(None, (_fault_of(each, schema) for each in aggregates_in(feature, nested=True))), None)


def _fault_of(aggregate: Aggregate, schema: Schema) -> str | None:
    grouping, value, statistic = aggregate.grouping, aggregate.value, aggregate.statistic
    by = [*grouping.by, *filter(None, [grouping.other])]
    if grouping.events is None:
        usable = {*schema.features, *schema.entities, *schema.identity, schema.group}
        types = {name: kind for name, kind in schema.types.items() if name in usable}
        joining = set(types)
    elif grouping.events in schema.events:
        types, joining = schema.event_types(grouping.events), set(schema.events[grouping.events].on)
    else:
        return f"reads the event table {grouping.events!r}, which is gone"
    if unknown := [name for name in by if name not in joining]:
        return f"groups by {unknown[0]!r}, which is neither a feature nor an entity"
    if grouping.other and len({types[name] for name in by}) > 1:
        return "pairs two columns of different types"
    if aggregate.half_life and statistic not in ("count", "sum", "mean"):
        return "has a half-life, which only a count, a sum or a mean can have"
    if statistic == "rating" and (not grouping.other or aggregate.window):
        return 'is a rating, so write it as "rows by a against b: rating of c, last 20 times"'
    if any(inner.grouping.events != grouping.events for inner in aggregates_in(value)):
        return "aggregates a feature of another table"
    is_label = isinstance(value, str) and aggregate.equals is not None
    for name in cells_in(value):
        if grouping.events is None and name == schema.target.name:
            if fault := _fault_with_target(aggregate, schema):
                return fault
        elif name not in types:
            return f"reads {name!r}, which is dropped, gone or a part of the target, and may not be known in time"
        elif is_label and types[name] not in STRING_TYPES:
            return f"compares {name!r} with a text, but it is no category"
        elif not is_label and types[name] not in _NUMERIC and (statistic != "distinct" or name != value):
            return f'reads {name!r} as a number. For a category, write: share of {name} = "value"'
    return (
        "counts distinct values of more than a column"
        if statistic == "distinct" and not isinstance(value, str)
        else None
    )


def _fault_with_target(aggregate: Aggregate, schema: Schema) -> str | None:
    target = schema.target
    if not schema.has_gap:
        return "reads earlier labels, so label_delay or horizon must say when those are known"
    if aggregate.statistic == "distinct":
        return "counts distinct labels, which regrow does not do"
    if aggregate.equals is None:
        return (
            f'needs a class: share of {target.name} = "{target.classes[0]}"'
            if target.task == "multiclass"
            else None
        )
    if not target.classes or class_indices(target.classes, [aggregate.equals]) == [None]:
        return f"names {aggregate.equals!r}, which is no class of the target"
    return None
