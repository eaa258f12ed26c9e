import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import lightgbm as lgb
import pandas as pd
import pyarrow as pa
import pytest

from regrow.report.svg.tree_graph import tree_chart, tree_file
from regrow.report.tree import Node, Tree, read_tree
from regrow.score.bundle import Bundle, write_bundle
from regrow.score.documents import Metadata
from regrow.score.scorer import Preprocessing, Scorer
from regrow.storage.registry.versions import open_version
from regrow.tables.schema.encoding import Encoder
from regrow.tables.schema.encoding_features import Plain
from regrow.tables.schema.schema import Schema, Target
from tests.projects import customers
from tests.report.pages import SCRIPT, report_of


def test_a_weekday_split_names_its_days(tmp_path):
    days = pd.date_range("2020-01-01", periods=700, unit="us")
    encoder = Encoder((Plain("day", "weekday"),), {})
    rows = lgb.Dataset(encoder.encode(pa.table({"day": days})), days.day_of_week > 3)
    text = lgb.train({"verbosity": -1, "num_threads": 1}, rows, 1).model_to_string()
    schema = Schema(types={"day": "datetime"}, target=Target("y", "regression"), features=("day",))
    write_bundle(
        tmp_path / "v1", "v1", {"model.txt": text, "model.json": Metadata(schema, Preprocessing(encoder))}
    )
    assert read_tree(Bundle(tmp_path / "v1")).nodes[0].lines[1] == "is Monday to Thursday"


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_trees_say_what_lightgbm_says(task, request):
    bundle = open_version(request.getfixturevalue(task).project)
    encoder, dump = (
        bundle.metadata.preprocessing.encoder,
        Scorer(bundle.model_text, bundle.metadata.preprocessing).booster.dump_model(12),
    )
    seen = set()
    for number, info in enumerate(dump["tree_info"], 1):
        root = info["tree_structure"]
        dumped = [root]
        for node, theirs in zip(read_tree(bundle, number).nodes, dumped, strict=True):
            if "leaf_value" in theirs:
                assert node.change == pytest.approx(theirs["leaf_value"] - root["internal_value"])
                continue
            dumped += [theirs["left_child"], theirs["right_child"]]
            name, question = node.lines
            assert name == encoder.names[theirs["split_feature"]]
            seen.add(theirs["decision_type"])
            if theirs["decision_type"] == "==":
                levels = encoder.vocabularies[name].levels
                assert question == "is " + ", ".join(
                    levels[int(code)] for code in theirs["threshold"].split("||")
                )
            elif "day" not in name:
                assert float(question[2:].replace(",", "")) == pytest.approx(theirs["threshold"])
    assert "<=" in seen


def test_the_first_splits_make_a_tree(multiclass):
    tree = read_tree(open_version(multiclass.project), 28, most_splits=1)
    assert [node.parent for node in tree.nodes] == [None, 0, 0]
    assert "for the class “class B”" in tree.description
    assert sum(float(node.lines[1].partition("%")[0]) for node in tree.nodes[1:]) == pytest.approx(
        100, abs=0.2
    )


@pytest.mark.parametrize("parents", [[], [0, 0, 1, 1, 2, 2], [0, 0, 2, 2, 3, 3, 6, 6]])
def test_no_boxes_overlap_or_leave_the_chart(parents):
    nodes = [Node(("x" * (9 * i % 31), ""), None, parent, "") for i, parent in enumerate([None, *parents])]
    chart = ElementTree.fromstring(str(tree_chart(Tree(nodes, ""))))
    boxes = [[float(box.get(name)) for name in ("y", "x", "width")] for box in chart.iter("rect")]
    assert all(0 <= x < x + width <= float(chart.get("width")) for _, x, width in boxes)
    for (y, x, width), (other_y, other_x, _) in combinations(boxes, 2):
        assert y < other_y or x + width < other_x


def test_only_a_tree_file_needs_pygraphviz(regression, copy_of, monkeypatch):
    code = (
        "import sys; sys.modules['pygraphviz'] = None; import regrow.flows.retrain, regrow.pipeline.reports"
    )
    subprocess.run([sys.executable, "-P", "-c", code], check=True)

    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    folder = copy_of(regression)
    folder.ingest("later.csv", customers(100, start=400)[["age", "plan", "spend", "value"]])
    assert folder.run("train")["report"].endswith("v2.html")
    assert "One tree" in report_of(folder, "v2").headings
    assert "pip install" in folder.refuse("report", "--tree", "1")


def test_graphviz_takes_names_as_text():
    names = [SCRIPT, r"\N \l &amp; {a|b}", '"北京"\\', '<<IMG SRC="x.png"/>>']
    nodes = [
        Node((name, name), None, index - 1 if index else None, "yes") for index, name in enumerate(names)
    ]
    drawing = ElementTree.fromstring(tree_file(Tree(nodes, SCRIPT), "svg"))
    assert {text.text for text in drawing.findall(".//{*}text")} == {*names, "yes"}


@pytest.mark.parametrize(
    ("name", "start"), [("t.png", b"\x89PNG"), ("t.SVG", b"<?xml"), ("t.dot", b"strict digraph")]
)
def test_each_format_needs_no_program(regression, tmp_path, monkeypatch, name, start):
    monkeypatch.setenv("PATH", "")
    regression.run("report", "--tree", "2", "-o", tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
