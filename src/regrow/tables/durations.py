"""Lengths of time in regrow.toml."""

import re

from regrow.errors import SpecError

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
