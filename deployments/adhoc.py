"""Running a flow from a shell or a notebook."""

import atexit
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import regrow.tasks  # noqa: F401 (turns Prefect's analytics off before anything here imports Prefect)
from regrow.deployments import patches
from regrow.deployments.server.connection import HOST, Home, Server, using_server
from regrow.errors import RegrowError
from regrow.storage.project import Project
from regrow.system.loopback import is_loopback


@contextmanager
def prefect_server(linger: float = 0) -> Iterator[Server | None]:
    """Start regrow's server in the background, or join it. Yields None if the user has their own.

    It stays for `linger` seconds after the block, or until Python ends, so that the next call finds it.
    """
    if _user_has_server():
        yield None
        return
    with ExitStack() as stack:
        server = stack.enter_context(using_server())
        yield server
        if linger and server.ui_port is None:
            close = stack.pop_all().close
            atexit.register(close)
            timer = threading.Timer(linger, close)
            timer.daemon = True
            timer.start()


def has_server() -> bool:
    """Whether a run would find its server running."""
    return _user_has_server() or Home().served_port() is not None


def _user_has_server() -> bool:
    """A profile does not count: it may be left over from other work, and point at Prefect Cloud."""
    if (context := sys.modules.get("prefect.context")) and context.FlowRunContext.get():
        return True  # called from a flow of the user's, under which this run belongs
    url = os.environ.get("PREFECT_API_URL", "").rstrip("/")
    return bool(url) and url not in [
        f"http://{host}:{Home().served_port()}/api" for host in (HOST, "localhost")
    ]


@contextmanager
def connected(server: Server | None, project: Project) -> Iterator[None]:
    """Record the flow that the block runs on the server."""
    from regrow.deployments.claims import shell_claim

    with pointed_at(server), shell_claim(server, project) if server else nullcontext():
        if server is None:
            _require_users_server()
        yield


@contextmanager
def pointed_at(server: Server | None) -> Iterator[None]:
    """Point Prefect at the server and keep it off the terminal. Its logs and events are sent by the end."""
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    patches.bypass_proxies_for_loopback()
    updates: dict[Any, Any] = {}
    if server:
        server.wait_until_up()
        with patches.guarded("your own Prefect settings may apply to this run"):
            updates = dict(_defaults(get_current_settings()))
        updates |= {
            "home": server.home.folder,
            "api.url": server.api_url,
            "api.auth_string": server.password,
        }
    if server or is_loopback(PREFECT_API_URL.value() or ""):
        updates["client.server_version_check_enabled"] = False  # that check would use a proxy
    with temporary_settings(updates), ExitStack() as stack:
        for handler in logging.getLogger().handlers:
            if type(handler).__name__ == "PrefectConsoleHandler":
                stack.callback(handler.setLevel, handler.level)
                handler.setLevel(logging.CRITICAL)
        stack.callback(patches.flush_logs_and_events)
        yield


def _defaults(settings: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The default of each Prefect setting that the user has changed. Their changes are for their own server."""
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if hasattr(value, "model_fields_set"):
            yield from _defaults(value, f"{prefix}{name}.")
        elif name in settings.model_fields_set:
            yield prefix + name, field.get_default(call_default_factory=True, validated_data=vars(settings))


def _require_users_server() -> None:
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
