"""A hand-written regrow.toml with no [columns] yet, which a first table completes."""

import tomllib
from typing import Any

import tomlkit
from msgspec import structs

from regrow.spec.choices import Choices
from regrow.spec.loading import convert

_FILLED_IN = ("target", "task", "classes", "positive", "metric", "key", "time", "group", "drop")
_ADDED_TO = ("drop", "sources", "read")


def is_outline(text: str) -> bool:
    try:
        return "columns" not in tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False


def outlined_choices(text: str, given: Choices) -> Choices:
    """The outline's settings, and the given ones for the keys that it does not set."""
    written = tomllib.loads(text)
    stated = {name: value for name, value in written.items() if name in _FILLED_IN and name != "classes"}
    return convert(structs.asdict(given) | stated, Choices)


def completed(text: str, drafted: str) -> str:
    """The outline as it was written, with what the draft found."""
    document, found = tomlkit.parse(text), tomlkit.parse(drafted)
    for name in (*_FILLED_IN, "sources", "read", "columns"):
        wanted: Any = found.get(name)
        if wanted and (name not in document or (name in _ADDED_TO and wanted != document[name])):
            document[name] = found.item(name)
    return tomlkit.dumps(document)


def outlined_sources(text: str) -> tuple[str, ...]:
    return tuple(convert(tomllib.loads(text).get("sources", []), list[str]))


def outlined_reading(text: str) -> dict[str, Any]:
    return convert(tomllib.loads(text).get("read", {}), dict)
