"""Keeping Prefect's clients from taking a proxy to this machine.

Prefect has no setting for it, and no_proxy will not do: the environment is the user's too, and httpx fails on
a SOCKS proxy or an IPv6 range there before it looks at the address.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from prefect._internal import websockets
from prefect.client.base import PrefectHttpxAsyncClient, PrefectHttpxSyncClient

from regrow.system.loopback import is_loopback


@cache
def bypass_proxies_for_loopback() -> None:
    for client in (PrefectHttpxSyncClient, PrefectHttpxAsyncClient):
        client.__init__ = _direct_client(client.__init__)  # type: ignore[method-assign]
    socket_options = websockets._websocket_connect_kwargs

    def direct_socket(uri: str, **options: Any) -> dict[str, Any]:
        return socket_options(uri, **options) | ({"proxy": None} if is_loopback(uri) else {})

    websockets._websocket_connect_kwargs = direct_socket


def _direct_client(construct: Callable[..., None]) -> Callable[..., None]:
    def direct(*arguments: Any, **options: Any) -> None:
        if is_loopback(str(options.get("base_url", ""))):
            options.setdefault("trust_env", False)
        construct(*arguments, **options)

    return direct
