"""Prefect's web application. It refuses requests from other sites, and retries when SQLite is busy."""

import asyncio
import random
import socket
from collections.abc import Callable
from contextlib import nullcontext
from http import HTTPStatus
from urllib.parse import urlsplit

import uvicorn
from prefect.server.api.server import create_app
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regrow.deployments import patches

_PAGE_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"
_TRIES = 40
_PAUSE_SECONDS = 0.05
_PERMANENT_ERRORS = ("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_FULL", "SQLITE_CANTOPEN", "SQLITE_READONLY")


class WebServer(uvicorn.Server):
    """A `full` server has the UI and the scheduler. Any other only records runs."""

    def __init__(self, *, full: bool, on_started: Callable[[], None]) -> None:
        patches.use_bundled_views()
        patches.validate_with_cronsim()
        patches.validate_with_cronsim("prefect.server.schemas.schedules")
        patches.schedule_with_cronsim()
        config = uvicorn.Config(
            _same_origin_only(_retry_when_busy(create_app(ephemeral=not full, final=True))),
            log_level="warning",
            timeout_graceful_shutdown=2,
            headers=[("Content-Security-Policy", _PAGE_POLICY)],
        )
        super().__init__(config)
        self._full, self._on_started = full, on_started

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._on_started()
            if not self._full:
                self._cleanup = asyncio.create_task(patches.delete_old_runs())


def _same_origin_only(app: ASGIApp) -> ASGIApp:
    """CORS only hides the response from another site's page. This refuses the request."""
    refusal = JSONResponse({"detail": "Requests from other origins are refused."}, HTTPStatus.FORBIDDEN)

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        is_foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
        await (refusal if is_foreign else app)(scope, receive, send)

    return handle


def _retry_when_busy(app: ASGIApp) -> ASGIApp:
    """Prefect responds 503 when two writes collide, and its clients then sleep for 2, 4, 8 seconds and more."""
    lock = asyncio.Lock()  # Retries go one at a time, or they would collide again.

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        request = [await receive()]
        while request[-1].get("more_body"):
            request.append(await receive())
        for attempt in range(_TRIES):
            async with lock if attempt else nullcontext():
                if await _try_request(app, scope, _replay(request, receive), send):
                    return None
            await asyncio.sleep(random.uniform(0, _PAUSE_SECONDS * (attempt + 1)))
        return await app(scope, _replay(request, receive), send)

    return handle


def _replay(request: list[Message], receive: Receive) -> Receive:
    unread = iter(request)

    async def replayed() -> Message:
        return next(unread, None) or await receive()

    return replayed


async def _try_request(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> bool:
    """Whether the client got a response. A 503 is not passed on."""
    is_busy = False

    async def send_unless_busy(message: Message) -> None:
        nonlocal is_busy
        is_busy |= message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
        if not is_busy:
            await send(message)

    try:
        await app(dict(scope), receive, send_unless_busy)
    except Exception as error:  # Starlette raises the error again after it has sent the 503.
        # A damaged file gives 503 too. Raising makes it a 500, which clients do not retry.
        name = getattr(getattr(error, "orig", None), "sqlite_errorname", "")
        if not is_busy or name.startswith(_PERMANENT_ERRORS):
            raise
    return not is_busy
