"""The tables of regrow.toml that `regrow serve` acts on."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct

from regrow.errors import SpecError
from regrow.tables.options import require_time_zone

EventName = Literal["failed", "crashed", "alert", "rejected", "undecided", "promoted", "scored"]

_PLACEHOLDERS = ("{date}", "{time}", "{name}", "{version}")


class ScheduleSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    time_zone: str = "UTC"
    retrain: str | None = None
    score: str | None = None
    monitor: str | None = None
    score_source: str | None = None
    score_output: str = "scores/{date}-{name}.csv"
    score_keep: tuple[str, ...] = ()
    score_patience_hours: Annotated[float, Meta(ge=0)] = 0
    """For this long after the last scoring, it is normal to find no new files."""

    def __post_init__(self) -> None:
        for name, line in self.cron_lines().items():
            if error := cron_error(line):
                raise SpecError(
                    f"{name} is {line!r}, which is not a cron line ({error}). Give the minute, hour, day, "
                    'month and weekday, such as "0 3 * * *" for 03:00 every day'
                )
        if self.time_zone != "UTC":
            require_time_zone(self.time_zone)
        require_output_pattern(self.score_output)

    def cron_lines(self) -> dict[str, str]:
        """By the name of the flow that each one runs."""
        lines = {"retrain": self.retrain, "score": self.score, "monitor": self.monitor}
        return {name: line for name, line in lines.items() if line is not None}

    def next_due(self, flow: str, after: datetime) -> datetime | None:
        return next(due_times(self.cron_lines()[flow], self.time_zone, after), None)


class NotifySettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    webhook_env: str = "REGROW_WEBHOOK_URL"
    ping_env: str = "REGROW_PING_URL"
    events: tuple[EventName, ...] = ("failed", "crashed", "alert", "rejected")

    def __post_init__(self) -> None:
        for name, variable in (("webhook_env", self.webhook_env), ("ping_env", self.ping_env)):
            if not variable.isidentifier():  # not repeated in the message: it may be the secret itself
                raise SpecError(
                    f"{name} takes the name of an environment variable. Put the secret URL in that variable"
                )


class RetentionSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    versions: Annotated[int, Meta(ge=1)] = 30
    prediction_days: Annotated[int, Meta(ge=1)] = 90


def require_output_pattern(pattern: str) -> None:
    for placeholder in re.findall(r"\{[^{}]*\}", pattern):
        if placeholder not in _PLACEHOLDERS:
            raise SpecError(f"The output {pattern!r} has {placeholder!r}. Use {', '.join(_PLACEHOLDERS)}")
    if not pattern.endswith((".csv", ".tsv", ".parquet")):
        raise SpecError(f"The output {pattern!r} must end in .csv, .tsv or .parquet")


def cron_error(line: str) -> str | None:
    from cronsim import CronSim, CronSimError

    if len(line.split()) != 5:
        return "it needs five fields"
    try:
        CronSim(line, datetime.min)
    except CronSimError as error:
        return str(error).lower()
    return None


def due_times(line: str, time_zone: str, after: datetime) -> Iterator[datetime]:
    """The times, in UTC, at which `regrow serve` runs a cron line."""
    from cronsim import CronSim

    times = (due.astimezone(UTC) for due in CronSim(line, after.astimezone(ZoneInfo(time_zone))))
    return (due for due in times if due > after)  # in autumn's repeated hour, the first may be past
