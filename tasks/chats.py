"""The request body for each chat service. A message may quote a table, so it must never be read as markup."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from xml.sax.saxutils import escape

# The URL's path tells the service. Its host differs between clouds, and behind a relay.
_DISCORD = re.compile(r"^/api(/v\d+)?/webhooks/\d+/[^/]+/?$")
_GOOGLE_CHAT = re.compile(r"^/v1/spaces/[^/]+/messages")
_TEAMS = re.compile(r"/workflows/[^/]+/triggers/")

_MAX_LENGTH = 2000
"""Discord's limit, which is the lowest."""
_MENTION = re.compile(r"(?<![^\W_])@|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"
_NO_LINK_PREVIEWS = 4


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
