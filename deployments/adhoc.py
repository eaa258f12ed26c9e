"""Running a flow from a shell or a notebook."""

import atexit
import importlib
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from regrow.deployments.home import Home
from regrow.deployments.server import HOST, Server, using_server
from regrow.errors import RegrowError


@contextmanager
def prefect_server(linger: float = 0) -> Iterator[Server | None]:
    """regrow's server, starting in the background; None if the user has their own.

    It stays for `linger` seconds after the block, or until Python ends, so that the next call finds it.
    """
    if _has_own_server():
        yield None
        return
    with ExitStack() as stack:
        server = stack.enter_context(using_server())
        yield server
        if linger and server.slot.port is None:
            leave = stack.pop_all().close
            atexit.register(leave)
            timer = threading.Timer(linger, leave)
            timer.daemon = True
            timer.start()


def has_server() -> bool:
    """Whether a run would find its server running."""
    return _has_own_server() or Home().served_port() is not None


def _has_own_server() -> bool:
    """A profile does not count: it may be left over from other work, and point at Prefect Cloud."""
    if (context := sys.modules.get("prefect.context")) and context.FlowRunContext.get():
        return True  # called from a flow of the user's, under which this run belongs
    url = os.environ.get("PREFECT_API_URL", "").rstrip("/")
    return bool(url) and url not in [
        f"http://{host}:{Home().served_port()}/api" for host in (HOST, "localhost")
    ]


@contextmanager
def connected(server: Server | None, *preload: str) -> Iterator[None]:
    """Around one ad-hoc run. Modules are loaded while the server starts."""
    for module in ("regrow.flows", *preload):
        importlib.import_module(module)
    from prefect import tags

    from regrow.deployments.claims import claim, shell_tag

    with pointed_at(server), ExitStack() as stack:
        if server is None:
            _require_answer()
        else:
            tag = shell_tag()
            stack.callback(_settle, server)
            stack.enter_context(claim(server.home, tag))
            stack.enter_context(tags(tag))
        yield


@contextmanager
def pointed_at(server: Server | None) -> Iterator[None]:
    """Point Prefect at the server and keep it off the terminal. Its logs and events are sent by the end."""
    importlib.import_module("regrow.flows")
    from prefect import settings
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler

    updates: dict[str, str | None] = {}
    if server:
        server.wait_until_up()
        updates = {**server.client_settings(), "PREFECT_API_KEY": None}
    consoles = [
        handler for handler in logging.getLogger().handlers if isinstance(handler, PrefectConsoleHandler)
    ]
    with (
        settings.temporary_settings({getattr(settings, name): value for name, value in updates.items()}),
        ExitStack() as stack,
    ):
        for console in consoles:
            stack.callback(console.setLevel, console.level)
            console.setLevel(logging.CRITICAL)
        stack.callback(EventsWorker.drain_all, timeout=10)
        stack.callback(APILogWorker.drain_all, timeout=10)
        yield


def _settle(server: Server) -> None:
    from prefect import get_client

    from regrow.deployments.claims import settle_claims

    if server.is_running():
        with get_client(sync_client=True) as client:
            settle_claims(server.home, client)


def _require_answer() -> None:
    import httpx
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.read_flow_runs(limit=1)
    except (httpx.HTTPError, RuntimeError, ValueError) as error:
        raise RegrowError(
            f"The Prefect server in PREFECT_API_URL cannot be used ({type(error).__name__}). Start it and "
            "check its credentials, or unset the variable so that regrow runs its own."
        ) from error
