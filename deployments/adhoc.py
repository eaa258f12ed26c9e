"""Running a flow from a shell or a notebook."""

import atexit
import importlib
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from regrow.deployments.server import Server, using_server
from regrow.errors import RegrowError

log = logging.getLogger(__name__)


@contextmanager
def prefect_server(linger: float = 0) -> Iterator[Server | None]:
    """regrow's server, starting in the background; None if the user names their own in PREFECT_API_URL.

    It stays for `linger` seconds after the block, or until Python ends, so that the next call finds it.
    """
    if os.environ.get("PREFECT_API_URL"):
        yield None
        return
    with ExitStack() as stack:
        yield stack.enter_context(using_server())
        if linger:
            leave = stack.pop_all().close
            atexit.register(leave)
            timer = threading.Timer(linger, leave)
            timer.daemon = True
            timer.start()


@contextmanager
def connected(server: Server | None, *preload: str) -> Iterator[None]:
    """Point Prefect at the server and keep it off the terminal. Modules are loaded while the server starts."""
    for module in ("regrow.flows", *preload):
        importlib.import_module(module)
    import httpx
    from prefect import get_client, settings
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler

    updates = {}
    if server:
        server.wait_until_up()
        updates = {getattr(settings, name): value for name, value in server.client_settings().items()}
        updates[settings.PREFECT_API_KEY] = None
    consoles = [
        handler for handler in logging.getLogger().handlers if isinstance(handler, PrefectConsoleHandler)
    ]
    with settings.temporary_settings(updates), ExitStack() as stack:
        for console in consoles:
            stack.callback(console.setLevel, console.level)
            console.setLevel(logging.CRITICAL)
        if server is None:
            try:
                with get_client(sync_client=True) as client:
                    client.read_flow_runs(limit=1)
            except (httpx.HTTPError, RuntimeError) as error:
                raise RegrowError(
                    f"The Prefect server in PREFECT_API_URL cannot be used ({type(error).__name__}). Start it and "
                    "check its credentials, or unset the variable so that regrow runs its own."
                ) from error
        stack.callback(EventsWorker.drain_all, timeout=10)
        stack.callback(APILogWorker.drain_all, timeout=10)
        yield
