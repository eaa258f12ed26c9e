"""Calling the user's webhook and ping. Their URLs are secrets, and neither can fail a run. No Prefect here.

A call that fails becomes an alert in `regrow status`.
"""

import json
import logging
import os
import ssl
import time
import tomllib
from collections.abc import Callable
from contextlib import suppress
from urllib.request import getproxies, proxy_bypass

from regrow.errors import RegrowError
from regrow.spec.loading import convert
from regrow.spec.serving import Happening, NotifySettings
from regrow.storage.project import Project
from regrow.storage.records import read_alerts, set_alert
from regrow.system.loopback import is_loopback
from regrow.tasks.chats import body_for

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_PAUSES_SECONDS = (0, 2)
_MOST_REDIRECTS = 5
MISSED = "webhook"
"""The topic of the alert for notices that were not delivered."""
_DEFAULTS = (NotifySettings().webhook_env, NotifySettings().ping_env)


def post(project: Project, happening: Happening, message: str, details: dict[str, str]) -> None:
    settings = _settings(project)
    if happening in settings.events and (fault := _post(project, happening, message, details)):
        lost = f"The URL in {settings.webhook_env} could not be called ({fault}). The last notice it missed: {message}"
        keep_alert(project, MISSED, lost)
        log.warning("%s", lost)


def ping(project: Project) -> None:
    """After a run that went well: tell a dead man's switch, and tell the webhook of what it missed."""
    settings = _settings(project)
    fault = _call(settings.ping_env, None)
    sentence = fault and f"The URL in {settings.ping_env} could not be called ({fault})."
    keep_alert(project, "ping", sentence)
    if sentence:
        log.warning("%s", sentence)
    with suppress(RegrowError, OSError):
        if missed := read_alerts(project).get(MISSED):
            if not _url(settings.webhook_env):  # so that it is never cleared unseen
                log.warning("%s", missed.message)
            if not _post(project, "alert", f"Since {missed.since:%Y-%m-%d %H:%M} UTC: {missed.message}", {}):
                set_alert(project, MISSED, None)


def keep_alert(project: Project, topic: str, message: str | None) -> None:
    """As `set_alert`, for telling of a fault: a full disk or a missing folder must not hide that fault."""
    with suppress(RegrowError, OSError):
        if project.spec_path.is_file() and (message or topic in read_alerts(project)):
            set_alert(project, topic, message)


def warn_of_unset(project: Project) -> None:
    settings = _settings(project)
    for variable in {settings.webhook_env, settings.ping_env}.difference(_DEFAULTS):
        if not _url(variable):
            log.warning("%s names %s under [notify], but it is not set.", project.spec_path, variable)


def _settings(project: Project) -> NotifySettings:
    """[notify] alone, so that a mistake elsewhere in the file is told to this project's people."""
    try:
        return convert(tomllib.loads(project.spec_text).get("notify", {}), NotifySettings)
    except (RegrowError, OSError, tomllib.TOMLDecodeError):
        return NotifySettings()


def _url(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _post(project: Project, happening: Happening, message: str, details: dict[str, str]) -> str | None:
    variable = _settings(project).webhook_env
    if variable not in _DEFAULTS and not _url(variable):
        return "the variable is not set"
    fields = {"event": happening, "project": str(project.folder), "message": message, **details}
    return _call(variable, lambda url: body_for(url, f"{project.folder.name}: {message}", fields))


def _call(variable: str, make_body: Callable[[str], object] | None) -> str | None:
    """What went wrong, if anything, in words that never hold the URL."""
    if not (url := _url(variable)):
        return None
    if not url.startswith(("http://", "https://")):
        return "it must start with https:// or http://"
    for pause in _PAUSES_SECONDS:
        time.sleep(pause)
        try:
            fault = _request(url, json.dumps(make_body(url)).encode() if make_body else None)
        except Exception as error:  # noqa: BLE001 - a bad URL, proxy or certificate file each raises its own
            fault = type(error).__name__
        if fault is None:
            break
    return fault


def _request(url: str, body: bytes | None) -> str | None:
    """Through a bare transport: httpx's client logs the URL, and fails on an IPv6 range in no_proxy."""
    import httpx

    headers = {"Content-Type": "application/json", "User-Agent": "regrow"}
    limits = {"timeout": httpx.Timeout(_TIMEOUT_SECONDS).as_dict()}
    for _ in range(_MOST_REDIRECTS):
        request = httpx.Request(
            "POST" if body else "GET", url, headers=headers, content=body, extensions=limits
        )
        proxies = {} if is_loopback(url) or proxy_bypass(request.url.netloc.decode()) else getproxies()
        if (proxy := proxies.get(request.url.scheme) or proxies.get("all")) and "://" not in proxy:
            proxy = f"http://{proxy}"
        with httpx.HTTPTransport(verify=ssl.create_default_context(), proxy=proxy) as transport:
            response = transport.handle_request(request)
        if not response.has_redirect_location:
            return None if response.is_success else f"status {response.status_code}"
        if body and response.status_code not in (307, 308):  # any other may lead to a login page's 200
            break
        url = str(request.url.join(response.headers["location"]))
    return f"status {response.status_code}, a redirect: give the address that it leads to"
