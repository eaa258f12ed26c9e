"""Calling the user's webhook and ping URLs, which are secrets. This does not import Prefect.

A call that fails never fails the run. It becomes an alert in `regrow status`.
"""

import json
import logging
import os
import re
import ssl
import time
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass
from xml.sax.saxutils import escape

from regrow.errors import RegrowError
from regrow.spec.loading import convert
from regrow.spec.serving import EventName, NotifySettings
from regrow.storage.project import Project
from regrow.storage.records import read_alerts, set_alert
from regrow.system.loopback import is_loopback

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_PAUSES_SECONDS = (0, 2)
_MAX_REDIRECTS = 5
MISSED = "webhook"
"""The topic of the alert for notices that were not delivered."""
_DEFAULTS = (NotifySettings().webhook_env, NotifySettings().ping_env)
# The URL's path tells the service. Its host differs between clouds, and behind a relay.
_DISCORD = re.compile(r"^/api(/v\d+)?/webhooks/\d+/[^/]+/?$")
_GOOGLE_CHAT = re.compile(r"^/v1/spaces/[^/]+/messages")
_TEAMS = re.compile(r"/workflows/[^/]+/triggers/")

_MAX_LENGTH = 2000
"""Discord's limit, which is the lowest."""
_MENTION = re.compile(r"(?<![^\W_])@|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"
_NO_LINK_PREVIEWS = 4


def post(project: Project, event: EventName, message: str, details: dict[str, str]) -> None:
    settings = _settings(project)
    if event in settings.events and (error := _post(project, event, message, details)):
        alert = f"The URL in {settings.webhook_env} could not be called ({error}). The last notice it missed: {message}"
        keep_alert(project, MISSED, alert)
        log.warning("%s", alert)


def ping(project: Project) -> None:
    """After a successful run, call the ping URL and send the webhook the last notice that it missed."""
    settings = _settings(project)
    error = _call(_url(settings.ping_env), None)
    alert = error and f"The URL in {settings.ping_env} could not be called ({error})."
    keep_alert(project, "ping", alert)
    if alert:
        log.warning("%s", alert)
    with suppress(RegrowError, OSError):
        if missed := read_alerts(project).get(MISSED):
            if not _url(settings.webhook_env):  # show it before it is cleared
                log.warning("%s", missed.message)
            if not _post(project, "alert", f"Since {missed.since:%Y-%m-%d %H:%M} UTC: {missed.message}", {}):
                set_alert(project, MISSED, None)


def keep_alert(project: Project, topic: str, message: str | None) -> None:
    """Like `set_alert`, but it never raises: a full disk must not hide the error that is being reported."""
    with suppress(RegrowError, OSError):
        if project.spec_path.is_file() and (message or topic in read_alerts(project)):
            set_alert(project, topic, message)


def warn_of_unset(project: Project) -> None:
    settings = _settings(project)
    for variable in {settings.webhook_env, settings.ping_env}.difference(_DEFAULTS):
        if not _url(variable):
            log.warning("%s names %s under [notify], but it is not set.", project.spec_path, variable)


def _settings(project: Project) -> NotifySettings:
    """Read only [notify], so that a mistake elsewhere in the file is still sent to this project's webhook."""
    try:
        return convert(tomllib.loads(project.spec_text).get("notify", {}), NotifySettings)
    except RegrowError, OSError, tomllib.TOMLDecodeError:
        return NotifySettings()


def _url(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _post(project: Project, event: EventName, message: str, details: dict[str, str]) -> str | None:
    variable = _settings(project).webhook_env
    if not (url := _url(variable)):
        return None if variable in _DEFAULTS else "the variable is not set"
    return _call(url, {"event": event, "project": str(project.folder), "message": message, **details})


def _call(url: str, notice: dict[str, str] | None) -> str | None:
    """POST the notice, or GET if there is none. Returns what went wrong, if anything, without the URL."""
    if not url:
        return None
    if not url.startswith(("http://", "https://")):
        return "it must start with https:// or http://"
    for pause in _PAUSES_SECONDS:
        time.sleep(pause)
        try:
            error = _request(url, json.dumps(body_for(url, notice)).encode() if notice else None)
        except Exception as exception:  # noqa: BLE001 - a bad URL, proxy or certificate file each raises its own
            error = type(exception).__name__
        if error is None:
            break
    return error


def _request(url: str, body: bytes | None) -> str | None:
    """This uses httpx's transport, because its client logs the URL and fails on an IPv6 range in no_proxy."""
    import httpx

    headers = {"Content-Type": "application/json", "User-Agent": "regrow"}
    limits = {"timeout": httpx.Timeout(_TIMEOUT_SECONDS).as_dict()}
    for _ in range(_MAX_REDIRECTS):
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
        if body and response.status_code not in (307, 308):  # other redirects drop the body
            break
        url = str(request.url.join(response.headers["location"]))
    return f"status {response.status_code}, a redirect: give the address that it leads to"


def body_for(url: str, notice: dict[str, str]) -> dict[str, Any]:
    path = urlsplit(url).path
    text = f"{Path(notice['project']).name}: {notice['message']}"
    # Discord and Mattermost act on a bare @name and on [words](link).
    text = _MENTION.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
    if _DISCORD.search(path):
        return {"content": _truncate(text), "allowed_mentions": {"parse": []}, "flags": _NO_LINK_PREVIEWS}
    if _GOOGLE_CHAT.search(path):  # which refuses unknown fields, and has no escape for <users/all>
        return {"text": _truncate(text.replace("<", "‹").replace(">", "›"))}
    body = {"text": _truncate(escape(text)), **notice}
    if _TEAMS.search(path):  # where a mention needs an entity beside the text, and a TextRun has no Markdown
        block = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": _truncate(text)}]}
        card = {"type": "AdaptiveCard", "version": "1.2", "body": [block]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return {
            **body,
            "message": _truncate(notice["message"]),
            "type": "message",
            "attachments": [attachment],
        }
    return body


def _truncate(text: str) -> str:
    """The length is counted in UTF-16, where an emoji counts as two."""
    units = text.encode("utf-16-le", "replace")
    if len(units) <= 2 * _MAX_LENGTH:
        return text
    return units[: 2 * _MAX_LENGTH - 2].decode("utf-16-le", "ignore") + "…"
