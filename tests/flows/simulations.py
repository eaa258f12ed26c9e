"""Evaluations on real stores and champions, with small challengers in place of a search."""

from dataclasses import replace

import numpy as np
import pandas as pd

from regrow.evaluate.constant import best_constant
from regrow.evaluate.gate import Candidate
from regrow.evaluate.metrics import get_metric
from regrow.learn.baselines import untuned
from regrow.learn.lgbm.matrix import plain_features
from regrow.learn.lgbm.parameters import default_objective
from regrow.learn.settings import LearnSettings
from regrow.pipeline.retrain.evaluate import verdict_on
from regrow.pipeline.retrain.screening import screened_plan
from regrow.storage.store.snapshot import take_snapshot
from regrow.tables.schema.encoding_features import Plain

ROWS = 2000


def world(task, rows=ROWS, start=0):
    """`y` follows `a` and `b` strongly and `faint` hardly at all. `status` tells nothing."""
    random = np.random.default_rng(start)
    a, b, faint = random.normal(size=(3, rows)).round(4)
    level = 2.5 * a + 2.5 * b + 0.5 * faint + random.logistic(size=rows)
    y = {
        "binary": (level > 2.5) * 1,
        "multiclass": np.digitize(level, [0, 3]),
        "regression": (30 + level).round(3),
        "ranking": np.digitize(level, [0, 2, 4]),
    }[task]
    ids, status = np.arange(start, start + rows), random.choice(["open", "due", "shut"], rows)
    table = pd.DataFrame({"id": ids, "a": a, "b": b, "faint": faint, "status": status, "y": y})
    return table.assign(query=ids // 10) if task == "ranking" else table


def flipped(task, table):
    return table.assign(y={"binary": 1, "multiclass": 2, "regression": 60, "ranking": 3}[task] - table.y)


def start(folder, task, table=None, key=("--key", "id")):
    """A project that does not use `b` yet, so that there is a real gain to be had."""
    table = world(task) if table is None else table
    options = ("--task", task, *key, *(("--group", "query") if task == "ranking" else ()))
    return folder.start(table, *options, target="y", name="0.parquet", drop=["b"])


class NextRetrain:
    """What a retrain of this project would evaluate on now."""

    def __init__(self, folder):
        project = folder.project
        self.project, self.settings, snapshot = project, project.spec.gate, take_snapshot(project)
        self.dataset, self.plan = snapshot.dataset, screened_plan(project, snapshot, 1)[1]
        self.learning, self.holdout = map(self.dataset.take, (self.plan.training, self.plan.holdout))
        self._models = {}

    def learned(self, metric, kind="good"):
        """A challenger: "good", "faint" (from that column alone), or "backwards" (from reversed labels)."""
        key = kind, default_objective(self.dataset.task, metric)
        if key not in self._models:
            self._models[key] = self._fit(metric, kind)
        fitted, held = self._models[key]
        return Candidate("challenger", held, metric.best_threshold(self.learning.target, fitted, None))

    def _fit(self, metric, kind):
        rows, order = self.learning, np.argsort(self.learning.target)
        if kind == "backwards":
            rows = replace(rows, target=rows.target[order[::-1][np.argsort(order)]])
        plan = plain_features(rows) if kind != "faint" else (Plain("faint", "number"),)
        params = {"num_leaves": 8, "learning_rate": 0.2}
        model, _ = untuned(rows, plan, LearnSettings(threads=1), metric, params, lambda rounds: rounds < 25)
        return model(rows.columns), model(self.holdout.columns)

    def constant(self, metric):
        value = best_constant(metric, self.learning)
        return np.full((len(self.holdout), *np.shape(value)), value)

    def verdict(self, metric=None, challenger=None):
        metric = metric or get_metric(None, self.dataset.task)
        default = self.learned(metric)
        baselines = {
            "constant": self.constant(metric),
            "default_lightgbm": metric.thresholded(default.predictions, default.threshold),
        }
        return verdict_on(challenger or default, self.plan, self.dataset, metric, baselines, self.settings, 1)
