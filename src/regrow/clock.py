"""Times, as they are stored and as they are shown."""

from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1)


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def epoch_micros(moment: datetime) -> int:
    """Microseconds since 1970, on the clock of a moment that has no zone."""
    return (moment - EPOCH) // timedelta.resolution


def show_time(value: float, *, dated: bool) -> str:
    """A value of the time column, which is seconds since 1970 if the column holds dates."""
    if not dated:
        return f"{value:.12g}"
    return datetime.fromtimestamp(value, UTC).strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")


def show_span(seconds: float) -> str:
    """A rough length of time, such as "3 days"."""
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds == length:
            return f"1 {unit}"
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}s"
    return f"{seconds:.0f} s"


def show_length(length: float, *, dated: bool) -> str:
    """A length in the time column's unit."""
    return show_span(length) if dated else f"{length:.12g}"
