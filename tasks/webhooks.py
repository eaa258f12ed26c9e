"""Calling the user's webhook and ping. Their URLs are secrets, and neither can fail a run. No Prefect here."""

import http.client
import logging
import os
import time
import urllib.error
import urllib.request
from xml.sax.saxutils import escape

import msgspec

from regrow.errors import RegrowError
from regrow.spec.serving import Happening, NotifySettings
from regrow.storage.project import Project

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_PAUSES_SECONDS = (0, 2)


def post(project: Project, happening: Happening, message: str, details: dict[str, str]) -> None:
    settings = _settings(project)
    if happening in settings.events:
        # Chat tools show "text", in which < and > would let a cell of a table mention people or pose as a link.
        text = escape(f"{project.folder.name}: {message}")
        _call(settings.webhook_env, msgspec.json.encode({"text": text, "event": happening, **details}))


def ping(project: Project) -> None:
    """Tell a dead man's switch that a run went well."""
    _call(_settings(project).ping_env, None)


def warn_of_unset(project: Project) -> None:
    settings, default = _settings(project), NotifySettings()
    for variable in {settings.webhook_env, settings.ping_env} - {default.webhook_env, default.ping_env}:
        if not os.environ.get(variable):
            log.warning("%s names %s under [notify], but it is not set.", project.spec_path, variable)


def _settings(project: Project) -> NotifySettings:
    try:
        return project.spec.notify
    except (RegrowError, OSError):  # a broken regrow.toml is itself something to tell of
        return NotifySettings()


def _call(variable: str, body: bytes | None) -> None:
    if not (url := os.environ.get(variable, "").strip()):
        return
    for pause in _PAUSES_SECONDS:
        time.sleep(pause)
        if (fault := _request(url, body)) is None:
            return
    log.warning("The URL in %s could not be called (%s).", variable, fault)


def _request(url: str, body: bytes | None) -> str | None:
    """What went wrong, if anything, in words that never hold the URL."""
    if not url.startswith(("http://", "https://")):
        return "it must start with https:// or http://"
    try:
        request = urllib.request.Request(
            url, body, {"Content-Type": "application/json", "User-Agent": "regrow"}
        )
        urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        return f"status {error.code}"
    except (OSError, ValueError, http.client.HTTPException) as error:
        return type(getattr(error, "reason", error)).__name__
    return None
