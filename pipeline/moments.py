"""Reading a time that the user gives in an option, such as --start."""

import math
from contextlib import suppress
from datetime import UTC, datetime

from regrow.errors import DataError, SpecError
from regrow.tables.parse.columns import parse_value
from regrow.tables.schema.schema import Schema


def is_dated(schema: Schema) -> bool:
    """Whether times are dates. They are, unless the time column holds plain numbers."""
    return schema.time is None or schema.dated


def read_moment(text: str, option: str, schema: Schema) -> float:
    """Seconds since 1970, or the time column's own number."""
    with suppress(DataError):
        value = parse_value(text, "datetime" if is_dated(schema) else "number", schema.read)
        if isinstance(value, datetime):
            return value.replace(tzinfo=UTC).timestamp()
        if isinstance(value, float) and math.isfinite(value):
            return value
    wanted = (
        "a date such as 2024-06-30"
        if is_dated(schema)
        else f"a number, because {schema.time!r} holds numbers"
    )
    raise SpecError(f"{option} is {text!r}. Give {wanted}.")
