"""A whole page, or one chart, as a file that needs nothing else."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from xml.etree import ElementTree

from markupsafe import Markup

from regrow.report.html.markup import joined, tag

_MARGIN = 14


def render_document(title: str, subtitle: object, top: object, sections: Mapping[str, object]) -> str:
    """`top` is the first screen. Sections are given by title; empty ones are left out."""
    style = _stylesheet("charts.css") + _stylesheet("page.css")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    head = Markup(
        '<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
    ).format(policy)
    filled = {name: content for name, content in sections.items() if content}
    anchors = {name: name.lower().replace(" ", "-") for name in filled}
    body = joined(
        tag("header", tag("p.brand", "regrow"), tag("h1", title), tag("p.lead", subtitle)),
        len(filled) > 1 and tag("nav", (tag("a", name, href=f"#{anchors[name]}") for name in filled)),
        tag(
            "main", top, (tag("section", tag("h2", name), filled[name], id=anchors[name]) for name in filled)
        ),
    )
    page = tag(
        "html", tag("head", head, tag("title", title), tag("style", style)), tag("body", body), lang="en"
    )
    return f"<!doctype html>\n{page}\n"


def standalone(chart: Markup) -> str:
    """A chart as an SVG document, on its own background so that it reads on any."""
    size = ElementTree.fromstring(str(chart)).attrib
    width, height = (float(size[side]) + 2 * _MARGIN for side in ("width", "height"))
    paper = tag("rect.paper", width=width, height=height, rx=8)
    moved = tag("g", chart, transform=f"translate({_MARGIN} {_MARGIN})")
    frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width:g} {height:g}"}
    return str(
        tag("svg", tag("style", _stylesheet("charts.css")), paper, moved, **frame, width=width, height=height)
    )


def _stylesheet(name: str) -> Markup:
    return Markup(files("regrow.report.html").joinpath(name).read_text(encoding="utf-8"))
