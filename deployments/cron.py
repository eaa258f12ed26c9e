"""Making Prefect read a cron line as regrow.toml does, in the processes of `regrow serve`.

Prefect's own library departs from cron: it takes `3-3` for every hour, and drops the day in `0 3 1 * 1#2`.
It keeps only what regrow.toml would refuse, such as an `@daily` typed into the UI.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Any

from prefect.client.schemas import schedules as client_schedules

from regrow.spec.serving import cron_fault, due_times


def check_with_cronsim(schemas: Any = client_schedules) -> None:
    """The client and the server each have a module of schedules, which checks every line that it reads."""
    check = schemas.validate_cron_string
    schemas.validate_cron_string = lambda line: check(line) if cron_fault(line) else line


def schedule_with_cronsim() -> None:
    """In the server."""
    from prefect.server.schemas import schedules

    check_with_cronsim()
    check_with_cronsim(schedules)
    prefects_dates = schedules.CronSchedule._get_dates_whenever

    def dates(self: schedules.CronSchedule, n: int, start: datetime, end: datetime | None) -> Iterator[Any]:
        if cron_fault(self.cron) or not self.day_or:
            return prefects_dates(self, n, start, end)
        just_before = datetime.fromtimestamp(start.timestamp() - 0.001, UTC)  # `start` may be pendulum's
        times = islice(due_times(self.cron, self.timezone or "UTC", just_before), n)
        return takewhile(lambda due: end is None or due <= end, times)

    schedules.CronSchedule._get_dates_whenever = dates  # type: ignore[method-assign, assignment]
