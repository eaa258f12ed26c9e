"""Answering a request that found SQLite busy, rather than sending it back.

Prefect gives 503 if another write lands inside a transaction. Its clients then sleep for 2, 4, 8 seconds and more.
"""

import asyncio
import random
from collections import deque
from contextlib import nullcontext
from http import HTTPStatus

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_TRIES = 40
_PAUSE_SECONDS = 0.05


def retrying_when_busy(app: ASGIApp) -> ASGIApp:
    turn = asyncio.Lock()  # Retries go one at a time, or they would go on defeating each other.

    async def patient(scope: Scope, receive: Receive, send: Send) -> None:
        request: list[Message] = []
        for tried in range(_TRIES if scope["type"] == "http" else 0):
            async with turn if tried else nullcontext():
                if await _Attempt(request, receive, send).is_answered_by(app, scope):
                    return
            await asyncio.sleep(random.uniform(0, _PAUSE_SECONDS * (tried + 1)))
        await app(scope, _Attempt(request, receive, send).receive if request else receive, send)

    return patient


def _is_lasting(error: Exception) -> bool:
    """Prefect gives 503 for a damaged file too. Raised, it becomes a 500, which clients do not wait on."""
    name = getattr(getattr(error, "orig", None), "sqlite_errorname", "")
    return name.startswith(
        ("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_FULL", "SQLITE_CANTOPEN", "SQLITE_READONLY")
    )


class _Attempt:
    """Replays what earlier attempts read of the request, and holds back a refusal."""

    def __init__(self, request: list[Message], receive: Receive, send: Send) -> None:
        self._request, self._unread, self._receive, self._send = request, deque(request), receive, send
        self._refused = False

    async def is_answered_by(self, app: ASGIApp, scope: Scope) -> bool:
        try:
            await app(dict(scope), self.receive, self._answer)
        except Exception as error:  # Starlette raises the fault again once it has sent the refusal.
            if not self._refused or _is_lasting(error):
                raise
        return not self._refused

    async def receive(self) -> Message:
        if self._unread:
            return self._unread.popleft()
        self._request.append(await self._receive())
        return self._request[-1]

    async def _answer(self, message: Message) -> None:
        self._refused |= message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
        if not self._refused:
            await self._send(message)
