"""Every change that regrow makes to Prefect's internals, where Prefect has no setting for it.

A new version of Prefect may rename any of these. So each use is `guarded`: regrow warns, and works without it.
"""

import json
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, wraps
from importlib import import_module
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from regrow.spec.serving import cron_error, due_times
from regrow.system.loopback import is_loopback

log = logging.getLogger(__name__)


@contextmanager
def guarded(consequence: str) -> Iterator[None]:
    """Turn any error in the block, or in the decorated function, into a warning."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        log.warning("regrow cannot use a part of this version of Prefect (%r), so %s.", error, consequence)


@cache
@guarded("calls to its server may go through your proxy")
def bypass_proxies_for_loopback() -> None:
    """Make Prefect's clients connect directly to a server on this machine.

    Setting no_proxy is not enough. It would change the user's environment, and httpx fails on a SOCKS proxy
    or an IPv6 range there before it looks at the address.
    """
    from prefect.client.base import PrefectHttpxAsyncClient, PrefectHttpxSyncClient
    from websockets.asyncio.client import connect

    for client in (PrefectHttpxSyncClient, PrefectHttpxAsyncClient):
        _set_loopback_defaults(client, trust_env=False)
    _set_loopback_defaults(connect, proxy=None)


def _set_loopback_defaults(client: Any, **defaults: Any) -> None:
    original = client.__init__

    @wraps(original)
    def initialize(self: Any, *arguments: Any, **options: Any) -> None:
        url = arguments[0] if arguments else options.get("base_url", "")
        original(self, *arguments, **(defaults | options if is_loopback(str(url)) else options))

    client.__init__ = initialize


@guarded("the end of this run may be missing from its UI")
def flush_logs_and_events() -> None:
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    # In a thread with an event loop, as in a notebook, drain_all would only return a coroutine.
    with ThreadPoolExecutor(1) as thread:
        for worker in (APILogWorker, EventsWorker):
            thread.submit(worker.drain_all, timeout=10).result()


@guarded("it may refuse a rare cron line")
def validate_with_cronsim(module: str = "prefect.client.schemas.schedules") -> None:
    """Accept every line that regrow.toml accepts. Prefect's client and server each have a module that checks."""
    schedules: Any = import_module(module)
    original = schedules.validate_cron_string
    schedules.validate_cron_string = lambda line, *arguments, **options: (
        original(line, *arguments, **options) if cron_error(line) else line
    )


@guarded("it reads cron lines by its own rules")
def schedule_with_cronsim() -> None:
    """Make the server read a cron line as cron does.

    Prefect's own library reads the hour `3-3` as every hour, and ignores the day in `0 3 1 * 1#2`.
    It is still used for lines that regrow.toml refuses, such as an `@daily` typed into the UI.
    """
    from prefect.server.schemas.schedules import CronSchedule

    original: Callable[..., Iterator[datetime]] = CronSchedule._get_dates_generator

    def dates(self: CronSchedule, *arguments: Any, **options: Any) -> Iterator[datetime]:
        with guarded("it reads this cron line by its own rules"):
            if self.day_or and not cron_error(self.cron):
                return _due_between(self.cron, self.timezone or "UTC", *arguments, **options)
        return original(self, *arguments, **options)

    CronSchedule._get_dates_generator = dates  # type: ignore[method-assign, assignment]


def _due_between(line: str, zone: str, n: int, start: datetime, end: datetime | None) -> Iterator[datetime]:
    just_before = datetime.fromtimestamp(start.timestamp() - 0.001, UTC)  # `start` may be pendulum's
    return takewhile(lambda due: end is None or due <= end, islice(due_times(line, zone, just_before), n))


@guarded("its page for work pools may fetch a list from GitHub")
def use_bundled_views() -> None:
    """Give the UI the lists that come with Prefect, which it would otherwise fetch from GitHub."""
    from prefect.server.api import collections

    files = (Path(collections.__file__).parent / "collections_data" / "views").glob("*.json")
    views: Any = {path.stem: json.loads(path.read_bytes()) for path in files}
    collections.GLOBAL_COLLECTIONS_VIEW_CACHE = views
    collections.KNOWN_VIEWS.clear()


async def delete_old_runs() -> None:
    """Prefect does this every hour, but only in a server that has its scheduler."""
    with guarded("old runs are deleted only while `regrow serve` runs"):
        from prefect.server.database import provide_database_interface
        from prefect.server.services import db_vacuum

        database = provide_database_interface()
        await db_vacuum.vacuum_old_flow_runs(db=database)
        await db_vacuum.vacuum_stale_artifact_collections(db=database)
