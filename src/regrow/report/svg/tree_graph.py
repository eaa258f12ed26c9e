"""Drawing a tree: its first splits for the report, or all of it as a file."""

import html

from markupsafe import Markup

from regrow.errors import RegrowError
from regrow.report.html.markup import plain, shortened, tag, text_width
from regrow.report.tree import Node, Tree

FORMATS = ("png", "svg", "dot")

_HEIGHT, _LEVEL, _WIDEST, _GAP = 40, 70, 190, 10
_FILLS = {"": "#f5f6f4", "raises": "#f8e7db", "lowers": "#e0e8f6"}
_LARGEST_PICTURE = "160,160"
"""In inches. Cairo cannot make a much larger bitmap."""


def tree_chart(tree: Tree) -> Markup:
    """The tree in the report. It is laid out here, so that a retrain needs no drawing library."""
    lines = [[shortened(line, _WIDEST) for line in node.lines] for node in tree.nodes]
    widths = [max(map(text_width, pair)) + 16 for pair in lines]
    centres = _layout(tree, widths)
    edges, boxes = [], []
    for node, (x, y), (first, second), width in zip(tree.nodes, centres, lines, widths, strict=True):
        if node.parent is not None:
            from_x, from_y = centres[node.parent]
            edges.append(tag("path.edge", d=f"M{from_x:.0f} {from_y + _HEIGHT}v8H{x:.0f}V{y}"))
            edges.append(tag("text", node.answer, x=x + 5, y=y - 6))
        box = tag(f"rect.node.{_side(node)}", x=x - width / 2, y=y, width=width, height=_HEIGHT, rx=7)
        texts = tag("text.strong", first, x=x, y=y + 17), tag("text", second, x=x, y=y + 32)
        boxes.append(tag("g", tag("title", " ".join(node.lines)), box, texts, text_anchor="middle"))
    width, height = 2 * centres[0][0] + 40, centres[-1][1] + _HEIGHT + 8
    size = {"width": width, "viewBox": f"0 -4 {width:.0f} {height}"}
    return tag("svg.chart.tree", edges, boxes, **size, role="img", aria_label=tree.description)


def _layout(tree: Tree, widths: list[float]) -> list[tuple[float, int]]:
    """The middle of each node's top edge. Each subtree gets a strip of its own, so no boxes overlap."""
    strips, below = [0.0] * len(widths), [0.0] * len(widths)
    for index, node in reversed(list(enumerate(tree.nodes))):
        strips[index] = max(widths[index] + _GAP, below[index])
        if node.parent is not None:
            below[node.parent] += strips[index]
    centres = [(strips[0] / 2, 0)]
    free: dict[int, float] = {}
    for node, strip in zip(tree.nodes, strips, strict=True):
        if node.parent is not None:
            x, y = centres[node.parent]
            left = free.get(node.parent, x - below[node.parent] / 2)
            centres.append((left + strip / 2, y + _LEVEL))
            free[node.parent] = left + strip
    return centres


def tree_file(tree: Tree, format: str) -> bytes:
    """The tree as Graphviz draws it, in one of FORMATS."""
    try:
        import pygraphviz
    except (ImportError, OSError) as error:
        raise RegrowError(
            f"Drawing a whole tree needs pygraphviz, which cannot be imported: {error}. "
            "Run `pip install --force-reinstall pygraphviz`."
        ) from error

    graph = pygraphviz.AGraph(directed=True, ordering="out", rankdir="LR", nodesep=0.12)
    graph.graph_attr.update(label=_label(tree.description), labelloc="t", fontname="Helvetica")
    if format == "png":
        graph.graph_attr["size"] = _LARGEST_PICTURE
    style = {"color": "#8b9791", "fontname": "Helvetica"}
    graph.node_attr.update(style, shape="box", style="rounded,filled", fontsize=11)
    graph.edge_attr.update(style, fontsize=10)
    for index, node in enumerate(tree.nodes):
        graph.add_node(index, label=_label(*node.lines), fillcolor=_FILLS[_side(node)])
        if node.parent is not None:
            graph.add_edge(node.parent, index, label=node.answer)
    return graph.string().encode() if format == "dot" else graph.draw(format=format, prog="dot")


def _side(node: Node) -> str:
    return "" if not node.change else "raises" if node.change > 0 else "lowers"


def _label(*lines: str) -> str:
    """Escapes backslashes, entities and <...>, which Graphviz reads as its own syntax."""
    return r"\n".join(
        html.escape(shortened(plain(line), 600), quote=False).replace("\\", r"\\") for line in lines
    )
