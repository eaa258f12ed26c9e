"""What a user can say about a new project: as options, or in a regrow.toml that has no [columns] yet."""

import tomllib
from contextlib import suppress
from typing import Any

from msgspec import Struct, structs

from regrow.errors import SpecError
from regrow.spec.loading import convert
from regrow.spec.settings import Spec
from regrow.tables.kinds import Task
from regrow.tables.names import fold
from regrow.tables.options import Duration
from regrow.tables.schema.schema import Label

_FILLED_IN = (
    *("target", "task", "classes", "positive", "metric", "key", "time", "group", "drop"),
    *("entities", "segments", "label_delay", "horizon", "history", "within", "cut_offs"),
)
_ADDED_TO = ("drop", "sources", "read")


class Choices(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    target: str | None = None
    task: Task | None = None
    metric: str | None = None
    time: str | None = None
    key: tuple[str, ...] = ()
    group: str | None = None
    drop: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()
    label_delay: Duration | None = None
    horizon: Duration | None = None
    within: Duration | None = None
    categorical: tuple[str, ...] = ()
    positive: Label | None = None
    day_first: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def require_agreement(self, spec: Spec, path: str) -> None:
        """Refuse a choice that differs from the existing spec, because it would be ignored."""
        for name in self.__struct_fields__:
            given = getattr(self, name)
            if spec.within is not None and name in ("key", "drop", "categorical"):  # these were about the log
                continue
            holder = spec.columns if name == "categorical" else spec if hasattr(spec, name) else spec.read
            written = getattr(holder, "category" if name == "categorical" else name)
            if given is not None and not _names(given) <= _names(written):
                shown = list(written) if isinstance(written, tuple) else written
                raise SpecError(
                    f"{path} already exists, and its {name} is {'not set' if shown in (None, []) else repr(shown)}, "
                    f"not {','.join(given) if isinstance(given, tuple) else given!r}. Set it in that file, or start "
                    "another project with --project DIR."
                )


_CHOSEN = Choices.__struct_fields__


def _names(value: object) -> set[str]:
    """A name may itself hold a comma, so lists compare by their comma-separated pieces."""
    items = value if isinstance(value, tuple) else (value,)
    return {fold(piece) for item in items for piece in str(item).removesuffix(".0").split(",")}


def as_length(given: Duration) -> Duration:
    """An option is text, also where the time column holds plain numbers."""
    with suppress(ValueError):
        return int(number) if (number := float(given)).is_integer() else number
    return given


def is_outline(text: str) -> bool:
    try:
        return "columns" not in tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False


def outlined_choices(text: str, given: Choices) -> Choices:
    """The outline's settings, and the given ones for the keys that it does not set."""
    written = tomllib.loads(text)
    stated = {name: value for name, value in written.items() if name in _FILLED_IN and name in _CHOSEN}
    return convert(structs.asdict(given) | stated, Choices)


def completed(text: str, drafted: str) -> str:
    """The outline as it was written, with what the draft found."""
    import tomlkit  # every `train` imports this module, and only a first one comes here

    document, found = tomlkit.parse(text), tomlkit.parse(drafted)
    for name in (*_FILLED_IN, "sources", "read", "columns", "events"):
        wanted: Any = found.get(name)
        if wanted not in (None, [], {}) and (
            name not in document or (name in _ADDED_TO and wanted != document[name])
        ):
            document[name] = found.item(name)
    return tomlkit.dumps(document)


def outlined_sources(text: str) -> tuple[str, ...]:
    return tuple(convert(tomllib.loads(text).get("sources", []), list[str]))


def outlined_reading(text: str) -> dict[str, Any]:
    return convert(tomllib.loads(text).get("read", {}), dict)


def outlined(text: str, key: str) -> str:
    """A setting that drafting needs and no option gives."""
    return str(tomllib.loads(text).get(key, ""))


def with_setting(text: str, key: str, value: object) -> str:
    """A spec's text, with one more setting at its top level."""
    import tomlkit

    document = tomlkit.parse(text)
    document[key] = value
    return tomlkit.dumps(document)
