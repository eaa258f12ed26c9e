"""Drawing a tree with the Graphviz that comes in pygraphviz's wheel."""

import html

import pygraphviz
from markupsafe import Markup

from regrow.report.markup import plain, shortened, tag, text_width
from regrow.report.tree import Node, Tree

FORMATS = ("png", "svg", "dot")

_POINTS = 72
_HEIGHT, _WIDEST = 40, 190
_FILLS = {"": "#f5f6f4", "raises": "#f8e7db", "lowers": "#e0e8f6"}
_LARGEST_PICTURE = "160,160"
"""In inches. Cairo cannot make a bitmap much larger."""


def tree_chart(tree: Tree) -> Markup:
    """For the page. Graphviz places empty boxes, so it needs no fonts and never sees users' text."""
    lines = [[shortened(line, _WIDEST) for line in node.lines] for node in tree.nodes]
    widths = [max(map(text_width, pair)) + 20 for pair in lines]
    graph = _graph(tree, nodesep=0.16, ranksep=0.42)
    for place, width in enumerate(widths):
        graph.add_node(place, label="", fixedsize=True, width=width / _POINTS, height=_HEIGHT / _POINTS)
    graph.layout("dot")
    _, _, right, top = map(float, graph.graph_attr["bb"].split(","))
    places = [graph.get_node(place).attr["pos"].split(",") for place in range(len(widths))]
    centres = [(float(x), top - float(y)) for x, y in places]
    edges, boxes = [], []
    for node, (x, y), (first, second), width in zip(tree.nodes, centres, lines, widths, strict=True):
        if node.parent is not None:
            (from_x, from_y), to_y = centres[node.parent], y - _HEIGHT / 2
            edges.append(tag("path.edge", d=f"M{from_x:.0f} {from_y + _HEIGHT / 2:.0f}v8H{x:.0f}V{to_y:.0f}"))
            edges.append(tag("text", node.answer, x=x + 5, y=to_y - 6))
        boxes.append(
            tag(
                "g",
                tag("title", " ".join(node.lines)),
                tag(
                    f"rect.node.{_side(node)}",
                    x=x - width / 2,
                    y=y - _HEIGHT / 2,
                    width=width,
                    height=_HEIGHT,
                    rx=7,
                ),
                tag("text.strong", first, x=x, y=y - 3),
                tag("text", second, x=x, y=y + 12),
                text_anchor="middle",
            )
        )
    size = {"width": right + 40, "viewBox": f"-4 -4 {right + 40:.0f} {top + 8:.0f}"}
    return tag("svg.chart.tree", edges, boxes, **size, role="img", aria_label=tree.description)


def tree_file(tree: Tree, format: str) -> bytes:
    """In one of FORMATS."""
    graph = _graph(
        tree, rankdir="LR", nodesep=0.12, label=_label(tree.description), labelloc="t", fontname="Helvetica"
    )
    if format == "png":
        graph.graph_attr["size"] = _LARGEST_PICTURE
    graph.node_attr.update(style="rounded,filled", color="#8b9791", fontname="Helvetica", fontsize=11)
    graph.edge_attr.update(color="#8b9791", fontname="Helvetica", fontsize=10)
    for place, node in enumerate(tree.nodes):
        graph.add_node(place, label=_label(*node.lines), fillcolor=_FILLS[_side(node)])
        if node.parent is not None:
            graph.add_edge(node.parent, place, label=node.answer)
    return graph.string().encode() if format == "dot" else graph.draw(format=format, prog="dot")


def _graph(tree: Tree, **settings: object) -> pygraphviz.AGraph:
    graph = pygraphviz.AGraph(directed=True, ordering="out", **settings)
    graph.node_attr["shape"] = "box"
    graph.add_nodes_from(range(len(tree.nodes)))
    graph.add_edges_from(
        (node.parent, place) for place, node in enumerate(tree.nodes) if node.parent is not None
    )
    return graph


def _side(node: Node) -> str:
    return "" if not node.change else "raises" if node.change > 0 else "lowers"


def _label(*lines: str) -> str:
    """Graphviz reads backslashes, entities and <...> in a label as its own syntax."""
    return r"\n".join(
        html.escape(shortened(plain(line), 600), quote=False).replace("\\", r"\\") for line in lines
    )
