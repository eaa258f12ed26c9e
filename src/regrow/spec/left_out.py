"""The columns that a model does not learn from, each with the reason."""

from collections.abc import Iterable, Mapping

from regrow.tables.schema.schema import Schema


def left_out(schema: Schema, useless: Mapping[str, str], unlisted: Iterable[str] = ()) -> dict[str, str]:
    """`useless` gives the reasons that were found in the rows, rather than set in the spec."""
    features = set(schema.features)
    read = set(schema.closure(name for name in features if name not in useless))
    reasons = {
        name: useless.get(name) or _role(schema, name)
        for name in schema.all_types()
        if name not in read and name != schema.target.name
    }
    return reasons | dict.fromkeys(unlisted, "not listed under [columns]")


def by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for name, why in reasons.items():
        grouped.setdefault(why, []).append(name)
    return grouped


def in_a_line(reasons: Mapping[str, str], most: int = 20) -> str:
    """One line for a summary. A long list is cut short; --json and the report have every name."""
    return "; ".join(
        ", ".join(names[:most]) + (f" and {len(names) - most:,} more" * (len(names) > most)) + f" ({why})"
        for why, names in by_reason(reasons).items()
    )


def _role(schema: Schema, name: str) -> str:
    if name in schema.target.reads:
        return "part of the target"
    if schema.within is not None and name in schema.key:
        return "the entity"
    roles = {(schema.group,): "the group", (schema.weight,): "the weight", schema.key: "the key"}
    kind = schema.types.get(name) or schema.all_types()[name]
    return roles.get((name,)) or ("an id, or empty at first" if kind == "text" else "listed under drop")
