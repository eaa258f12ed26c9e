"""HTML and SVG elements. Whatever is not already Markup is escaped, so users' text stays text."""

import re
import unicodedata
from collections.abc import Iterator

from markupsafe import Markup, escape

# XML forbids most of these, and the rest would reorder the text around them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element: `tag("p.note", "text", aria_label="x")`, where classes follow the name after dots.

    Children may be lists or generators. Children and attributes that are None or False are left out.
    """
    name, *classes = name.split(".")
    attributes = {"class": " ".join(classes).strip() or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{_written(value)}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return Markup(f"<{name}{written}>{joined(*children)}</{name}>")


def joined(*children: object) -> Markup:
    return Markup("".join(map(_content, children)))


def plain(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)


def text_width(text: str) -> float:
    """Roughly, in a chart's units. Only the browser knows the font."""
    return sum(map(_character_width, text))


def shortened(text: str, width: float) -> str:
    """Cut in the middle, because long names tend to differ at their ends."""
    if text_width(text[: int(width)]) <= width:
        return text
    for kept in range(min(len(text), int(width / 3)), 1, -1):
        short = f"{text[: kept - kept // 2]}…{text[-(kept // 2) :]}"
        if text_width(short) <= width:
            return short
    return text[:1] + "…"


def _character_width(character: str) -> float:
    if character in "…%@mwMW" or unicodedata.east_asian_width(character) in "WF":
        return 11.5
    return 3.6 if character in " .,:;'|!ijltfr()-" else 8 if character.isupper() else 6.5


def _content(child: object) -> str:
    if child is None or child is False:
        return ""
    if hasattr(child, "__html__"):  # Markup, or a chart
        return child.__html__()
    return joined(*child) if isinstance(child, list | tuple | Iterator) else escape(plain(str(child)))


def _written(value: object) -> str:
    return f"{round(value, 2):g}" if isinstance(value, float) else escape(plain(str(value)))
