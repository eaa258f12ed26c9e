"""Delivers real tables period by period to an unattended regrow, and scores each period with its champion.

    python benchmarks/replay.py DATA [--more FOLDER] [--tables NAME,...] [--budget 3] [--flaml] [--spoil N]

DATA holds history/ and bench/. FOLDER comes from replay_tables.py. --flaml needs FLAML. Each table runs in a
process of its own, on one thread.
"""

import argparse
import json
import shutil
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from replay_results import print_results
from replay_spoiling import SPOILERS, WITHHELD, spoilt_periods
from replay_tables import Table, load_tables

import regrow
from regrow.evaluate.verdicts import Verdict
from regrow.pipeline.monitor.champion import monitor
from regrow.pipeline.predict import predict_file
from regrow.pipeline.retrain.outcome import Run
from regrow.pipeline.status import read_status
from regrow.score.outputs import Outputs
from regrow.storage.project import Project

_SPEC = "[compile]\nseconds = 0\n"


@dataclass
class Period:
    """Losses are means over the period's rows: of the squared error, or the log loss."""

    rows: int
    losses: dict[str, float]
    code: str
    reason: str
    reported: float | None
    range: tuple[float | None, float | None]
    leads_constant: tuple[float, float]
    """The champion's mean lead over a constant, and its standard error."""
    alert: str | None = None


class Replay:
    def __init__(self, table: Table, folder: Path, budget: float, trials: int | None) -> None:
        self.table, self.folder, self.budget, self.trials = table, folder, budget, trials
        self.classes = sorted(table.rows[table.target].unique())

    def deliver(self, rows: pd.DataFrame, folder: Path) -> Run | None:
        """None if the rows are refused."""
        table, first = self.table, {}
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / "regrow.toml").write_text(
                _SPEC + (f"[learn]\ntrials = {self.trials}\n" if self.trials else "")
            )
            first = {
                "target": table.target,
                "task": table.task,
                "time": table.time,
                "key": "row",
                **table.options,
            }
            first |= {"label_delay": table.label_delay, "horizon": table.horizon}
        try:
            return regrow.train(
                rows if len(rows) else None, project=folder, budget=self.budget, threads=1, **first
            )
        except regrow.DataError as error:
            print(f"{table.name}: refused: {error}", flush=True)
            return None

    def clean(self, *, with_flaml: bool) -> list[Period]:
        """Always promoting is the same project until the gate says no; then a copy takes that delivery ungated."""
        table, live, found = self.table, self.folder / "clean", []
        first = None
        for index, (delivery, start, end) in enumerate(self._deliveries()):
            before = self.folder / f"before-{index}"
            if live.exists():
                shutil.copytree(live, before)
            run = self.deliver(delivery, live)
            if len(delivery):
                always = run.model if run and run.decision == "promoted" else self._ungated(delivery, before)
            first = first or always
            rows = table.between(start, end)
            others = {"always": self._predict(always, rows), "never": self._predict(first, rows)}
            if with_flaml:
                others["FLAML"] = self._flaml(table.rows.loc[table.known_before(start).index], rows)
            found.append(self._period(live, run, start, end, others))
        return found

    def spoilt(self, kind: str) -> list[Period | None]:
        """None for the periods before the first spoilt delivery, which are those of the clean replay."""
        deliveries, live, found = self._deliveries(), self.folder / kind, []
        spoilt = spoilt_periods(len(deliveries))
        shutil.copytree(self.folder / f"before-{spoilt[0]}", live)
        for index, (delivery, start, end) in enumerate(deliveries[spoilt[0] :], spoilt[0]):
            if index in spoilt and kind == WITHHELD:
                delivery = delivery[:0]
            elif index in spoilt:
                delivery = SPOILERS[kind](delivery.copy(), self.table, np.random.default_rng(index))
            found.append(self._period(live, self.deliver(delivery, live), start, end, {}))
        return [None] * spoilt[0] + found

    def _deliveries(self) -> list[tuple[pd.DataFrame, pd.Timestamp, pd.Timestamp]]:
        periods = self.table.periods()
        ends = [len(self.table.exported_before(start)) for start, _ in periods]
        return [
            (self.table.rows[first:last], *period)
            for first, last, period in zip([0, *ends], ends, periods, strict=False)
        ]

    def _ungated(self, delivery: pd.DataFrame, before: Path) -> regrow.Model:
        copy = self.folder / "ungated"
        shutil.rmtree(copy, ignore_errors=True)
        with suppress(FileNotFoundError):
            shutil.copytree(before, copy)
        with mock.patch(
            "regrow.pipeline.retrain.evaluate.decide", return_value=Verdict("promoted", "Always.")
        ):
            self.deliver(delivery, copy)
        return regrow.load(copy)

    def _period(
        self, live: Path, run: Run | None, start: pd.Timestamp, end: pd.Timestamp, others: dict
    ) -> Period:
        table, project = self.table, Project(live)
        rows, known = table.between(start, end), table.rows[table.target][table.known_before(start).index]
        constant = (
            known.mean()
            if table.task == "regression"
            else known.value_counts(normalize=True).reindex(self.classes).fillna(1e-6)
        )
        others = others | {"constant": np.tile(constant, (len(rows), 1)).squeeze()}
        others["regrow"], alert, score, interval = others["constant"], None, None, (None, None)
        if run is None or run.champion:
            status = read_status(project)
            score, interval, model = status.score, status.interval, regrow.load(live)
            others["regrow"] = self._predict(model, rows)
        if "always" in others and (run is None or run.champion):
            found = monitor(project)
            alert = found.live and found.live.fault
            rows.to_parquet(file := live / "next.parquet")
            predict_file(project, model, file, live / "scores.parquet", Outputs(), threads=1)
        losses = {name: self._losses(rows, predictions) for name, predictions in others.items()}
        # Rows of one day share their luck.
        leads, days = pd.Series(losses["constant"] - losses["regrow"]), rows[table.time].dt.date.to_numpy()
        excess = (leads - leads.mean()).groupby(days if len(set(days)) >= 5 else leads.index).sum()
        return Period(
            len(rows),
            {name: float(values.mean()) for name, values in losses.items()},
            run.code if run else "refused",
            " ".join([run.reason, *run.worries]) if run else "",
            score,
            interval,
            (float(leads.mean()), float(np.sqrt((excess**2).sum()) / len(rows))),
            alert,
        )

    def _predict(self, model: regrow.Model, rows: pd.DataFrame) -> np.ndarray:
        """The earlier rows come along, for history: each row may know those that are old enough for it."""
        table = self.table
        known = table.rows[len(table.exported_before(rows[table.time].min())) : rows.index[0]]
        asked = pd.concat([known, rows])
        if table.task == "regression":
            return model.predict(asked)[len(known) :]
        return (
            pd.DataFrame(model.predict_proba(asked)[len(known) :], columns=model.classes)
            .reindex(columns=self.classes)
            .fillna(1e-6)
            .to_numpy()
        )

    def _losses(self, rows: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        actual = rows[self.table.target].to_numpy()
        if self.table.task == "regression":
            return (actual - predictions) ** 2
        return -np.log(predictions[np.arange(len(rows)), np.searchsorted(self.classes, actual)].clip(1e-15))

    def _flaml(self, known: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
        from flaml import AutoML

        warnings.filterwarnings("ignore", module="flaml")
        table, is_regression = self.table, self.table.task == "regression"
        unused = [table.target, "row", *filter(None, [table.options.get("group")])]
        task, metric = ("regression", "rmse") if is_regression else ("classification", "log_loss")
        model = AutoML(
            task=task, metric=metric, time_budget=self.budget, estimator_list=["lgbm"], n_jobs=1, verbose=0
        )
        model.fit(
            known.drop(columns=unused).reset_index(drop=True),
            known[table.target].reset_index(drop=True),
            split_type="time",
        )
        return (model.predict if is_regression else model.predict_proba)(rows.drop(columns=unused))


def _warm_up() -> None:
    """Imports and the first compilation of the scorer would eat a small budget."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.normal(size=9000), "kind": random.choice(list("abc"), 9000)})
    for target in (rows.x + random.normal(size=9000), rows.x > random.normal(size=9000)):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "regrow.toml").write_text(_SPEC)
            regrow.train(rows.assign(y=target), "y", project=folder, budget=1, threads=1)


def replay_table(
    table: Table, kinds: list[str], *, folder: Path, budget: float, trials: int | None, with_flaml: bool
) -> dict:
    replay, saved = Replay(table, folder / table.name, budget, trials), folder / f"{table.name}.json"
    results = json.loads(saved.read_text()) if saved.exists() else {"task": table.task}
    for kind in (kind for kind in ["clean", *kinds] if kind not in results):
        shutil.rmtree(replay.folder / ("" if kind == "clean" else kind), ignore_errors=True)
        periods = replay.clean(with_flaml=with_flaml) if kind == "clean" else replay.spoilt(kind)
        results[kind] = [period and asdict(period) for period in periods]
        saved.write_text(json.dumps(results))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--more", type=Path)
    parser.add_argument("--tables", type=lambda text: text.split(","))
    parser.add_argument("--budget", type=float, default=3)
    parser.add_argument("--trials", type=int, help="in place of regrow's budget, so that runs repeat")
    parser.add_argument("--flaml", action="store_true")
    parser.add_argument(
        "--spoil", type=int, default=0, metavar="N", help="how many kinds for each table, in turn"
    )
    parser.add_argument("--withhold", action="store_true", help="also replay without those deliveries")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the projects and results; a run resumes from it"
    )
    arguments = parser.parse_args()
    tables = load_tables(arguments.data, arguments.more)
    turns = {
        name: [
            kind
            for kind in np.roll(list(SPOILERS), -index * arguments.spoil).tolist()
            if SPOILERS[kind](table.rows[-1000:].copy(), table, np.random.default_rng(0)) is not None
        ][: arguments.spoil]
        for index, (name, table) in enumerate(tables.items())
    }
    names = arguments.tables or list(tables)
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(2, initializer=_warm_up) as pool:
        folder = (arguments.keep or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        run = partial(
            replay_table,
            folder=folder,
            budget=arguments.budget,
            trials=arguments.trials,
            with_flaml=arguments.flaml,
        )
        results = pool.map(
            run,
            [tables[name] for name in names],
            [turns[name] + [WITHHELD] * arguments.withhold for name in names],
        )
        print_results(dict(zip(names, results, strict=True)))


if __name__ == "__main__":
    main()
