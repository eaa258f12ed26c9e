"""Prefect's web application, closed to other sites and kept from reaching out to any."""

import asyncio
import json
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from prefect.server.api import collections
from prefect.server.api.server import create_app
from prefect.server.database import provide_database_interface
from prefect.server.services import db_vacuum
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from regrow.deployments.cron import schedule_with_cronsim
from regrow.deployments.server.retrying import retrying_when_busy

_PAGE_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


class WebServer(uvicorn.Server):
    """A `full` one has the UI and the scheduler; any other only records runs."""

    def __init__(self, *, full: bool, on_started: Callable[[], None]) -> None:
        _use_bundled_views()
        schedule_with_cronsim()
        config = uvicorn.Config(
            _same_origin_only(retrying_when_busy(create_app(ephemeral=not full, final=True))),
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
                self._vacuum = asyncio.create_task(_forget_old_runs())


def _use_bundled_views() -> None:
    """Prefect would fetch these from GitHub when the UI's page for work pools opens, and has no switch for it."""
    bundled = (Path(collections.__file__).parent / "collections_data" / "views").glob("*.json")
    views: Any = {path.stem: json.loads(path.read_bytes()) for path in bundled}
    collections.GLOBAL_COLLECTIONS_VIEW_CACHE = views
    collections.KNOWN_VIEWS.clear()


async def _forget_old_runs() -> None:
    """Prefect does this every hour, but only in a full server."""
    database = provide_database_interface()
    await db_vacuum.vacuum_old_flow_runs(db=database)
    await db_vacuum.vacuum_stale_artifact_collections(db=database)


def _same_origin_only(app: ASGIApp) -> ASGIApp:
    """CORS only hides the answer from another site's page; this refuses the request."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        if "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host"):
            await JSONResponse({"detail": "Requests from other origins are refused."}, 403)(
                scope, receive, send
            )
        else:
            await app(scope, receive, send)

    return guarded
