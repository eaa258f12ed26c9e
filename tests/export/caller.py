"""Run as a program: score rows with exported files, by the code in docs/export.md and without regrow."""

import json
import math
import re
import sys
from pathlib import Path

import lightgbm
import numpy as np
import treelite


def stock_lightgbm(path):
    lines = path.read_text(encoding="utf-8").split("\n")
    guide = json.loads(next(line for line in lines if line.startswith("regrow:")).removeprefix("regrow:"))
    return guide, lightgbm.Booster(model_file=path).predict


def stock_treelite(path):
    model = treelite.Model.deserialize(path)
    guide = json.loads(model.get_header_accessor().get_field("attributes"))["regrow"]
    return guide, lambda matrix: treelite.gtil.predict(model, matrix, nthread=1)


def dump(path):
    model = json.loads(path.read_text())
    classes, objective = model["num_tree_per_iteration"], model["objective"].split()[0]

    def predict(matrix):
        leaves = [[leaf(tree["tree_structure"], row) for tree in model["tree_info"]] for row in matrix]
        raw = np.reshape(leaves, (len(matrix), -1, classes)).sum(axis=1)
        if objective == "multiclass":
            return np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
        return {"binary": 1 / (1 + np.exp(-raw)), "poisson": np.exp(raw)}.get(objective, raw)

    return model["regrow"], predict


def leaf(node, row):
    while "leaf_value" not in node:
        value = row[node["split_feature"]]
        if node["decision_type"] == "==":
            left = not math.isnan(value) and str(int(value)) in node["threshold"].split("||")
        elif math.isnan(value):
            left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
        else:
            left = value <= node["threshold"]
        node = node["left_child" if left else "right_child"]
    return node["leaf_value"]


if __name__ == "__main__":
    page, manual = (Path(__file__).parents[2] / "docs/export.md").read_text(), {}
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], manual)
    rows, results = json.load(sys.stdin), []
    for path in map(Path, sys.argv[1:]):
        guide, predict = {".lightgbm": stock_lightgbm, ".treelite": stock_treelite, ".json": dump}[
            path.suffix
        ](path)
        matrix = np.array([list(manual["encode"](guide, row)) for row in rows], float)
        outputs = predict(matrix).reshape(len(rows), -1).tolist()
        results.append({"outputs": outputs, "answers": [manual["answer"](guide, one) for one in outputs]})
    assert "regrow" not in sys.modules
    json.dump(results, sys.stdout)
