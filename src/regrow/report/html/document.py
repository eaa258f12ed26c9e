"""A whole page, or one chart, as a file that needs nothing else."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from xml.etree import ElementTree

from markupsafe import Markup

from regrow.report.html.markup import joined, tag

_PAGE = Markup(
    '<!doctype html>\n<html lang="en"><head>'
    '<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
    '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
    "<title>{title}</title><style>{style}</style></head><body>{body}</body></html>\n"
)
_POLICY = "default-src 'none'; style-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'"
_MARGIN = 14


def render_document(title: str, subtitle: object, top: object, sections: Mapping[str, object]) -> str:
    """`top` is the first screen. Sections are given by title; empty ones are left out."""
    style = _stylesheet("charts.css") + _stylesheet("page.css")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    filled = {name: content for name, content in sections.items() if content}
    anchors = {name: name.lower().replace(" ", "-") for name in filled}
    header = tag("header", tag("p.brand", "regrow"), tag("h1", title), tag("p.lead", subtitle))
    links = len(filled) > 1 and tag("nav", (tag("a", name, href=f"#{anchors[name]}") for name in filled))
    parts = (tag("section", tag("h2", name), filled[name], id=anchors[name]) for name in filled)
    body = joined(header, links, tag("main", top, parts))
    return str(_PAGE.format(policy=_POLICY.format(digest), title=joined(title), style=style, body=body))


def standalone(chart: object) -> str:
    """A chart as an SVG document, on its own background so that it reads on any."""
    size = ElementTree.fromstring(str(joined(chart))).attrib
    width, height = (float(size[side]) + 2 * _MARGIN for side in ("width", "height"))
    paper = tag("rect.paper", width=width, height=height, rx=8)
    moved = tag("g", chart, transform=f"translate({_MARGIN} {_MARGIN})")
    frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width:g} {height:g}"}
    style = tag("style", _stylesheet("charts.css"))
    return str(tag("svg", style, paper, moved, **frame, width=width, height=height))


def _stylesheet(name: str) -> Markup:
    return Markup(files("regrow.report.html").joinpath(name).read_text(encoding="utf-8"))
