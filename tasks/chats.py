"""The body that each chat service takes. A message can quote a table, so nothing in it may act as markup."""

import re
from typing import Any
from urllib.parse import urlsplit
from xml.sax.saxutils import escape

# By path, which stays the same in each of a service's clouds and behind a relay.
_DISCORD = re.compile(r"^/api(/v\d+)?/webhooks/\d+/[^/]+/?$")
_GOOGLE_CHAT = re.compile(r"^/v1/spaces/[^/]+/messages")
_TEAMS = re.compile(r"/workflows/[^/]+/triggers/")

_MOST_UNITS = 2000
"""Discord's limit, which is the lowest."""
_MENTION = re.compile(r"(?<![^\W_])@|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"
_NO_LINK_PREVIEWS = 4


def body_for(url: str, text: str, fields: dict[str, str]) -> dict[str, Any]:
    path = urlsplit(url).path
    # Discord and Mattermost act on a bare @name and on [words](link).
    text = _MENTION.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
    if _DISCORD.search(path):
        return {"content": _cut(text), "allowed_mentions": {"parse": []}, "flags": _NO_LINK_PREVIEWS}
    if _GOOGLE_CHAT.search(path):  # which refuses unknown fields, and has no escape for <users/all>
        return {"text": _cut(text.replace("<", "‹").replace(">", "›"))}
    body = {"text": _cut(escape(text)), **fields}
    if _TEAMS.search(path):  # where a mention needs an entity beside the text, and a TextRun has no Markdown
        block = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": _cut(text)}]}
        card = {"type": "AdaptiveCard", "version": "1.2", "body": [block]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return {**body, "message": _cut(fields["message"]), "type": "message", "attachments": [attachment]}
    return body


def _cut(text: str) -> str:
    """Counted in UTF-16, where an emoji is two."""
    units = text.encode("utf-16-le", "replace")
    if len(units) <= 2 * _MOST_UNITS:
        return text
    return units[: 2 * _MOST_UNITS - 2].decode("utf-16-le", "ignore") + "…"
