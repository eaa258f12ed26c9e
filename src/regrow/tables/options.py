"""What the user says about their files and about lengths of time, and what a file shows about itself."""

import codecs
import re
from collections.abc import Collection, Sequence
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct, structs

from regrow.errors import DataError, SpecError, did_you_mean

Duration = str | float
"""Such as "30d". It is a plain number if the time column holds plain numbers."""

_DAY = 86_400
_UNITS = {
    **dict.fromkeys(["s", "sec", "second"], 1),
    **dict.fromkeys(["min", "minute"], 60),
    **dict.fromkeys(["h", "hour"], 3600),
    **dict.fromkeys(["d", "day"], _DAY),
    **dict.fromkeys(["w", "week"], 7 * _DAY),
    **dict.fromkeys(["mo", "month"], 30 * _DAY),
    **dict.fromkeys(["y", "year"], 365 * _DAY),
}


class ReadOptions(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """The [read] table of regrow.toml. What a file shows overrides `separator`, `decimal` and `day_first`."""

    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    time_zone: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    as_written: tuple[str, ...] = ()
    keep_empty_rows: bool = True

    def __post_init__(self) -> None:
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise SpecError(f'separator must be one character, such as ";" or "\\t", not {mark!r}.')
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise SpecError(f'encoding {self.encoding!r} is unknown. Use a name such as "cp1252".') from None
        if self.time_zone is not None:
            require_time_zone(self.time_zone)


def keeping_labels(options: ReadOptions, labels: Collection[object]) -> ReadOptions:
    """The options with these labels taken out of `missing`."""
    return structs.replace(options, missing=tuple(word for word in options.missing if word not in labels))


def require_time_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        nearest = did_you_mean(name, available_timezones())
        raise SpecError(
            f'time_zone {name!r} is unknown.{nearest} Use a name such as "Europe/Paris"'
        ) from None


class Conventions(Struct, frozen=True, omit_defaults=True):
    """How one file writes numbers and dates. The default is that nothing is known."""

    separator: str | None = None
    # By column, where its own cells show it: "." or ","; "day" or "month" (first); or "mixed".
    decimal_marks: dict[str, str] = {}
    date_orders: dict[str, str] = {}

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if every column that shows one agrees."""
        return _unanimous(self.decimal_marks)

    @property
    def date_order(self) -> str | None:
        return _unanimous(self.date_orders)


def style_of(text: str, fitting: Sequence[str], shown: str | None, assumed: str | None, doubt: str) -> str:
    """A cell's decimal mark or day order, among those that it fits. ValueError if it contradicts its column."""
    style = fitting[0] if len(fitting) == 1 else assumed
    if style is None:
        raise DataError(f"{text!r} {doubt} under [read] in regrow.toml.")
    if style == "mixed" or shown not in (None, "mixed", style):
        raise ValueError(text)
    return style


def _unanimous(by_column: dict[str, str]) -> str | None:
    shown = set(by_column.values())
    return shown.pop() if len(shown) == 1 and "mixed" not in shown else None


DEFAULT_OPTIONS = ReadOptions()


def seconds(duration: Duration, setting: str) -> float:
    """A duration such as "36h" or "2 weeks", in seconds."""
    if duration == 0:
        return 0
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+?)s?", str(duration).strip().lower())
    if not match or match[2] not in _UNITS:
        raise SpecError(
            f'{setting} is {duration!r}, which is not a length of time. Write it as "45min", "12h", "30d", '
            '"2w", "6mo" or "1y".'
        )
    return float(match[1]) * _UNITS[match[2]]
